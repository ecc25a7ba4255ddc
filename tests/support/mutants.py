"""Modules with one or two mistakes, most of which only a validator can see."""

import struct

from spvbuild.ir import Op
from spvbuild.ir.grammar import (
    ENUM_NAMES,
    FORMS,
    ID_KINDS,
    MASKS,
    opcodes_in,
    operand_kinds,
    parameters_of,
)

NOTES = opcodes_in("Debug")
ODD = [0, 1, 2, 3, 4, 5, 8, 12, 16, 32, 64, 1000, 1 << 31, (1 << 32) - 1]


def slots(words):
    """The position and kind of each of an instruction's words, up to its first string."""
    form = FORMS[words[0]]
    found = ["IdType"] * form.has_type + ["IdResult"] * form.has_result
    operands = words[1 + len(found) :]
    for _, (kind, _) in zip(operands, operand_kinds(words[0], operands), strict=False):
        if kind == "LiteralString":
            break
        found.append(kind)
    return list(enumerate(found, 1))


class Mutator:
    """Each method that takes `code`, a list of instructions as lists of words, changes it."""

    def __init__(self, spirv, choices):
        words = struct.unpack(f"<{len(spirv) // 4}I", spirv)
        self.header, self.code, at = words[:5], [], 5
        while at < len(words):
            self.code.append([words[at] & 0xFFFF, *words[at + 1 : at + (words[at] >> 16)]])
            at += words[at] >> 16
        self.random, self.pick = choices, choices.choice
        self.places = [at for at, each in enumerate(self.code) if each[0] not in NOTES]
        self.slots = [(at, *slot) for at in self.places for slot in slots(self.code[at])]
        self.defined = {self.code[at][n]: at for at, n, kind in self.slots if kind == "IdResult"}

    def mutant(self):
        code, header = [each[:] for each in self.code], list(self.header)
        in_place = [self.word, self.id, self.id, self.id, self.enumerant, self.literal, self.opcode]
        others = [self.every_enumerant, self.drop, self.repeat, self.move, self.resize]
        others += [self.decorate, self.declare, self.graft]
        if self.random.random() < 0.2:
            self.pick([self.id, self.literal])(code)
        self.pick(in_place + others)(code)
        header[3] += 1
        if self.random.random() < 0.03:
            header[1] = 1 << 16 | self.random.randrange(7) << 8
        words = header + [w for op, *rest in code for w in (len(rest) + 1 << 16 | op, *rest)]
        return struct.pack(f"<{len(words)}I", *words)

    def word(self, code):
        words = code[self.pick(self.places)]
        words[self.random.randrange(len(words))] ^= 1 << self.random.randrange(8)

    def id(self, code):
        at, n, _ = self._slot(lambda kind: kind in ID_KINDS or kind == "IdType")
        home = self.defined.get(self.code[at][n], at)
        alike = [id for id, p in self.defined.items() if self.code[p][0] == self.code[home][0]]
        code[at][n] = self.pick([self.pick(alike or [1]), self._id_near(home), self._id_near(at)])

    def enumerant(self, code):
        at, n, kind = self._slot(ENUM_NAMES.__contains__)
        code[at][n : n + 1 + len(parameters_of(kind, code[at][n]))] = self._operand(kind, at)

    def every_enumerant(self, code):
        """Such as a storage class, in its variables and all their pointers."""
        at, n, kind = self._slot(ENUM_NAMES.__contains__)
        old, new = self.code[at][n], self._operand(kind, at)[0]
        for at, n, other in self.slots:
            if other == kind and code[at][n] == old:
                code[at][n] = new

    def literal(self, code):
        at, n, _ = self._slot(lambda kind: kind.startswith("Literal"))
        code[at][n] = self.pick([self.pick(ODD), code[at][n] + 1 & 0xFFFF, self.pick(range(82))])

    def opcode(self, code):
        words = code[self.pick(self.places)]
        old = FORMS[words[0]]
        key = self.pick([lambda form: form.category, lambda form: form[2:5]])
        words[0] = self._common([op for op, form in FORMS.items() if key(form) == key(old)])

    def drop(self, code):
        del code[self.pick(self.places)]

    def repeat(self, code):
        at = self.pick(self.places)
        copy = code[at][:]
        if FORMS[copy[0]].has_result:
            copy[1 + FORMS[copy[0]].has_type] = self.header[3]
        code.insert(self.pick([at, self.pick(self.places)]), copy)

    def move(self, code):
        at = self.pick(self.places)
        code.insert(
            self.pick([at + self.pick([-2, -1, 1, 2]), self.pick(self.places)]), code.pop(at)
        )

    def resize(self, code):
        at = self.pick(self.places)
        code[at][-1:] += self.pick([[self._id_near(at)], self._operand("MemoryAccess", at)])
        if self.random.random() < 0.4:
            code[at] = self.code[at][:-1] or [Op.Nop]

    def decorate(self, code):
        at, target = self._first(Op.Decorate, Op.TypeVoid), self.pick(list(self.defined))
        favoured = [Op.Variable, Op.TypeStruct, Op.TypeArray, Op.TypePointer, Op.FunctionParameter]
        if self.random.random() < 0.5:
            target = self.pick(
                [id for id, p in self.defined.items() if code[p][0] in favoured] or [1]
            )
        is_member = code[self.defined.get(target, 0)][0] == Op.TypeStruct and self.pick([0, 1])
        start = (
            [Op.MemberDecorate, target, self.pick([0, 1])] if is_member else [Op.Decorate, target]
        )
        code.insert(at, [*start, *self._operand("Decoration", at)])

    def declare(self, code):
        point = self._first(Op.EntryPoint)
        mode = [Op.ExecutionMode, code[point][2], *self._operand("ExecutionMode", point)]
        capability = [Op.Capability, *self._operand("Capability", 0)]
        code.insert(*self.pick([(point + 1, mode), (0, capability)]))

    def graft(self, code):
        """Any instruction, on what is at hand."""
        at, op = self.pick(self.places), self._common(list(FORMS))
        types = [id for id, p in self.defined.items() if FORMS[code[p][0]].name.startswith("Type")]
        words = [op, *[self.pick(types)] * FORMS[op].has_type]
        words += [self.header[3]] * FORMS[op].has_result
        for kind in FORMS[op].operands:
            words += [] if kind[-1] in "?*" else self._operand(kind, at)
        code.insert(at, words)

    def _slot(self, is_wanted):
        return self.pick([slot for slot in self.slots if is_wanted(slot[2])])

    def _first(self, *ops):
        return next((at for at, words in enumerate(self.code) if words[0] in ops), 0)

    def _common(self, numbers):
        """Mostly one of the core specification's, since the others lack their capabilities."""
        core = [number for number in numbers if number < 4096]
        return self.pick(core if core and self.random.random() < 0.8 else numbers)

    def _id_near(self, at):
        earlier = [id for id, place in self.defined.items() if place < at] or list(self.defined)
        return self.pick(earlier[self.pick([0, -12]) :])

    def _operand(self, kind, at):
        if kind in ID_KINDS:
            return [self._id_near(at)]
        if kind not in ENUM_NAMES:
            return [self.pick(ODD)]
        value = self._common(list(ENUM_NAMES[kind]))
        if kind in MASKS and self.random.random() < 0.3:
            value |= self._common(list(ENUM_NAMES[kind]))
        return [value, *(w for each in parameters_of(kind, value) for w in self._operand(each, at))]
