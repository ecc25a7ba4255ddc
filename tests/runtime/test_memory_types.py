"""The runtime and each weakened device, on the memory types of a discrete GPU."""

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.runtime.vulkan.allocator import COHERENT, LOCAL
from tests.runtime import cards, weak
from tests.support.projects import shader

pytestmark = pytest.mark.mesa


@pytest.mark.parametrize("kind", ["as it is", "unmappable", "incoherent"])
@pytest.mark.parametrize("name", cards.CARDS)
def test_arrays_images_and_faults_get_legal_memory(build, monkeypatch, name, kind):
    declarations = """layout(binding = 0, r32ui) uniform uimage2D m;
        layout(binding = 1) buffer A { uint a[]; };"""
    kernel = build(shader("a[a[0]] += imageLoad(m, ivec2(1, 0)).x;", declarations, size="1"))
    types = cards.pretend(monkeypatch, card := cards.CARDS[name])
    values = np.arange(1, 10_000, dtype=np.uint32)
    with weak.in_use(weak.new_device(kind)) as device:
        a, image = spv.to_device(values), spv.Image(np.array([[5, 7]], np.uint32))
        kernel[1](image, a)
        assert a.numpy().tolist() == [1, 9, *values[2:]]
        with pytest.raises(spv.OutOfBounds):
            kernel[1](image, a[:1]), device.wait(), a.numpy()
    for slot in (a._allocation.memory, image._held.memory.slot):
        assert card.types[types[slot.block.memory]][0] == LOCAL
    for block in device.logical.host_pool.blocks():
        assert card.types[types[block.memory]][0] & COHERENT
    staging = device.logical.transfers._staging.blocks()
    assert {block.is_coherent for block in staging} == {kind != "incoherent"}
