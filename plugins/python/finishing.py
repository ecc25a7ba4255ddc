"""Declares what a finished module uses: its entry point, capabilities and memory model."""

from __future__ import annotations

from spvbuild import transform
from spvbuild.analysis.memory import final_uses, is_written
from spvbuild.ir import Capability, Decoration, ExecutionMode, Instruction, Op, StorageClass
from spvbuild.ir.grammar import opcodes_in
from spvbuild.ir.names import MemoryAccess, MemorySemantics, Scope
from spvbuild.ir.types import NUMBERS, bits_of, storage_of, width_of
from spvbuild_plugins.python.model.emitter import Emitter

_LOGICAL, _GLSL_MODEL, _VULKAN_MODEL = 0, 1, 3
_SEEN_BY_OTHERS = (StorageClass.StorageBuffer, StorageClass.Workgroup)
_TRANSFERS = (Op.Load, Op.Store, Op.CooperativeMatrixLoadKHR, Op.CooperativeMatrixStoreKHR)
_ATOMICS = opcodes_in("Atomic")


def finish(emit: Emitter, name: str, workgroup: tuple[int, ...], has_matrices: bool) -> None:
    module, edit, function = emit.module, emit.edit, emit.function
    edit.set_name(function, name)
    edit.settle()
    _order_buffers_at_barriers(emit)
    if has_matrices:
        _use_vulkan_model(emit)
    model = _VULKAN_MODEL if has_matrices else _GLSL_MODEL
    module.memory_model.append(Instruction(Op.MemoryModel, None, [_LOGICAL, model]))
    listed = [v for v in module.variables() if has_matrices or storage_of(v) == StorageClass.Input]
    edit.add_entry_point(function, "main", *listed)
    edit.add_execution_mode(function, ExecutionMode.LocalSize, *workgroup)
    transform.remove_dead_globals(edit)
    for type in [found for found in module.globals if found.op in NUMBERS]:
        kind, width = "Float" if type.op == Op.TypeFloat else "Int", width_of(type)
        if width != 32:
            edit.set_capability(getattr(Capability, f"{kind}{width}"))
        if kind == "Float" and not emit.fastmath:
            edit.set_capability(Capability.SignedZeroInfNanPreserve)
            edit.set_extension("SPV_KHR_float_controls")
            edit.add_execution_mode(function, ExecutionMode.SignedZeroInfNanPreserve, width)


def _order_buffers_at_barriers(emit: Emitter) -> None:
    """A barrier covers buffers as it does shared memory, where the kernel writes any."""
    if not (barriers := [i for i in emit.function.instructions() if i.op == Op.ControlBarrier]):
        return
    views: dict[object, list[Instruction]] = {}
    for variable in emit.module.variables():
        if storage_of(variable) == StorageClass.StorageBuffer:
            views.setdefault(variable.decoration(Decoration.Binding), []).append(variable)
    written = [each for each in views.values() if any(map(is_written, each))]
    for each in written:
        if any(user.op == Op.Load for view in each for user, _ in final_uses(view)):
            for view in each:
                emit.edit.decorate(view, Decoration.Coherent)
    for barrier in barriers if written else ():
        _add_semantics(emit, barrier, MemorySemantics.UniformMemory)


def _use_vulkan_model(emit: Emitter) -> None:
    """Cooperative matrices need it, and SPIR-V 1.6 for whole subgroups."""
    edit = emit.edit
    emit.module.version = (1, 6)
    edit.set_capability(Capability.VulkanMemoryModel)
    edit.set_capability(Capability.CooperativeMatrixKHR)
    edit.set_extension("SPV_KHR_cooperative_matrix")
    for variable in emit.module.variables():
        edit.undecorate(variable, Decoration.Coherent)
    for found in emit.function.instructions():
        if found.op == Op.ControlBarrier:
            _add_semantics(emit, found, MemorySemantics.MakeAvailable | MemorySemantics.MakeVisible)
        elif found.op in _TRANSFERS and storage_of(found.operands[0]) in _SEEN_BY_OTHERS:
            edit.set_operands(found, [*found.operands, MemoryAccess.NonPrivatePointer])
        elif found.op in _ATOMICS and bits_of(found.operands[1]) == Scope.Device:
            pointer, _, *rest = found.operands
            edit.set_operands(found, [pointer, emit.word(Scope.QueueFamily), *rest])


def _add_semantics(emit: Emitter, barrier: Instruction, more: int) -> None:
    *scopes, semantics = barrier.operands
    emit.edit.set_operands(barrier, [*scopes, emit.word((bits_of(semantics) or 0) | more)])
