"""The `aliasing` pass: several variables on one binding become one, as Metal and WebGPU require."""

from __future__ import annotations

from spvbuild import transform
from spvbuild.analysis import memory
from spvbuild.analysis.reflection import parameter_name
from spvbuild.ir import Decoration, Editor, ExecutionModel, Instruction, Op
from spvbuild.ir.grammar import enum_name
from spvbuild.plugin import Pass, Unit, hookimpl
from spvbuild.transform.dead import erase_variable
from spvbuild_plugins.aliasing.accesses import CannotUnify, accesses_of
from spvbuild_plugins.aliasing.redirect import Redirector
from spvbuild_plugins.aliasing.shape import declare_view, shape_to_keep


@hookimpl
def spvbuild_passes() -> list[Pass]:
    return [Pass("aliasing", unify_bindings, stage="legalize")]


def unify_bindings(unit: Unit) -> None:
    module, edit = unit.module, unit.edit
    bindings: dict[tuple[int, int], list[Instruction]] = {}
    for variable in module.variables():
        if place := memory.binding_of(variable):
            bindings.setdefault(place, []).append(variable)
    is_launched = all(e.operands[0] == ExecutionModel.GLCompute for e in module.entry_points)
    changed = False
    for (group, binding), views in bindings.items():
        if len(views) == 1:
            if is_launched and unit.bounds == "raise":  # Then only our loader can bind it.
                edit.undecorate(views[0], Decoration.Aliased)
            continue
        names = ", ".join(parameter_name(view) or "a view" for view in views)
        where = f"set {group}, binding {binding} ({names})"
        was_aliased = any(view.is_decorated(Decoration.Aliased) for view in views)
        try:
            kept, how = _unify(views, edit)
        except CannotUnify as reason:
            unit.remark(f"left {where} apart: {reason}")
            _mark_aliased([view for view in views if not view.erased], edit)
            continue
        edit.undecorate(kept, Decoration.Aliased)
        if was_aliased and not is_launched:
            edit.decorate(kept, Decoration.Aliased)
        unit.remark(f"unified {where}: {how}")
        changed = True
    if changed:
        for function in module.bodies():
            transform.tidy(function, edit)
        transform.remove_dead_globals(edit)


def _unify(views: list[Instruction], edit: Editor) -> tuple[Instruction, str]:
    """Route every access through one variable. Nothing is changed unless all of it can be."""
    used = [view for view in views if any(user.op != Op.EntryPoint for user in view.users)]
    if len(used) <= 1:
        kept, how = (used or views)[0], "only one is used"
    else:
        accesses = [access for view in used for access in accesses_of(view)]
        shape = shape_to_keep(used, accesses)
        kept, how = declare_view(shape, used, edit), f"kept {shape}"
        capabilities = set(edit.module.capabilities)
        redirector = Redirector(kept, shape, edit)
        for access in accesses:
            redirector.redirect(access)
        for added in sorted(set(edit.module.capabilities) - capabilities):
            how += f", which needs {enum_name('Capability', added)}"
    for view in views:
        if view is not kept:
            _erase_view(view, kept, edit)
    return kept, how


def _erase_view(view: Instruction, kept: Instruction, edit: Editor) -> None:
    chains = [view]
    for chain in chains:
        chains += [user for user in chain.users if user.op != Op.EntryPoint]
    for chain in chains[1:]:
        edit.erase(chain)
    for entry_point in list(view.users):
        if kept not in entry_point.operands:
            edit.substitute(entry_point, view, kept)
    for other in edit.module.variables():
        if other.decoration(Decoration.CounterBuffer) == (view,):
            edit.decorate(other, Decoration.CounterBuffer, kept)
    erase_variable(view, edit)


def _mark_aliased(views: list[Instruction], edit: Editor) -> None:
    """Without it, a driver may take a store through one view to leave the others unchanged."""
    if any(memory.is_written(view) or _is_written_image(view) for view in views):
        for view in views:
            edit.decorate(view, Decoration.Aliased)
            edit.undecorate(view, Decoration.Restrict)
            block = memory.resource_type(view)
            for member in range(len(block.operands)):
                edit.undecorate(block, Decoration.Restrict, member)


def _is_written_image(view: Instruction) -> bool:
    loads = (user for user, _ in memory.final_uses(view) if user.op == Op.Load)
    return any(user.op == Op.ImageWrite for load in loads for user in load.users)
