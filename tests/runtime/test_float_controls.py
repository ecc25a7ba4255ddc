"""Python kernels round to nearest even, whether or not their device can promise it."""

import re
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from spvbuild.runtime.device.float_controls import with_float_controls
from tests.runtime import weak
from tests.support import tools
from tests.support.posing import Posing, posing_as
from tests.support.python_kernels import (
    FLOATS,
    assert_same,
    dtype_of,
    edge_values,
    evaluate,
    kernel_text,
    module_from,
)

RTE = "shaderRoundingModeRTE"


def modes(spirv, name):
    text = tools.spirv_dis(tools.validated(spirv))
    widths = sorted(map(int, re.findall(rf"OpExecutionMode \S+ {name} (\d+)", text)))
    assert (f"OpCapability {name}" in text) == bool(widths)
    return widths


@pytest.fixture(scope="module")
def shaders(tmp_path_factory):
    """By `fastmath`, what a device is asked to compile for a kernel with every width of float."""
    found = {}
    for fastmath in (False, True):
        text = kernel_text("a: Array[f64]", "a[i] = f16(f32(a[i]))", f"fastmath={fastmath}")
        k = module_from(text, tmp_path_factory.mktemp("kernel")).k
        with (
            posing_as() as device,
            mock.patch.object(device, "compile", wraps=device.compile) as spy,
        ):
            k[1](np.zeros(1))
        found[fastmath] = spy.call_args.args[0]
    return found


@pytest.mark.parametrize("fastmath", [False, True])
@pytest.mark.parametrize(
    ("lacking", "nearest", "preserved"),
    [
        ((), [16, 32, 64], [16, 32, 64]),
        (("roundingModeIndependence",), [16, 32, 64], [16, 32, 64]),
        ((f"{RTE}Float16",), [32, 64], [16, 32, 64]),
        ((f"{RTE}Float16", "roundingModeIndependenceAll"), [32], [16, 32, 64]),
        ((f"{RTE}Float32", "roundingModeIndependenceAll"), [16, 64], [16, 32, 64]),
        ((f"{RTE}Float64", "roundingModeIndependence"), [], [16, 32, 64]),
        (("shaderSignedZeroInfNanPreserveFloat64",), [16, 32, 64], [16, 32]),
        (("shader",), [], []),
    ],
)
def test_a_device_is_asked_for_what_it_has(shaders, fastmath, lacking, nearest, preserved):
    assert modes(shaders[fastmath].spirv, "RoundingModeRTE") == [16, 32, 64]
    shader = with_float_controls(shaders[fastmath], Posing(None, lacking))
    assert modes(shader.spirv, "RoundingModeRTE") == nearest
    assert modes(shader.spirv, "SignedZeroInfNanPreserve") == ([] if fastmath else preserved)
    has_any = bool(nearest or (preserved and not fastmath))
    assert (b"SPV_KHR_float_controls" in shader.spirv) == has_any
    assert ("SPV_KHR_float_controls" in shader.binary.extensions) == has_any


def test_a_format_1_kernel_gains_the_mode_and_a_shader_does_not(shaders):
    with zipfile.ZipFile(Path(tools.ROOT, "tests/released/released-1.0-py3-none-any.whl")) as wheel:
        old = shaders[False]._replace(spirv=wheel.read("released/__spv__/__init__.multiply.spv"))
    assert modes(old.spirv, "RoundingModeRTE") == []
    assert modes(with_float_controls(old, Posing(None, ())).spirv, "RoundingModeRTE") == [32]
    shader = old._replace(entry=old.entry._replace(function=None))
    assert with_float_controls(shader, Posing(None, ())) is shader


def near_ties(narrow, wide):
    """Halfway between neighbours of the narrow type, and just to either side of that."""
    info, rng = np.finfo(narrow), np.random.default_rng(0)
    unsigned = f"u{info.bits // 8}"
    bits = rng.integers(info.tiny.view(unsigned), info.max.view(unsigned), 500, unsigned)
    ties = (bits.view(narrow).astype(wide) + (bits + 1).view(narrow).astype(wide)) / 2
    overflow = wide(info.max) + (wide(info.max) - np.nextafter(info.max, 0)) / 2
    ties = np.append(ties, wide(overflow))
    sizes = [ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)]
    sizes = np.concatenate([*sizes, wide([0, np.inf, np.finfo(wide).max, np.finfo(wide).tiny])])
    return np.concatenate([sizes, -sizes, wide([np.nan, 1])])


def assert_conversions_round_to_nearest(folder, options=""):
    parameters = "a: Array[Vec2[f32]], b: Array[f64], c: Array[f64], d: Array[i32]"
    body = "a[i], b[i], c[i], d[i] = f16(a[i]), f32(b[i]), f16(c[i]), min(f32(f16(d[i])), 1e6)"
    text = kernel_text(parameters, body.replace("min(", "int(min(") + ")", options)
    pairs = [(np.float16, np.float32), (np.float32, np.float64), (np.float16, np.float64)]
    a, b, c = (near_ties(*pair) for pair in pairs)
    d = np.arange(len(b), dtype="i4") * 23
    found = [np.stack([a, a[::-1]], 1), b.copy(), c.copy(), d.copy()]
    module_from(text, folder).k[len(b)](*found)
    with np.errstate(over="ignore"):
        for got, given, (narrow, _) in zip([found[0][:, 0], *found[1:]], (a, b, c), pairs):  # noqa: B905
            assert_same(got.astype(narrow), given.astype(narrow), [given], narrow.__name__)
        np.testing.assert_array_equal(found[3], np.minimum(d.astype("f2").astype("f4"), 1e6))


@pytest.mark.parametrize("options", ["", "fastmath=True"])
@pytest.mark.parametrize("lacking", [(), (RTE,), (f"{RTE}Float64", "roundingModeIndependence")])
def test_conversions_round_to_nearest_on_a_device_that_truncates(tmp_path, lacking, options):
    with posing_as(lacking=lacking, pessimistic=True) as device:
        assert_conversions_round_to_nearest(tmp_path, options)
    assert (tools.spirv_dis(device.modules[-1]).count("RoundEven") > 1) == bool(lacking)


@pytest.mark.parametrize("name", ["i16", "u32", "i32", "u64", "i64"])
def test_an_integer_is_rounded_to_nearest_on_a_device_that_truncates(tmp_path, name):
    edges, rng = edge_values(name), np.random.default_rng(0)
    info, dtype = np.iinfo(edges.dtype), edges.dtype
    x = rng.integers(info.min, info.max, 4000, dtype) >> rng.integers(0, info.bits, 4000, dtype)
    ties = x >> (shift := rng.integers(0, info.bits, 4000, dtype)) << shift
    x, dtypes = np.concatenate([edges, x, ties, ties + 1]), list(map(dtype_of, FLOATS))
    with posing_as(lacking=(RTE,), pessimistic=True):
        found = evaluate(tmp_path, [f"{each}(a)" for each in FLOATS], [x], dtypes)
    with np.errstate(over="ignore"):
        for each in found:
            assert_same(each, x.astype(each.dtype), [x], name)


@pytest.mark.vulkan
@pytest.mark.parametrize(
    ("is_promised", "options"), [(True, ""), (True, "fastmath=True"), (False, "")]
)
def test_conversions_round_to_nearest_on_the_driver(tmp_path, is_promised, options):
    device = weak.new_device()
    names = device.logical.features.names
    names -= {name for name in names if name.startswith(RTE) and not is_promised}
    with weak.in_use(device):
        assert_conversions_round_to_nearest(tmp_path, options)
