"""Device arrays that other libraries reach in place, by DLPack and CUDA's array interface."""

import gc
import inspect
import sys

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.runtime.device.faults import raise_faults
from spvbuild.runtime.vulkan.device import VulkanDevice
from tests.runtime import cuda_stand_in, weak
from tests.runtime.cuda_stand_in import Tensor, as_tensor
from tests.support.projects import shader

f32 = np.float32


@pytest.fixture(params=["as it is", "simulator"])
def on_host(request):
    restored = spv.current_device()
    spv.use_device(weak.real_device() if request.param == "as it is" else request.param)
    if spv.zeros(1).__dlpack_device__() != (1, 0):
        spv.use_device(restored)
        pytest.skip("the host cannot see this device's memory")
    yield
    spv.use_device(restored)


@pytest.fixture(params=[("unmappable",), ()], ids=["discrete", "mapped"])
def cuda(request):
    if "VK_KHR_external_memory_fd" not in weak.real_device().physical.extensions:
        pytest.skip("the driver cannot export memory")
    with cuda_stand_in.installed(*request.param) as driver:
        yield driver


def test_dlpack_shares_a_view_in_both_directions(on_host, saxpy):
    x, y = spv.to_device(np.arange(12, dtype=f32)), spv.zeros(12)
    saxpy[12](x, y, 1.0)
    shared = np.from_dlpack(y.reshape(3, 4).T[::-1])
    assert shared.tolist() == np.arange(12).reshape(3, 4).T[::-1].tolist()
    np.from_dlpack(x)[:] = 1
    for count in range(1, 20):  # Enough for launches to be held back, if they were not shared.
        saxpy[12](x, y, 1.0)
        assert shared[-1, 0] == count
    y[:] = x
    assert (shared == 1).all()
    with spv.record() as steps:
        saxpy[12](x, y, 2.0)
    for count in range(1, 6):
        steps.run()
        assert (shared == 1 + 2 * count).all()


def test_shared_memory_outlives_its_array(on_host):
    shared = np.from_dlpack(spv.to_device(np.full(100, 7, f32)))
    gc.collect()
    others = [spv.zeros(100) for _ in range(300)]
    assert others[-1].numpy().sum() == 0
    assert (shared == 7).all()


@pytest.mark.mesa
def test_launches_are_queued_again_once_the_other_library_lets_go(saxpy, monkeypatch):
    with weak.in_use("as it is") as device:
        x, y, other, waits = spv.zeros(4), spv.zeros(4), spv.zeros(4), []
        shared, wait = np.from_dlpack(y), device.queue.wait
        monkeypatch.setattr(device.queue, "wait", lambda *a: waits.append(a) or wait(*a))
        saxpy[4](x, other, 1.0)
        assert not waits
        saxpy[4](x, y, 1.0)
        assert len(waits) == 1
        del shared
        saxpy[4](x, y, 1.0)
        assert len(waits) == 1


def test_dlpack_copies_only_on_request(on_host):
    array = spv.zeros(3)
    np.from_dlpack(array, copy=True)[:] = 1
    assert not array.numpy().any()
    assert not np.from_dlpack(np.broadcast_to(array, (2, 3))).flags.writeable
    assert np.from_dlpack(array[3:]).shape == (0,)
    with pytest.raises(BufferError, match="cannot move it"):
        array.__dlpack__(dl_device=(2, 0))


def test_dlpack_refuses_memory_that_the_host_cannot_see():
    with weak.in_use("unmappable"):
        array = spv.to_device(np.arange(3))
        assert array.__dlpack_device__() == (7, 0)
        with pytest.raises(BufferError, match=r"copy it with \.numpy\(\)"):
            np.from_dlpack(array)
        with pytest.raises(BufferError):
            np.from_dlpack(array, device="cpu", copy=False)
        assert np.from_dlpack(array, device="cpu").tolist() == [0, 1, 2]


def test_sharing_raises_the_fault_of_a_launch(on_host, build):
    array = spv.zeros(4)
    build(shader("y[i] = 1;", "layout(binding = 0) buffer Y { float y[]; };"))[64](array)
    with pytest.raises(spv.OutOfBounds):
        np.from_dlpack(array)
    raise_faults(array.device)


def test_cuda_sees_views_in_place(cuda):
    _first, values = spv.zeros(24), np.arange(24, dtype=f32).reshape(2, 3, 4)
    array = spv.to_device(values)
    for view in (lambda a: a, lambda a: a[1], lambda a: a.T[::-2, 1:], lambda a: a[2:]):
        np.testing.assert_array_equal(as_tensor(view(array)), view(values), strict=True)
    assert array.__cuda_array_interface__["strides"] is None
    assert not as_tensor(np.broadcast_to(array, (2, 2, 3, 4))).flags.writeable
    assert len(cuda.imported) == 1


