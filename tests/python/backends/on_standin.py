"""Tests that need the stand-in driver, with two cards and one that is full, in their own process.
test_cuda.py runs them."""

import ctypes
import gc
import os
import pickle
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import anydevice as ad
import framework
import numpy as np
import pytest
import safetensors.numpy
from framework import Array, Plain, TorchTensor, cuda, new_stream, read
from numpy.testing import assert_array_equal
from producer import Producer, contents
from support import refused


@pytest.fixture(autouse=True)
def _everything_is_released(capfd):
    yield
    # Otherwise a later test could be the one that frees this one's tensors.
    gc.collect()
    framework.current_stream = framework.handle()
    ad.synchronize("cuda")
    assert cuda.standin_live_events() == 0
    assert "stand-in driver" not in capfd.readouterr().err


def on_gpu(values, device="cuda"):
    return ad.asarray(values, "float32", device)


def export(tensor, stream):
    capsule = tensor.__dlpack__(max_version=(1, 0), stream=stream.value)
    return capsule, contents(capsule).tensor.data


def test_each_kernel_is_loaded_alone_and_once_on_first_use():
    x = on_gpu([1], "cuda:1")
    modules, kernels = cuda.standin_modules_loaded(), cuda.standin_kernels_loaded()
    ad.exp(x), ad.tanh(x), ad.exp(x.astype("float32"))
    assert (cuda.standin_modules_loaded(), cuda.standin_kernels_loaded()) == (
        modules + 1,
        kernels + 1,
    )


def test_other_threads_run_their_ops_while_a_kernel_is_compiled():
    x, wide = on_gpu([1]), ad.asarray([1.0], "float64", "cuda")
    x + x
    cuda.standin_stall_loads(1)
    with ThreadPoolExecutor(1) as pool:
        first_use = pool.submit(ad.exp, wide)
        while not (cuda.standin_is_stalled() or first_use.done()):
            time.sleep(0.001)
        found = (x + x).tolist(), cuda.standin_is_stalled()
        cuda.standin_stall_loads(0)
    assert (found, first_use.result().tolist()) == (([2], 1), pytest.approx([np.e]))


def driver_calls(op):
    """Those of the op and of dropping its result, once it has run before."""
    gc.collect()
    ad.synchronize("cuda")
    op()
    before = cuda.standin_calls()
    op()
    return cuda.standin_calls() - before


@pytest.mark.parametrize("op", [ad.add, ad.rms_norm, ad.matmul, lambda x, _: ad.sum(x)])
def test_a_small_op_makes_few_driver_calls(op):
    x, elsewhere = on_gpu([1, 2]), on_gpu([1, 2], "cuda:1")
    assert driver_calls(lambda: op(x, x)) == 2
    # This context is not the current one.
    assert driver_calls(lambda: op(elsewhere, elsewhere)) == 4
    theirs = TorchTensor([1, 2])
    assert driver_calls(lambda: op(theirs, theirs)) == 2
    framework.current_stream = new_stream()
    assert driver_calls(lambda: op(theirs, theirs)) == 6
    on_side_stream = ad.exp(theirs)
    assert driver_calls(lambda: op(on_side_stream, on_side_stream)) == 6


def test_an_array_that_we_refuse_is_not_asked_for_again_as_a_copy():
    theirs = Producer(64, [2], device_type=2, code=5, bits=64)
    with refused(TypeError, "dtype complex64 is not supported"):
        ad.asarray(theirs, device="cpu")
    assert [request.get("dl_device") for request in theirs.requests] == [None]


@pytest.mark.parametrize(("peer", "direct"), [("cuda:1", 1), ("cuda:2", 0)])
def test_a_copy_to_another_gpu_needs_none_of_our_host_memory(peer, direct):
    framework.current_stream = new_stream()
    x = ad.negative(Array([1, 2, 3]))[::-1]
    before = cuda.standin_direct_copies()
    ad.DeviceConfig(max_memory={"cpu": 0}).apply()
    moved = x.to(peer)
    ad.DeviceConfig().apply()
    assert (moved.tolist(), cuda.standin_direct_copies() - before) == ([-3, -2, -1], direct)


