"""Capturing CUDA graphs on the stand-in driver, in a process of its own. test_cuda.py runs this."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import anydevice as ad
import framework
import pytest
from framework import Array, TorchTensor, call, capture, cuda, made_by, new_stream, read, replay
from numpy.testing import assert_allclose
from support import refused


def held():
    gc.collect()
    for _ in range(2):
        ad.empty_cache("cuda")
    return cuda.standin_held(0)


@pytest.fixture
def side(capfd):
    framework.current_stream = new_stream()
    yield framework.current_stream
    held()
    assert "stand-in driver" not in capfd.readouterr().err


def on_gpu(values):
    return ad.asarray(values, "float32", "cuda")


@pytest.mark.parametrize("kind", [Array, TorchTensor])
def test_a_replay_computes_again_from_memory_that_the_graph_keeps(kind, side):
    def layer(x, weight, table):
        h = ad.linear(ad.exp(x), weight)
        # The sort needs scratch, the indices are on the host, and `table` is no framework's array.
        return (
            h
            + ad.sort(ad.take(table * 2, [2, 0] * 2100) * h[0])[-2:]
            + ad.zeros(2, device=h.device)
        )

    x, values = kind([0, 0]), ([[1, 2], [3, 4]], [5, 6, 7])
    before = held()
    # Neither of these has been computed when the capture starts.
    weight, table = (on_gpu(part) + 0 for part in values)
    with capture(side) as graph:
        result = layer(x, weight, table)
    del weight, table
    for given in ([1, 0], [-1, 2]):
        held()
        x.write(given)
        replay(graph)
        expected = layer(*(ad.asarray(part, "float32") for part in (given, *values)))
        assert_allclose(result.tolist(), expected, rtol=1e-6)
    del result
    assert held() > before
    call("cuGraphDestroy", graph)
    assert held() == before


def test_nothing_runs_during_the_capture_and_a_cache_is_written_by_each_replay(side):
    x, cache = TorchTensor([1, 2]), on_gpu([0, 0, 0])
    with capture(side) as graph:
        part = cache[1:]
        part += x
    assert cache.tolist() == [0, 0, 0]
    replay(graph), replay(graph)
    assert cache.tolist() == [0, 2, 4]
    # The thread no longer follows the capture.
    assert (on_gpu([1]) + 1).tolist() == [2]


def test_a_graph_reuses_the_memory_of_results_that_have_been_dropped(side):
    x = TorchTensor([0] * 1000)
    before = held()
    with capture(side) as graph:
        first = total = ad.add(x, 1)
        for _ in range(50):
            total = total + 1
    replay(graph)
    assert (held() - before, first.tolist()[0], total.tolist()[0]) == (12_000, 1, 51)


def test_an_array_that_was_borrowed_earlier_lives_as_long_as_the_graph(side):
    framework.current_stream = new_stream()
    weight = Array([10, 20])
    lent = ad.from_dlpack(weight)
    framework.current_stream = side
    x = TorchTensor([1, 2])
    with capture(side) as graph:
        result = ad.add(x, lent)
    del lent
    held(), replay(graph)
    assert (result.tolist(), weight.deleted) == ([11, 22], 0)
    call("cuGraphDestroy", graph)
    held()
    assert weight.deleted == 1


def test_streams_of_one_capture_are_ordered_by_events(side):
    x, branch, event = TorchTensor([1, 2]), new_stream(), made_by("cuEventCreate", 2)
    with capture(side) as graph:
        doubled = ad.add(x, x)
        call("cuEventRecord", event, side)
        call("cuStreamWaitEvent", branch, event, 0)
        framework.current_stream = branch
        total = ad.add(x, doubled)
    framework.current_stream = side
    replay(graph)
    assert total.tolist() == [3, 6]


def test_what_must_wait_is_refused_and_leaves_nothing_in_the_graph(side):
    x, ours, indices = TorchTensor([1, 2]), on_gpu([3, 4]), ad.asarray([0], device="cuda")
    unsigned, halves = indices.astype("uint64"), ours.astype("float16")
    attempts = [
        lambda: ad.take(x, indices),
        lambda: ad.take(x, unsigned),
        lambda: halves.__setitem__(indices, ours[:1]),
        lambda: ad.take(ours, indices, out=ad.from_dlpack(x)[:1]),
        lambda: ours[::-1].tolist(),
        lambda: ours[indices],
        lambda: on_gpu([1]),
        lambda: ad.synchronize("cuda"),
        lambda: ad.empty_cache("cuda"),
    ]
    with capture(side) as graph:
        for number, attempt in enumerate(attempts):
            with refused(ValueError, "this waits for cuda:0, so it cannot be captured"):
                attempt()
            if number == 0:
                negated = ad.negative(x)
        with ThreadPoolExecutor(1) as pool, refused(ValueError, "this call is no part of"):
            pool.submit(ad.add, ours, negated).result()
    assert cuda.standin_graph_size(graph) == 1


def test_another_threads_op_is_never_recorded(side):
    x = TorchTensor([1, 2])
    earlier = ad.negative(x)
    with capture(side) as graph, ThreadPoolExecutor(1) as pool:
        for tensor in (earlier, ad.negative(x)):
            with refused(ValueError, "this call is no part of"):
                pool.submit(ad.exp, tensor).result()
    assert cuda.standin_graph_size(graph) == 1


def test_from_dlpack_joins_the_capture(side):
    x = TorchTensor([1, 2])
    with capture(side) as graph:
        result = -ad.from_dlpack(x)
    x.write([3, 4])
    replay(graph)
    assert result.tolist() == [-3, -4]


@pytest.mark.parametrize("op", ["assign", "assign by two", "quantized take"])
def test_indices_on_the_gpu_are_refused_in_the_first_op_too(op, side):
    x, ours, indices = TorchTensor([1]), on_gpu([[3], [4]]), ad.asarray([0], device="cuda")
    weight, row = ad.quantize(ad.zeros((1, 32)), "q8_0").to("cuda"), TorchTensor([0] * 32)
    attempt = {
        "assign": lambda: ours.__setitem__(indices, x),
        "assign by two": lambda: ours.__setitem__((indices, indices), x),
        "quantized take": lambda: ad.take(weight, indices.reshape(()), out=row),
    }[op]
    with capture(side) as graph, refused(ValueError, "so it cannot be captured"):
        attempt()
    assert cuda.standin_graph_size(graph) == 0


@pytest.mark.parametrize("op", ["layer_norm", "linear"])
def test_the_copy_of_a_strided_bias_is_recorded_too(op, side):
    x, bias = TorchTensor([0, 0]), on_gpu([0, 0, 0, 0])
    weight = on_gpu([1, 1] if op == "layer_norm" else [[1, 1], [1, 1]])
    with capture(side) as graph:
        result = getattr(ad, op)(x, weight, bias[::2])
    bias[::2] = on_gpu([5, 6])
    ad.synchronize("cuda")
    replay(graph)
    assert result.tolist() == [5, 6]


def test_a_thread_forgets_the_stream_of_a_graph_that_is_gone(side):
    framework.current_stream = brief = new_stream()
    x = TorchTensor([1, 2])
    with capture(brief) as graph:
        ad.negative(x, out=x)
    call("cuGraphDestroy", graph)
    call("cuStreamDestroy_v2", brief)
    framework.current_stream = side
    assert (on_gpu([1]) + 1).tolist() == [2]


def test_a_full_budget_does_not_spoil_the_capture(side):
    x = TorchTensor([1, 2])
    ad.DeviceConfig(max_memory={0: 0}).apply()
    with capture(side) as graph:
        with refused(MemoryError, "max_memory"):
            ad.negative(x)
        ad.negative(x, out=x)
    replay(graph)
    assert read(x.address, 2, side) == [-1, -2]


def test_other_threads_do_not_spoil_a_capture_and_frees_wait_for_its_end(side):
    x = Array([0])
    before = held()
    exported = on_gpu([1])
    exported.__dlpack__(stream=new_stream().value)
    dropped = [ad.exp(x), ad.from_dlpack(x), exported]
    del exported
    with capture(side) as graph, ThreadPoolExecutor(1) as pool:
        ad.exp(x)
        dropped.clear()
        assert pool.submit(lambda: ad.tanh(on_gpu([0, 99])).tolist()).result() == [0, 1]
    call("cuGraphDestroy", graph)
    assert (held(), x.deleted) == (before, 3)


def test_the_callers_capture_mode_is_restored():
    (on_gpu([1]) + 1).tolist()
    mode = ctypes.c_int(0)
    call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
    assert mode.value == 0
