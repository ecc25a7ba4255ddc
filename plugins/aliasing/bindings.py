"""Makes one variable of the views on each binding, or marks those that must stay apart."""

from __future__ import annotations

from spvbuild import transform
from spvbuild.analysis import memory
from spvbuild.analysis.reflection import parameter_name
from spvbuild.analysis.resources import may_be_written
from spvbuild.ir import Decoration, Editor, Instruction, Op
from spvbuild.ir.grammar import enum_name
from spvbuild.plugin import Unit
from spvbuild.transform.dce import erase_variable
from spvbuild_plugins.aliasing import is_compute_only
from spvbuild_plugins.aliasing.accesses import Access, CannotUnify, accesses_of
from spvbuild_plugins.aliasing.redirect import Redirector
from spvbuild_plugins.aliasing.shape import Shape, declare_view, shape_to_keep


def unify_all(unit: Unit, keeps_vectors: bool = True) -> dict[tuple[int, int], Shape]:
    """Unify each binding's views. Return the shape of each buffer accessed in partial vectors."""
    module, edit = unit.module, unit.edit
    split_elements, is_changed = {}, False
    for place, views in memory.by_binding(module.variables()).items():
        if len(views) == 1:
            continue
        names = ", ".join(parameter_name(view) or "a view" for view in views)
        where = "set {}, binding {} ({})".format(*place, names)
        used = [view for view in views if any(user.op != Op.EntryPoint for user in view.users)]
        kept, how = (used or views)[0], "only one is used"
        if used[1:]:
            try:
                accesses = [access for view in used for access in accesses_of(view)]
                shape = shape_to_keep(used, accesses, keeps_vectors)
            except CannotUnify as reason:
                unit.remark(f"left {where} apart: {reason}")
                mark_aliased(views, edit)
                continue
            if memory.is_storage_buffer(kept) and any(map(shape.is_split_by, accesses)):
                split_elements[place] = shape
            kept, how = _unify(used, accesses, shape, edit)
        _replace_views(views, kept, edit)
        unit.remark(f"unified {where}: {how}")
        is_changed = True
    if is_changed:
        for function in module.bodies():
            transform.tidy(function, edit)
        transform.remove_dead_globals(edit)
    return split_elements


def mark_aliased(views: list[Instruction], edit: Editor) -> None:
    """Mark written views `Aliased`, or a driver may assume that they do not overlap."""
    if views[1:] and any(map(may_be_written, views)):
        for view in views:
            edit.decorate(view, Decoration.Aliased)
            edit.undecorate(view, Decoration.Restrict)
            block = memory.resource_type(view)
            for member in range(len(block.operands)):
                edit.undecorate(block, Decoration.Restrict, member)


def _unify(
    views: list[Instruction], accesses: list[Access], shape: Shape, edit: Editor
) -> tuple[Instruction, str]:
    """Route every access through one new variable. Return it, and a remark on what was done."""
    kept, capabilities = declare_view(shape, views, edit), set(edit.module.capabilities)
    redirector = Redirector(kept, shape, edit)
    for access in accesses:
        redirector.redirect(access)
    added = sorted(set(edit.module.capabilities) - capabilities)
    needs = "".join(f", which needs {enum_name('Capability', each)}" for each in added)
    return kept, f"kept {shape}{needs}"


def _replace_views(views: list[Instruction], kept: Instruction, edit: Editor) -> None:
    was_aliased = any(view.is_decorated(Decoration.Aliased) for view in views)
    for view in views:
        if view is not kept:
            _erase_view(view, kept, edit)
    edit.undecorate(kept, Decoration.Aliased)
    if was_aliased and not is_compute_only(edit.module):
        edit.decorate(kept, Decoration.Aliased)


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