@pytest.mark.parametrize("mmap", [False, True])
def test_weights_are_read_into_pinned_memory_piece_by_piece(tmp_path, mmap):
    saved = {"long": np.arange(5_000_001, dtype="i4"), "none": np.ones((0, 3)), "z": np.ones(3)}
    safetensors.numpy.save_file(saved, path := tmp_path / "model.safetensors")
    before = cuda.standin_uploaded_from_pinned()
    weights = ad.load_safetensors(path, ad.DeviceConfig(device="cuda:0"), mmap=mmap)
    assert (cuda.standin_uploaded_from_pinned() - before, cuda.standin_pinned()) == (20_000_004, 0)
    for name, array in saved.items():
        assert_array_equal(weights[name].to("cpu"), array)


def test_weights_load_though_no_memory_can_be_pinned(tmp_path):
    safetensors.numpy.save_file({"w": np.ones(3)}, path := tmp_path / "model.safetensors")
    assert ad.load_safetensors(path, ad.DeviceConfig(device="cuda:2"))["w"].tolist() == [1, 1, 1]


def test_a_loaders_device_without_an_index_is_the_ranks_card(tmp_path, monkeypatch):
    safetensors.numpy.save_file({"w": np.ones(3)}, path := tmp_path / "model.safetensors")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert ad.load_safetensors(path, device="cuda")["w"].device == "cuda:1"
    assert ad.load_safetensors(path, device="cuda:0")["w"].device == "cuda:0"


def test_tensors_move_between_all_devices_and_the_callers_context_stays():
    before = framework.made_by("cuCtxGetCurrent").value
    x = np.arange(6, dtype=np.float32).reshape(2, 3).T
    second = (ad.asarray(x, device="cuda") + 1)[::-1].to("cuda:1") * 2
    assert (second.device, second.__dlpack_device__()) == (ad.Device("cuda:1"), (2, 1))
    assert_array_equal(pickle.loads(pickle.dumps(second)).to("cpu"), (x[::-1] + 1) * 2)
    assert_array_equal(np.from_dlpack(second, device="cpu"), (x[::-1] + 1) * 2)
    assert framework.made_by("cuCtxGetCurrent").value == before


def test_an_op_runs_on_the_frameworks_stream_without_waiting():
    side = framework.current_stream = new_stream()
    x, out = Array([1, 2]), Array([0, 0])
    waits, on_default = cuda.standin_host_waits(), cuda.standin_queued(None)
    ad.add(ad.negative(x), x, out=out)
    ad.multiply(x, 3, out=out)
    assert (cuda.standin_host_waits(), cuda.standin_queued(None)) == (waits, on_default)
    assert x.requests == []
    assert read(out.address, 2, side) == [3, 6]


@pytest.mark.parametrize("kind", [Array, Plain])
def test_input_from_a_side_stream_is_waited_for(kind):
    ours = on_gpu([10, 20])
    framework.current_stream = new_stream()
    x = kind([1, 2])
    assert ad.add(ours + 1, x).tolist() == [12, 23]
    assert (ours + ad.from_dlpack(x)).tolist() == [11, 22]


def test_a_framework_sees_our_write_and_cannot_overwrite_what_we_have_yet_to_read():
    side = framework.current_stream = new_stream()
    x = Array([1, 2])
    lent, ours = ad.from_dlpack(x), on_gpu([10, 20])
    total = ours + lent
    x.write([0, 0])
    ad.negative(ours, out=lent)
    assert read(x.address, 2, side) == [-10, -20]
    assert total.tolist() == [11, 22]


def test_a_framework_without_a_table_can_read_its_out_on_any_stream():
    side = framework.current_stream = new_stream()
    out = Plain([0, 0])
    ad.negative(on_gpu([1, 2]), out=out)
    assert read(out.address, 2, side) == [-1, -2]


def test_writes_and_frees_wait_for_readers_on_other_streams():
    for free in (False, True):
        ours = on_gpu([10, 20])
        framework.current_stream = new_stream()
        total = ad.add(ours, Array([1, 2]))
        if free:
            del ours
        else:
            ad.negative(ours, out=ours)
        framework.call("cuStreamSynchronize", None)
        assert total.tolist() == [11, 22]


