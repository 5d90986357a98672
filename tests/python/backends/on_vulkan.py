"""Tests that need `vulkan:0`, in their own process. test_vulkan.py runs them."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import anydevice as ad
import numpy as np
import pytest
import safetensors.numpy
from anydevice._native import _gpu_counters
from numpy.testing import assert_allclose, assert_array_equal
from support import refused


def on_gpu(values, dtype="float32"):
    return ad.asarray(values, dtype, "vulkan")


def host(tensor):
    return tensor.to("cpu").numpy()


def counted(job):
    """The dispatches, submissions and waits that a job makes."""
    ad.synchronize("vulkan")
    before = _gpu_counters("vulkan")
    job()
    return tuple(np.subtract(_gpu_counters("vulkan"), before))


def test_ops_are_batched_and_nothing_waits_until_a_result_is_read():
    total, table = on_gpu([0, 0]), on_gpu([[1, 2], [3, 4]])
    assert counted(lambda: [ad.add(total, 1, out=total) for _ in range(300)]) == (300, 2, 0)
    assert counted(total.tolist) == (0, 1, 1)
    assert counted(lambda: ad.take(table, np.array(-1), out=total))[2] == 0
    assert total.tolist() == [3, 4]


def test_a_replay_is_one_submission_and_one_wait():
    table, index = on_gpu([[1, 2], [3, 4]]), ad.asarray(1)

    @ad.record
    def step(index):
        x = ad.take(table, index)
        for _ in range(100):
            x = x[::-1].copy()
        return x.to("cpu")

    for _ in range(3):
        step(index)
    assert counted(lambda: step(index)) == (101, 1, 1)
    assert step(index - 1).tolist() == [1, 2]


def test_a_buffer_that_is_freed_and_filled_again_is_still_right_for_queued_work():
    results = [on_gpu([number] * 100) * 2 for number in range(50)]
    assert [result[-1].tolist() for result in results] == list(range(0, 100, 2))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_views_that_start_and_end_inside_a_word_are_read_and_written_alone(dtype):
    x = on_gpu(range(11), dtype)
    assert x[3:6].tolist() == [3, 4, 5]
    ad.take(x[7:], np.array([3, 0, 1]), out=x[1:6:2])
    assert x.tolist() == [0, 10, 2, 7, 4, 8, 6, 7, 8, 9, 10]


def test_a_tensor_leaves_by_a_copy_and_never_as_an_address():
    x = on_gpu([[1, 2], [3, 4]]).permute(1, 0)
    assert (x.device, x.__dlpack_device__()) == ("vulkan:0", (7, 0))
    assert_array_equal(np.from_dlpack(x, device="cpu"), [[1, 3], [2, 4]])
    again = pickle.loads(pickle.dumps(x))
    assert (again.device, again.tolist()) == ("vulkan:0", [[1, 3], [2, 4]])
    with refused(BufferError, "memory on vulkan:0 has no addresses"):
        x.__dlpack__()
    with refused(BufferError, "needs a copy"):
        x.__dlpack__(dl_device=(1, 0), copy=False)


def test_each_mistake_has_its_own_error_and_the_device_goes_on():
    x, out = on_gpu([1, 2, 3]), on_gpu([7, 7])
    with refused(RuntimeError, "vulkan:1 is not available: the machine has only vulkan:0"):
        x.to("vulkan:1")
    with refused(RuntimeError, "mps:0 is not available: not Apple silicon"):
        x.to("mps")
    with refused(ValueError, "add: cannot mix tensors on vulkan:0 and cpu"):
        x + np.ones(3, np.float32)
    for dtype, bad in [("int32", -4), ("int64", 2**32 + 1), ("int64", -(2**63))]:
        with refused(IndexError, f"index {bad} is out of range for axis 0, whose size is 3"):
            ad.take(x, on_gpu([9, bad, 0], dtype)[1::-1], out=out)
    with refused(MemoryError, "the device's largest buffer is 2.0 GiB"):
        ad.zeros(2**40, device="vulkan")
    with refused(ValueError, "a head can have at most 16384 features"):
        ad.attention(*[ad.zeros((1, 1, 1, 20_000), device="vulkan")] * 3)
    assert (out + x[:2]).tolist() == [8, 9]


def test_a_config_places_weights_within_the_budget_of_the_gpu_that_it_selects(tmp_path):
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file({name: np.full(1000, 2.0) for name in "ab"}, path)
    for key in ("vulkan:0", 0):
        config = ad.DeviceConfig(device="vulkan", device_map={"b": "cpu"}, max_memory={key: 10_000})
        config.apply()
        weights = ad.load_safetensors(path, config)
        assert {name: t.device for name, t in weights.items()} == {"a": "vulkan:0", "b": "cpu"}
        assert float(ad.sum(weights["a"])) == 2000
        with refused(MemoryError, "out of memory on vulkan:0: max_memory is 9.8 KiB"):
            ad.load_safetensors(path, config)
        del weights


def resident_mebibytes():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) >> 8


def test_freed_buffers_are_reused_and_empty_cache_gives_them_back():
    def burst():
        ad.zeros(300 << 20, "uint8", "vulkan")
        ad.synchronize("vulkan")
        return resident_mebibytes()

    once, twice = burst(), burst()
    ad.empty_cache("vulkan")
    assert twice - once < 50
    assert twice - resident_mebibytes() > 250


def test_threads_share_the_device():
    def work(number):
        x = on_gpu([number] * 20_000)
        return all(float(ad.max(x + turn)) == number + turn for turn in range(40))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


def test_a_tensor_larger_than_one_binding_works():
    # GPT-2's embedding has 147 MiB, and lavapipe binds 128.
    values = np.random.default_rng(0).random((50257, 768), np.float32)
    table, rows = on_gpu(values), np.array([50256, 0, 45000])
    assert_array_equal(host(ad.take(table, rows)), values[rows])
    assert_array_equal(host(table[::-5000, ::-1] * 2), values[::-5000, ::-1] * 2)
    assert_allclose(host(ad.linear(table[-1], table)), values @ values[-1], rtol=1e-5)
    assert_allclose(host(ad.sum(table[:, :5], axis=0)), values[:, :5].sum(0, float), rtol=1e-5)
    assert int(ad.argmax(table)) == values.argmax()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["sin", "cos", "log"])
def test_functions_are_accurate_at_every_size_of_argument(name, dtype):
    info, random = np.finfo(dtype), np.random.default_rng(0)
    x = 2.0 ** random.uniform(info.minexp - 10, info.maxexp - 1, 5000)
    x = np.concatenate([x, np.arange(1, 3000) * (np.pi / 2), 1 + x[x < 1]]).astype(dtype)
    expected = getattr(np, name)(x.astype(float))
    found = host(getattr(ad, name)(on_gpu(x, dtype)))
    assert_allclose(found, expected, rtol=4 * info.eps, atol=info.smallest_normal)
