"""Recorded functions on the stand-in driver with two cards, in a process of its own.

test_cuda.py runs this.
"""

import gc
import os
from concurrent.futures import ThreadPoolExecutor

import anydevice as ad
import framework
import pytest
from framework import Plain, TorchTensor, call, capture, cuda, new_stream
from support import refused


@pytest.fixture(autouse=True)
def _everything_is_released(capfd):
    yield
    gc.collect()
    framework.current_stream = framework.handle()
    assert cuda.standin_live_executables() == 0
    assert "stand-in driver" not in capfd.readouterr().err


def on_gpu(values, device="cuda"):
    return ad.asarray(values, "float32", device)


def switch_streams():
    call("cuCtxSynchronize")
    framework.current_stream = new_stream()


def ready(function, *arguments):
    recorded = ad.record(function)
    for _ in range(3):
        recorded(*arguments)
    return recorded


def test_a_replay_is_one_graph_and_one_wait_however_long_it_is():
    table = on_gpu([[1, 2], [3, 4]])

    def counts(layers):
        def step(index):
            x = ad.take(table, index)
            for _ in range(layers):
                x = ad.cumulative_sum(x[::-1] - ad.take(table, index))
            return x.to("cpu")

        index = ad.asarray(1)
        expected, recorded = step(ad.asarray(0)).tolist(), ready(step, index)
        before = cuda.standin_calls(), cuda.standin_host_waits()
        assert recorded(ad.asarray(0)).tolist() == expected
        return cuda.standin_calls() - before[0], cuda.standin_host_waits() - before[1]

    assert counts(1) == counts(20) == (counts(1)[0], 1)


def test_a_function_spans_two_cards_and_the_host():
    first, second = on_gpu([1, 2], "cuda:0"), on_gpu([10, 20], "cuda:1")

    def step(x):
        return ((x.to("cuda:0") + first).to("cuda:1") * second).to("cpu") - x

    recorded = ready(step, on_gpu([0, 0], "cpu"))
    assert recorded(on_gpu([1, 1], "cpu")).tolist() == [19, 59]
    assert cuda.standin_live_executables() == 2


def test_a_replay_follows_the_stream_of_a_frameworks_argument():
    held, x = on_gpu([0, 0]), TorchTensor([1, 2])
    recorded = ready(lambda x: ad.add(x, held, out=x) * 2, x)
    switch_streams()
    held += 5
    x.write([3, 4])
    assert recorded(x).tolist() == [16, 18]
    assert ad.from_dlpack(x).tolist() == [8, 9]


@pytest.mark.parametrize("calls", [0, 3])
def test_a_call_inside_a_frameworks_capture_is_refused_by_name_and_spoils_nothing(calls):
    x, recorded = TorchTensor([1, 2]), ad.record(lambda x: x + 1)
    for _ in range(calls):
        recorded(x)
    switch_streams()
    with capture(framework.current_stream) as graph, refused(ValueError, "anydevice.record cannot"):
        recorded(x)
    assert cuda.standin_graph_size(graph) == 0
    call("cuGraphDestroy", graph)
    assert recorded(x).tolist() == [2, 3]


@pytest.mark.parametrize(
    "function",
    [b"cuStreamCreate", b"cuLaunchKernel", b"cuGraphInstantiateWithFlags", b"cuGraphLaunch"],
)
def test_a_failure_of_the_driver_is_an_error_and_the_next_call_works(function):
    recorded, x = ad.record(lambda x: ad.exp(x.to("cuda")).to("cpu")), on_gpu([0], "cpu")
    recorded(x), recorded(x)
    cuda.standin_fail_next(function)
    with pytest.raises(ad.Error, match="the stand-in driver refused"):
        recorded(x)
    assert recorded(x).tolist() == [1]


def test_a_forked_child_is_told_why_it_cannot_replay():
    x = on_gpu([0], "cpu")
    recorded = ready(lambda x: ad.exp(x.to("cuda")), x)
    if (child := os.fork()) == 0:
        status = 1
        try:
            with refused(RuntimeError, "started before this process was forked"):
                recorded(x)
            del recorded
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_a_copy_from_another_card_waits_for_the_work_that_shared_its_block():
    switch_streams()
    x, other = TorchTensor([1, 2]), on_gpu([100, 200], "cuda:1")
    recorded = ready(lambda x: ad.cumulative_sum(ad.cumulative_sum(x)) + other.to("cuda:0"), x)
    assert recorded(x).tolist() == [101, 204]


@pytest.mark.parametrize("kind", [TorchTensor, Plain])
def test_a_frameworks_array_is_held_only_through_a_tensor_made_outside(kind):
    weight = kind([1, 2])
    for use in ad.exp, ad.asarray, lambda weight: ad.exp(on_gpu([0, 0]), out=weight):
        with refused(ValueError, "or wrap it with asarray outside the function"):
            ad.record(lambda use=use: use(weight))()
    wrapped = ad.asarray(weight)
    assert ready(lambda: wrapped * 2)().tolist() == [2, 4]


def test_a_write_to_an_argument_whose_stream_is_unknown_is_waited_for():
    x, recorded = Plain([1, 2]), ad.record(lambda x: ad.add(x, 1, out=x))
    for _ in range(4):
        recorded(x)
        assert cuda.standin_queued(None) == 0


def test_waits_for_the_device_on_other_threads_spoil_no_graph_that_is_being_made():
    def step(x):
        for _ in range(50):
            x = ad.cumulative_sum(x)
        return x

    def work(_):
        for _ in range(10):
            assert ready(step, on_gpu([1, 0]))(on_gpu([1, 0])).tolist() == [1, 50]
            ad.synchronize("cuda"), ad.empty_cache("cuda")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
