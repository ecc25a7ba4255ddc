"""The host reads nothing in a recording that the recording's steps change."""

import numpy as np
import pytest

import spvbuild as spv
from tests.support.projects import shader

f32 = np.float32


def test_an_element_that_is_copied_is_recorded(saxpy, device):
    ones, a, log, outside = spv.to_device(np.ones(4, f32)), spv.zeros(4), spv.zeros(7), spv.zeros(1)
    with spv.record() as steps:
        first = a[0]
        for n in range(3):
            saxpy[4](ones, a, 1)
            log[n] = a[0]
        log[3], log[4:6] = first, a[1]
        log[6], outside[0] = outside[0], log[6]
    outside[0] = 50
    steps.run()
    assert log.numpy().tolist() == [1, 2, 3, 0, 3, 3, 50]
    steps.run()
    assert log.numpy().tolist() == [4, 5, 6, 3, 6, 6, 0]


READS = [
    "a.numpy()",
    "d[:] = np.exp(np.asarray(a))",
    "d[0] = a[0] + 1",
    "d[:2] = [a[0], a[1]]",
    "counts[0] = a[0]",
    "d += a[0]",
    "bool(a[0] > 1)",
    "a[::2].tolist()",
    "sum(a)",
    "f'{a[0]}'",
    "saxpy[4](d, d.copy(), a[0])",
    "with spv.record(): a.numpy()",
]


@pytest.mark.parametrize("write", ["saxpy[4](d, a, 1)", "a[:1] = 1", "inner.run()"])
@pytest.mark.parametrize("read", READS)
def test_a_read_of_what_a_step_writes_raises_in_either_order(saxpy, read, write):
    a, d, counts = spv.zeros(4), spv.zeros(4), spv.zeros(4, np.int32)
    with spv.record() as inner:
        a[:] = d
    for lines in ([write, read], [read, write]):
        with pytest.raises(spv.Error, match="a recorded step writes"), spv.record():
            exec("\n".join(lines), {**globals(), **locals()})


def test_a_recorded_image_is_not_read(build):
    image = spv.Image(np.zeros(4, f32))
    declarations = "layout(binding = 0, r32f) uniform image1D m;"
    kernel = build(shader("imageStore(m, 0, vec4(1));", declarations, size="1"))
    with pytest.raises(spv.Error, match="a recorded step writes Image"), spv.record():
        kernel[1](image), image.numpy()


def test_elements_that_no_step_writes_are_numbers(saxpy):
    x, y, sizes = spv.to_device(np.arange(8, dtype=f32)), spv.zeros(8), spv.to_device([4, 1])
    with spv.record() as steps:
        n = sizes[0]
        saxpy[n](x[:n], y[:n], x[3])
        x[sizes[1]] = 2 * x[5] - np.sqrt(x[4])
        assert isinstance(n, np.integer) and [*range(n)] == [0, 1, 2, 3] and not y[4:].numpy().any()
        written = y[1]
    steps.run()
    assert y.numpy()[:5].tolist() == [0, 3, 6, 9, 0] and x[1] == 8 and n == 4
    with pytest.raises(spv.Error, match="a recorded step writes"):
        float(written)
