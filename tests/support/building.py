"""Builds a kernel that computes on values from a buffer, with the editor."""

from spvbuild import ir
from spvbuild.ir import Capability, Op
from spvbuild.ir.types import width_of
from tests.support.modules import compute_module


class Computation:
    """A kernel in which each invocation has a row of `columns` 64-bit words for its values."""

    def __init__(self, columns):
        text = compute_module(
            "%id = OpLoad %uvec3 %global_id  %x = OpCompositeExtract %u32 %id 0",
            "%uvec3 = OpTypeVector %u32 3  %to_id = OpTypePointer Input %uvec3"
            " %global_id = OpVariable %to_id Input",
            "OpDecorate %global_id BuiltIn GlobalInvocationId",
        )
        self.module = ir.assemble(text.replace('"main"', '"main" %global_id'))
        self.edit = edit = ir.Editor(self.module)
        for name in ("Int8", "Int16", "Int64", "Float16", "Float64"):
            edit.set_capability(getattr(Capability, name))
        self.function = self.module.functions[0]
        at0, *_, invocation, self.end = self.function.instructions()
        self._at0, self.u32 = at0, edit.int_type()
        self._row = self.new(Op.IMul, self.u32, invocation, edit.constant(self.u32, 2 * columns))

    def new(self, operation, type, *operands):
        return self.edit.operation(self.end, operation, type, *operands)

    def type(self, kind, width):
        if kind == "b":
            return self.edit.bool_type()
        if kind == "f":
            return self.edit.declare(Op.TypeFloat, None, width)
        return self.edit.int_type(width)

    def load(self, column, type):
        words = [self.new(Op.Load, self.u32, pointer) for pointer in self._words(column)]
        if type.op == Op.TypeBool:
            low_bit = self.new(Op.BitwiseAnd, self.u32, words[0], self.edit.constant(self.u32, 1))
            return self.new(Op.INotEqual, type, low_bit, self.edit.constant(self.u32, 0))
        pair = self.new(Op.CompositeConstruct, self.edit.vector_type(self.u32, 2), *words)
        value = self._resized(self.new(Op.Bitcast, self.edit.int_type(64), pair), width_of(type))
        return value if value.type is type else self.new(Op.Bitcast, type, value)

    def store(self, column, value):
        edit = self.edit
        if value.type.op == Op.TypeBool:
            value = self.new(
                Op.Select, self.u32, value, *(edit.constant(self.u32, n) for n in (1, 0))
            )
        elif value.type.op == Op.TypeFloat:
            value = self.new(Op.Bitcast, edit.int_type(width_of(value.type)), value)
        pair = self.new(Op.Bitcast, edit.vector_type(self.u32, 2), self._resized(value, 64))
        for component, pointer in enumerate(self._words(column)):
            self.new(
                Op.Store, None, pointer, self.new(Op.CompositeExtract, self.u32, pair, component)
            )

    def only_if(self, condition):
        """Makes all code that is added from now on conditional on `condition`."""
        self.end = self.edit.insert_branch(self.end, condition)

    def spirv(self):
        self.edit.finalize()
        return ir.write(self.module)

    def _resized(self, value, width):
        same = width_of(value.type) == width
        return value if same else self.new(Op.UConvert, self.edit.int_type(width), value)

    def _words(self, column):
        offsets = (self.edit.constant(self.u32, 2 * column + half) for half in (0, 1))
        indices = [self.new(Op.IAdd, self.u32, self._row, offset) for offset in offsets]
        return [
            self.new(Op.AccessChain, self._at0.type, *self._at0.operands[:2], i) for i in indices
        ]