@pytest.mark.parametrize("release", [lambda t: ad.synchronize("cuda"), lambda t: (t.tolist(), -t)])
def test_a_borrowed_buffer_lives_until_its_work_is_done(release):
    x = Array([1, 2])
    result = ad.exp(ad.exp(x))
    assert x.deleted == 0
    release(result)
    assert x.deleted == 1


def test_a_consumers_stream_is_ordered_after_ours_and_may_then_be_destroyed():
    stream = new_stream()
    capsule, address = export(on_gpu([1, 2]) * 5, stream)
    assert read(address, 2, stream) == [5, 10]
    values = (ctypes.c_float * 2)()
    framework.call(
        "cuMemcpyDtoHAsync_v2", values, framework.handle(address), ctypes.c_size_t(8), stream
    )
    framework.call("cuStreamDestroy_v2", stream)
    del capsule
    framework.call("cuStreamSynchronize", None)
    assert list(values) == [5, 10]


def test_a_failed_query_is_an_error_and_releases_nothing():
    x = Array([1, 2])
    result = ad.exp(x)
    cuda.standin_fail_next(b"cuEventQuery")
    with refused(RuntimeError, "could not tell whether earlier work has finished"):
        ad.exp(result)
    assert x.deleted == 0
    ad.synchronize("cuda")
    assert x.deleted == 1


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_torchs_inputs_are_released_at_once(on_side_stream):
    if on_side_stream:
        framework.current_stream = new_stream()
    # An earlier test may have left a tensor whose release waits for the device.
    gc.collect()
    total = on_gpu([0])
    waits = cuda.standin_host_waits()
    for lend in [lambda x: x, ad.from_dlpack] * 50:
        x = TorchTensor([1])
        storage = weakref.ref(x.storage)
        total += lend(x)
        # As torch's allocator may, give the memory to later work on the same stream.
        del x.storage
        x.write([100])
        assert storage() is None
    assert (cuda.standin_host_waits(), cuda.standin_live_events()) == (waits, 0)
    assert total.tolist() == [100]


def test_a_failure_to_get_scratch_memory_keeps_its_kind():
    x, indices, out = on_gpu([1]), ad.asarray([0], device="cuda"), on_gpu([0])
    ad.empty_cache("cuda")
    cuda.standin_fail_next(b"cuMemAllocFromPoolAsync")
    with refused(RuntimeError, "take: int64 (1,): CUDA could not allocate memory"):
        ad.take(x, indices, out=out)
    ad.DeviceConfig(max_memory={0: 0}).apply()
    with refused(MemoryError, "take: int64 (1,): out of memory on cuda:0"):
        ad.take(x, indices, out=out)


def test_take_needs_no_memory_for_each_index():
    table, indices = on_gpu([5, 6]), ad.zeros(10_000, "int32", "cuda")
    ad.DeviceConfig(max_memory={0: 81_000}).apply()
    assert ad.take(table, indices)[-1].tolist() == 5
    with refused(IndexError, "index -7 is out of range"):
        ad.take(table, ad.asarray([[0, -7], [9, 1]], "int32", "cuda")[:, ::-1])


def test_take_checks_indices_that_are_on_the_host_there_and_does_not_wait():
    table, out = on_gpu([5, 6, 7]), on_gpu([0, 0])
    gc.collect()
    waits, indices = cuda.standin_host_waits(), np.int32([-1, 9, 0])
    ad.take(table, indices[::2], out=out)
    with refused(IndexError, "take: index 9 is out of range for axis 0, whose size is 3"):
        ad.take(table, indices[:2], out=out)
    indices[:] = 1
    assert cuda.standin_host_waits() == waits
    assert out.tolist() == [7, 5]
    with refused(ValueError, "cannot mix tensors on cpu and cuda:0"):
        ad.take(np.ones(3), ad.asarray([0], device="cuda"))


def test_indices_from_the_host_need_no_copy_that_could_wait_for_the_stream():
    table, indices = on_gpu(range(5000)), np.arange(5000)[::-1]
    before = cuda.standin_uploaded_from_pageable()
    assert ad.take(table, indices).tolist() == indices.tolist()
    assert cuda.standin_uploaded_from_pageable() == before