def test_the_two_sides_take_turns(cuda, saxpy):
    x, y = spv.to_device(np.ones(8, f32)), spv.zeros(8)
    tensor, expected = as_tensor(y), 0
    with spv.record() as steps:
        saxpy[8](x, y, 1.0)
    for add_one in [lambda: saxpy[8](x, y, 1.0), steps.run] * 6:
        cuda.later(lambda: np.multiply(tensor, 2, out=tensor))
        add_one()
        expected = 2 * expected + 1
        assert (tensor == expected).all()
    cuda.later(lambda: tensor.fill(3))
    assert (y.numpy() == 3).all()
    cuda.later(lambda: tensor.fill(4))
    y[:4] = 5
    assert tensor.tolist() == [5] * 4 + [4] * 4

    waits = cuda.waits
    saxpy[8](x, spv.zeros(8), 1.0)
    spv.synchronize()
    assert cuda.waits == waits


def test_memory_is_reused_only_after_cudas_work_on_it(cuda):
    array = spv.zeros(8)
    address = as_tensor(array).__array_interface__
    cuda.later(lambda: np.asarray(type("", (), {"__array_interface__": address})()).fill(9))
    memory = array._allocation.memory
    del array
    spv.zeros(1000).numpy()  # Other work must not make it forget what CUDA still has queued.
    again = spv.to_device(np.ones(8, f32))
    assert again._allocation.memory is memory
    assert (again.numpy() == 1).all()
    assert not cuda.queued


def test_cuda_lets_go_of_a_block_before_it_is_freed(cuda):
    tensor, pool = as_tensor(spv.zeros(8)), spv.current_device().logical.pool
    pool.trim()
    assert cuda.imported
    del tensor
    pool.trim()
    assert not cuda.imported
    assert not cuda.mapped


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T[::-1, 1::2], lambda a: a[:0]])
def test_to_device_copies_from_cuda_after_its_work(cuda, view):
    values = np.zeros((5, 6), np.int16)
    cuda.later(lambda: np.copyto(values, np.arange(30).reshape(5, 6)))
    array = spv.to_device(Tensor(view(values), stream=7))
    np.testing.assert_array_equal(array.numpy(), view(np.arange(30, dtype=np.int16).reshape(5, 6)))


def test_a_bad_cuda_array_is_an_error(cuda, saxpy):
    values = np.zeros(4, f32)
    for changes, problem in [
        ({"mask": values}, "mask"),
        ({"typestr": ">f4"}, "byte order"),
        ({"typestr": "|O"}, "holds numbers"),
        ({"data": (64, False)}, "CUDA_ERROR_INVALID_VALUE"),
    ]:
        with pytest.raises(spv.Error, match=problem):
            spv.to_device(Tensor(values, **changes))
    with pytest.raises(TypeError, match=r"from CUDA with spv\.to_device"):
        saxpy[4](Tensor(values), values, 1.0)
    cuda.uuid = bytes(16)
    hidden = VulkanDevice(spv.current_device().physical)
    with pytest.raises(AttributeError, match="CUDA_VISIBLE_DEVICES"):
        _ = spv.zeros(4, device=hidden).__cuda_array_interface__


@pytest.mark.mesa
def test_other_devices_have_no_cuda_interface(monkeypatch):
    for device in spv.devices():
        assert not hasattr(spv.zeros(4, device=device), "__cuda_array_interface__")
        with pytest.raises(spv.Error, match="not a card with NVIDIA's driver"):
            spv.to_device(Tensor(np.zeros(4)), device=device)
    monkeypatch.setitem(sys.modules, "cuda", None)
    monkeypatch.delitem(sys.modules, "cuda.bindings", raising=False)
    card = VulkanDevice(cuda_stand_in.Card(weak.real_device().physical, ()))
    with pytest.raises(AttributeError, match=r"pip install cuda-bindings"):
        _ = spv.zeros(4, device=card).__cuda_array_interface__


@pytest.mark.skipif(sys.platform != "linux", reason="cuda-bindings is an extra for Linux")
def test_the_stand_in_has_the_signatures_of_cuda_bindings():
    from cuda.bindings import driver as real

    stand_in = cuda_stand_in.Driver()
    for name in vars(cuda_stand_in.Driver):
        ours, theirs = getattr(stand_in, name), getattr(real, name, None)
        if name.startswith("cu"):
            parameters = [list(inspect.signature(each).parameters) for each in (ours, theirs)]
            assert parameters[0] == parameters[1]
            returned = theirs.__doc__.partition("Returns\n")[2].partition("See Also")[0]
            has_result = " : " in returned
            assert has_result == ("*OK, " in inspect.getsource(ours)), name
        elif name.startswith("CUDA_"):
            assert set(vars(ours())) <= set(dir(theirs))
        elif name.startswith("CU"):
            assert all(getattr(theirs, member.name) == member.value for member in ours)
    handle = real.CUDA_EXTERNAL_MEMORY_HANDLE_DESC()
    handle.handle.fd = 5
    assert handle.handle.fd == 5
    assert real.CUuuid().bytes == bytes(16)
