"""The one definition of each operation, against the driver, on edge values."""

import inspect
import itertools

import numpy as np
import pytest

from spvbuild.ir import Decoration, Op
from spvbuild.ir import operations as ext
from spvbuild.ir.grammar import FORMS
from spvbuild.ir.semantics import SEMANTICS, bits_dtype, evaluate
from tests.support.building import Computation
from tests.support.modules import kernel_from

PAIRS = {Op.IAddCarry, Op.ISubBorrow, Op.UMulExtended, Op.SMulExtended}
FIELDS = {Op.BitFieldUExtract, Op.BitFieldSExtract, Op.BitFieldInsert}
ONLY_32_BITS = {*PAIRS, *FIELDS, Op.BitCount, Op.BitReverse}  # As far as Vulkan goes.
ONLY_32_BITS |= {ext.LOWEST_BIT, ext.HIGHEST_BIT, ext.HIGHEST_SIGNED_BIT}
RESIZE = {Op.UConvert, Op.SConvert, Op.FConvert}
CONVERT = {Op.ConvertUToF, Op.ConvertSToF, Op.ConvertFToU, Op.ConvertFToS}


def arity(operation):
    if operation in FORMS:
        return len(FORMS[operation].operands)
    compute = SEMANTICS[operation].compute
    return getattr(compute, "nin", None) or len(inspect.signature(compute).parameters)


def edges(kind, width):
    if kind == "b":
        return np.array([False, True])
    if kind == "f":
        top = np.finfo(f"f{width // 8}").max
        values = [
            0,
            -0.0,
            1,
            -1.5,
            0.1,
            3,
            127.9,
            128,
            -128.5,
            255.5,
            2049,
            top,
            np.inf,
            -np.inf,
            np.nan,
        ]
        return np.array(values, f"f{width // 8}").view(bits_dtype(width))
    half = 1 << width - 1
    values = [0, 1, 2, 7, width - 1, width, half - 1, half, half + 1, 2 * half - 6, 2 * half - 1]
    return np.array(values, bits_dtype(width))


def cases():
    for operation, semantics in SEMANTICS.items():
        if operation == Op.VectorTimesScalar:  # It has FMul's semantics, and takes no scalars.
            continue
        widths = {"f": [16, 32, 64], "b": [1]}.get(semantics.operand_kinds[-1], [8, 16, 32, 64])
        for width in [32] if operation in ONLY_32_BITS else widths:
            results = [1] if semantics.result_kind == "b" else [width]
            if operation in RESIZE:
                results = [other for other in widths if other != width]
            elif operation in CONVERT:
                results = [32, 64]
            for result in results:
                name = f"{ext.operation_name(operation)}-{width}-{result}"
                yield pytest.param(operation, width, result, id=name)


@pytest.mark.parametrize(("operation", "width", "result_width"), list(cases()))
def test_the_driver_agrees(operation, width, result_width):
    semantics, count = SEMANTICS[operation], arity(operation)
    kinds = semantics.operand_kinds.ljust(count, semantics.operand_kinds[-1])
    rows = list(itertools.product(*(edges(kind, width) for kind in kinds)))
    operands = [np.array(column) for column in zip(*rows, strict=True)]
    expected, defined = evaluate(operation, result_width, operands)
    expected, defined = np.atleast_2d(expected), np.atleast_2d(defined)[0]

    computation = Computation(count + 2)
    values = [computation.load(at, computation.type(kind, width)) for at, kind in enumerate(kinds)]
    type = computation.type(semantics.result_kind, result_width)
    if operation in PAIRS:
        pair = computation.new(
            operation, computation.edit.declare(Op.TypeStruct, None, type, type), *values
        )
        results = [computation.new(Op.CompositeExtract, type, pair, half) for half in (0, 1)]
    else:
        results = [computation.new(operation, type, *values)]
        if semantics.result_kind == "f" and operation not in RESIZE | CONVERT:
            computation.edit.decorate(results[0], Decoration.NoContraction)
    for at, result in enumerate(results):
        computation.store(count + at, result)
    table = np.zeros((int(defined.sum()), count + 2), np.uint64)
    table[:, :count] = np.stack([o[defined].astype(np.uint64) for o in operands], axis=1)
    kernel_from(computation.spirv())[len(table)](table.view(np.uint32))

    actual = table[:, count : count + len(results)].T.astype(expected.dtype)
    expected = expected[:, defined]
    if semantics.result_kind == "f":
        actual, expected = (bits.view(f"f{result_width // 8}") for bits in (actual, expected))
    if operation == Op.FConvert and result_width < width:  # Either way of rounding is allowed.
        top = np.finfo(expected.dtype).max
        np.testing.assert_array_max_ulp(
            *(np.nan_to_num(v).clip(-top, top) for v in (actual, expected))
        )
    else:
        np.testing.assert_array_equal(actual, expected)