def test_empty_cache_empties_the_pool_and_keeps_the_budget():
    ad.DeviceConfig(max_memory={1: 8000}).apply()
    ad.zeros(1000, device="cuda:1")
    trims = cuda.standin_trims()
    ad.empty_cache("cuda:1")
    assert (cuda.standin_held(1), cuda.standin_trims()) == (0, trims + 1)
    with refused(MemoryError, "max_memory"):
        ad.zeros(3000, device="cuda:1")


def test_a_bfloat16_view_that_starts_at_element_one_is_not_misread():
    x = ad.asarray(range(65), "bfloat16", "cuda")[1:]
    assert (x + x).tolist() == list(range(2, 130, 2))
    assert (ad.max(x).tolist(), ad.softmax(x * 100).tolist()[-1]) == (64, 1)


def test_an_empty_tensor_launches_nothing():
    assert ad.exp(ad.zeros((2, 1, 1, 0), device="cuda")).shape == (2, 1, 1, 0)


@pytest.mark.slow
def test_more_than_two_to_the_32_elements_are_all_reached():
    row = (np.arange(2**16) % 251).astype(np.uint8)
    lent = ad.asarray(row, device="cuda")
    capsule, address = export(lent, framework.handle(1))
    rows = framework.Producer(address, [2**16 + 1, 2**16], [0, 1], device_type=2, code=1, bits=8)
    assert_array_equal(ad.from_dlpack(rows).contiguous()[-1].to("cpu"), row)
    del capsule


def test_each_mistake_has_its_own_error_and_the_process_goes_on():
    x, out = on_gpu([1, 2, 3]), on_gpu([7, 7])
    with refused(
        RuntimeError, "cuda:3 is not available: the machine has 3 devices (cuda:0 to cuda:2)"
    ):
        x.to("cuda:3")
    with refused(ValueError, "add: cannot mix tensors on cuda:0 and cpu"):
        x + np.ones(3, np.float32)
    with refused(ValueError, "out is on cuda:1, but the inputs are on cuda:0"):
        ad.exp(x, out=x.to("cuda:1"))
    with refused(IndexError, "take: index -4 is out of range for axis 0, whose size is 3"):
        ad.take(x, ad.asarray([-4, 3], device="cuda"), out=out)
    with refused(BufferError, 'call to("cpu") first'):
        x.numpy()
    with refused(BufferError, "0 is not a stream"):
        x.__dlpack__(stream=0)
    with refused(MemoryError, "out of memory on cuda:2: cannot allocate 4.0 MiB"):
        ad.zeros(2**20, device="cuda:2")
    assert (out + x[:2]).tolist() == [8, 9]


def test_memory_that_is_waiting_to_be_freed_is_reclaimed_before_giving_up():
    for _ in range(3):
        assert ad.zeros(200_000, device="cuda:2").shape == (200_000,)
    ad.empty_cache("cuda:2")
    assert cuda.standin_held(2) == 0


def test_a_config_places_weights_on_cards_within_their_budgets(tmp_path):
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file({name: np.full(1000, 2.0) for name in "abc"}, path)
    config = ad.DeviceConfig(device_map={"a": 1, "b": "cpu"}, max_memory={1: 10_000})
    config.apply()
    weights = ad.load_safetensors(path, config)
    assert {name: str(t.device) for name, t in weights.items()} == {
        "a": "cuda:1",
        "b": "cpu",
        "c": "cuda:0",
    }
    assert (float(ad.sum(weights["a"])), cuda.standin_threshold()) == (2000, 10_000)
    with refused(MemoryError, "out of memory on cuda:1: max_memory is 9.8 KiB"):
        ad.load_safetensors(path, config)


def test_a_forked_child_is_told_why_it_cannot_use_cuda():
    x = on_gpu([1])
    if (child := os.fork()) == 0:
        status = 1
        try:
            with refused(RuntimeError, "started before this process was forked"):
                x + x
            del x
            status = int(ad.add(1, -1))
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
