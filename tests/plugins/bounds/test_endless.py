"""No loop may hang a device because its exit, or the access that ends it, was optimised away."""

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import Array, ir, u32
from spvbuild.analysis.loops import Loops
from tests.support.projects import shader

COUNTDOWN = "uint s = 0; for (uint k = 3; k >= 0; k--) s += a[k]; a[0] = s;"
PUSHED = "layout(binding = 0) buffer A { uint a[]; }; layout(push_constant) uniform P { uint n; };"
DEAD_ACCESSES = {
    "a sum that is never stored": (COUNTDOWN, 2**32 - 1),
    "an unused read": ("for (uint k = 0; k != 7; k += 2) { uint x = a[k]; } a[0] = 1;", 4),
    "a read that folds away": (
        "uint s = 0; for (uint k = 0; k != 7; k += 2) s += a[k] * 0; a[0] = s;",
        4,
    ),
    "an array that is never read": ("uint t[6]; for (uint k = 0; k != 7; k += 2) t[k] = 1;", 6),
}
ENDLESS = {
    "empty": "while (true) {}",
    "proved at launch": "while (true) a[i] += 1;",
    "an exit that folds away": "for (uint k = 0; k % 4 < 4; k++) a[k % 4] = k;",
    "a condition that nothing changes": "uint k = 0; while (k < n) { if (a[i] > 0) a[i] += 1; }",
    "a return that nothing changes": "while (true) { if (n == 0) return; a[i] += 1; }",
    "with a barrier": "while (true) { a[i] += 1; barrier(); }",
    "in a loop": "for (uint j = 0; j < n; j++) { if (j == 1) while (true) a[i] += 1; }",
}


def assert_every_loop_has_an_exit(spirv):
    for function in ir.read(spirv).bodies():
        loops = Loops(function)
        assert all(loop.merge in loops.cfg or loops.has_return(loop) for loop in loops)


@pytest.mark.parametrize("kind", DEAD_ACCESSES)
def test_a_dead_access_still_ends_its_loop(build, simulator, kind):
    simulator.sanitize, (code, index) = False, DEAD_ACCESSES[kind]
    kernel = build(shader(code, size="1"))
    assert_every_loop_has_an_exit(kernel.spirv)
    with pytest.raises(spv.OutOfBounds) as caught:
        kernel[1](np.zeros(4, u32))
    assert caught.value.index == index


def test_an_unused_read_in_a_loop_that_ends_does_not_raise(build):
    code = "for (uint k = 0; k < a.length(); k++) { uint next = a[k + 1]; a[k] = k; }"
    build(shader(code, size="1"))[1](a := np.zeros(3, u32))
    assert a.tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", ENDLESS)
def test_a_loop_that_cannot_end_raises(build, kind):
    kernel = build(shader(ENDLESS[kind], PUSHED, size="4"))
    assert_every_loop_has_an_exit(kernel.spirv)
    with pytest.raises(spv.OutOfBounds, match=r"(?s)this loop never ends.*k\.comp:6"):
        kernel[4](np.ones(4, u32), n=2)


def test_an_endless_loop_is_harmless_where_it_is_not_entered(build):
    kernel = build(shader("while (n > 0) a[i] += 1; a[i] = 7;", PUSHED, size="4"))
    kernel[4](a := np.ones(4, u32), n=0)
    assert a.tolist() == [7] * 4


@pytest.mark.parametrize(
    ("bounds", "code"), [("zero", COUNTDOWN), ("off", COUNTDOWN), ("zero", "while (i > 0) a[i]++;")]
)
def test_an_endless_loop_fails_a_build_that_cannot_report(build, bounds, code):
    with pytest.raises(spv.Error, match=r"k\.comp:6: this loop never ends"):
        build(shader(code), f'bounds = "{bounds}"')


def test_python_kernels():
    @spv.kernel
    def countdown(a: Array[u32], out: Array[u32]) -> None:
        k, s = u32(3), u32(0)
        while k >= 0:
            s += a[k]
            k -= 1
        out[0] = s

    @spv.kernel
    def forgetful(a: Array[u32], n: u32) -> None:
        k = u32(0)
        while k < n:
            a[spv.global_id.x] = k

    @spv.kernel
    def folded(a: Array[u32], at: u32) -> None:
        a[0] = a[at] * 0

    a = np.arange(4, dtype=u32)
    with pytest.raises(spv.OutOfBounds, match=r"a\[4294967295\]"):
        countdown[1](a, np.zeros(1, u32))
    with pytest.raises(spv.OutOfBounds, match=r"(?s)never ends.*while k < n"):
        forgetful[4](a, 1)
    with pytest.raises(spv.OutOfBounds, match=r"a\[4\]"):
        folded[1](a, 4)
