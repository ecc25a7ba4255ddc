"""Outside a kernel, a wrong argument to a function of the language is one of our errors."""

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.lang import fixed_point, maths


@pytest.mark.parametrize(
    ("call", "kind", "problem"),
    [
        ("Vec3[f32](1, 2)", ValueError, "it takes 3 values or one, not 2"),
        ("Vec3[f32](None)", TypeError, "expected real numbers, not None"),
        ("Vec2('a', 1)", TypeError, "expected real numbers, not 'a', 1"),
        ("Vec2[3](1)", TypeError, ".*data type"),
        ("absd(1.5, 2)", TypeError, "expected integers, not float32"),
        ("absd(u8(1), 300)", ValueError, ".*300"),
        ("widening_add(i64(1), 1)", TypeError, "no integer type is wider"),
        ("saturating_add(Vec2(1), Vec3(1))", ValueError, "operands could not be broadcast"),
        ("bitcast(f32(1), f64)", ValueError, ""),
        ("popcount(1.5)", TypeError, ".*integer"),
    ],
)
def test_the_error_names_the_call(call, kind, problem):
    name = call.replace("[", "(").partition("(")[0]
    with pytest.raises(kind, match=rf"^spv\.{name}: {problem}") as raised:
        eval(call, {each: getattr(spv, each) for each in spv.__all__})
    assert isinstance(raised.value, spv.Error)


@pytest.mark.parametrize("name", fixed_point.__all__ + maths.__all__)
def test_too_many_arguments(name):
    with pytest.raises(spv.Error, match=rf"^spv\.{name}: "):
        getattr(spv, name)(1, 2, 3, 4)


def test_a_vector_of_nothing_is_zero_as_in_a_kernel():
    assert np.array_equal(spv.Vec3[spv.f32](), [0, 0, 0])
