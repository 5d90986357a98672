"""Many threads, forks, exits, long runs and too little memory. What could crash or hang has a
process of its own."""

import ctypes
import ctypes.util
import multiprocessing
import platform
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import anydevice as ad
import numpy as np
import pytest
from support import MEMORY, python, run

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
X = np.random.default_rng(0).standard_normal((700, 900), np.float32)


def every_family(x):
    heads, rows = ad.asarray(x).reshape(1, 3, 700, 300), np.arange(700)[::-1]
    found = [ad.gelu(x), ad.add(x, x), ad.asarray(x, "float16"), ad.take(x, rows), *ad.top_k(x, 9)]
    found += [ad.sum(x), ad.sum(x, axis=0), ad.argmax(x), ad.softmax(x), ad.layer_norm(x)]
    found += [ad.linear(x[:count], x, activation="gelu") for count in (1, 16, 700)]
    found += [ad.attention(heads, heads, heads)]
    return b"".join(tensor.numpy().tobytes() for tensor in found)


def results_by_thread_count():
    results = set()
    for threads in (1, 2, 7, 64):
        ad.set_num_threads(threads)
        results.add(every_family(X))
    return results


def test_results_do_not_depend_on_the_number_of_threads():
    assert len(results_by_thread_count()) == 1


def test_nor_do_they_where_the_caller_has_changed_its_floating_point_mode():
    # torch.set_flush_denormal does so too, and on the calling thread alone.
    toward_zero = {"x86_64": 0xC00}.get(platform.machine(), 0xC00000)
    libm, [usual] = ctypes.CDLL(ctypes.util.find_library("m")), results_by_thread_count()
    assert libm.fesetround(toward_zero) == 0
    try:
        changed = results_by_thread_count()
    finally:
        libm.fesetround(0)
    assert (len(changed), usual in changed, results_by_thread_count() == {usual}) == (
        1,
        False,
        True,
    )


def test_eight_threads_share_their_inputs():
    shared, expected = [X, ad.from_dlpack(X)], every_family(X)

    def work(turn):
        ad.set_num_threads(1 + turn % 5)
        return every_family(shared[turn % 2]) == expected

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(40)))


def test_a_fork_beside_threads_that_are_inside_kernels_can_run_its_own():
    code = """
        import os, signal, threading, anydevice as ad
        ad.set_num_threads(3)
        x, done = ad.zeros((300, 300)) + 1, False
        def work(op):
            while not done:
                op(x)
        threads = [threading.Thread(target=work, args=[op]) for op in (x.__matmul__, ad.softmax)]
        for thread in threads:
            thread.start()
        statuses = set()
        for _ in range(100):
            if (child := os.fork()) == 0:
                signal.alarm(30)
                os._exit(int(float(ad.mean(x @ x)) != 300))
            statuses.add(os.waitpid(child, 0)[1])
        done = True
        print(statuses)
    """
    assert python(code) == "{0}"


@pytest.mark.parametrize("job", ["ad.exp(x)", "ad.exp('text')", "ad.zeros(1, device='cuda')"])
def test_a_fork_during_another_threads_first_call_can_make_its_own(job):
    code = f"""
        import contextlib, os, signal, threading, numpy as np, anydevice as ad
        x = np.ones(4)
        def work(calls):
            for _ in range(calls):
                with contextlib.suppress(ad.Error):
                    {job}
        def in_child(body):
            if (child := os.fork()) == 0:
                signal.alarm(10)
                os._exit(bool(body()))
            return os.waitpid(child, 0)[1]
        def race():
            threading.Thread(target=work, args=[1000]).start()
            return in_child(lambda: work(1))
        print(any(in_child(race) for _ in range(100)))
    """
    assert python(code, env={"CUDA_VISIBLE_DEVICES": ""}) == "False"


@pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_passes_tensors_and_errors_both_ways(method):
    x = ad.from_dlpack(X)
    expected = [ad.softmax(x).tolist(), ad.softmax(-x).tolist()]
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert [t.tolist() for t in pool.map_async(ad.softmax, [x, -x]).get(60)] == expected
        with pytest.raises(ad.Error, match=r"bitwise_invert: .*float32"):
            pool.apply_async(ad.bitwise_invert, [x]).get(60)


@pytest.mark.parametrize("library", ["numpy", pytest.param("torch", marks=pytest.mark.peers)])
def test_the_interpreter_exits_with_exports_alive(library):
    code = f"""
        import anydevice as ad, {library} as other
        cycle = [ad.from_dlpack(other.ones(4)), other.from_dlpack(ad.zeros(10**6))]
        cycle += [cycle, other.from_dlpack(cycle[0]), ad.zeros(3).__dlpack__()]
        print("done")
    """
    assert python(code) == "done"


@pytest.mark.parametrize(
    ("x", "job"),
    [
        ("ad.zeros(10**5)", "ad.exp(x)"),
        ("ad.zeros(10**5)", "np.array(x)"),
        ("ad.zeros(1)", "x.dtype"),
        ("ad.zeros(1)", "x * np.float32(2)"),
        ("ad.DeviceConfig()", "repr(x)"),
        ("Slow()", "ad.exp(x)"),
        pytest.param("__import__('torch').ones(4)", "ad.exp(x)", marks=pytest.mark.peers),
    ],
)
def test_the_interpreter_exits_with_daemons_at_work(x, job):
    code = f"""
        import threading, time, numpy as np, anydevice as ad
        class Slow:
            def __dlpack__(self, **request):
                time.sleep(1e-4)
                return np.ones(4).__dlpack__(**request)
        def work(x):
            while True:
                {job}
        daemons = [threading.Thread(target=work, args=[{x}], daemon=True) for _ in range(4)]
        for daemon in daemons:
            daemon.start()
        time.sleep(0.05)
        print(all(daemon.is_alive() for daemon in daemons))
    """
    assert python(code) == "True"


@pytest.mark.parametrize("step", ["x.__dlpack__(max_version=(1, 0))", "x.numpy()", "sent(x)"])
def test_a_long_chain_of_round_trips_is_released_without_overflowing_the_stack(step):
    code = f"""
        import pickle, weakref, numpy as np, anydevice as ad
        def sent(x):
            buffers = []
            return pickle.loads(pickle.dumps(x, 5, buffer_callback=buffers.append), buffers=buffers)
        first = np.ones(2)
        x, first = ad.from_dlpack(first), weakref.ref(first)
        for _ in range(300_000):
            x = ad.from_dlpack({step})
        del x
        print(first())
    """
    assert python(code) == "None"


@linux
@pytest.mark.parametrize(
    ("job", "calls"),
    [
        ("ad.add(x, t)", 1_000_000),
        ("np.from_dlpack(ad.from_dlpack(x)[1:]), t.__dlpack__()", 1_000_000),
        ("t.shape, t.dtype, t.device, t.tolist(), ad.softmax(t), ad.top_k(t, 2)", 100_000),
        ("ad.take(t, past_the_end)", 100_000),
    ],
    ids=["ops", "round trips", "attributes", "errors"],
)
def test_many_calls_leave_memory_flat(job, calls):
    code = f"""
        x, t, past_the_end = np.ones(8), ad.zeros(8, "float64"), np.array([8])
        def repeat(calls):
            for _ in range(calls):
                try:
                    {job}
                except IndexError:
                    pass
        repeat(10_000)
        before = resident()
        repeat({calls})
        print(resident() - before)
    """
    # The least that one call could leak is 16 bytes.
    assert int(python(MEMORY + code)) < 4 * calls


@linux
@pytest.mark.parametrize(
    "job",
    [
        "ad.exp(np.broadcast_to(1.0, 10**8))",
        "ad.softmax(np.broadcast_to(np.float16(1), 7 * 10**7))",
        "ad.take(x, np.broadcast_to(0, 10**8))",
        "ad.asarray(range(10**8))",
        "ad.zeros(10**7).tolist()",
        "__import__('pickle').dumps(ad.from_dlpack(np.broadcast_to(1.0, 10**8)))",
    ],
)
def test_an_allocation_fails_under_a_cap_and_the_next_op_works(job):
    code = f"""
        ad.set_num_threads(1)
        x = ad.zeros(10**6) + 1
        cap(200 << 20)
        try:
            {job}
        except MemoryError:
            print(float(ad.sum(x + x)))
    """
    assert python(MEMORY + code) == "2000000.0"


@linux
def test_cached_buffers_give_way_under_a_cap_and_threads_that_cannot_start_are_done_without():
    code = """
        ad.set_num_threads(1)
        cap(200 << 20)
        for mebibytes in (150, 100, 180):
            ad.zeros(mebibytes << 20, "uint8")
        x = ad.zeros(10**7) + 1
        cap(1 << 20)
        ad.DeviceConfig.from_file("../../fixtures/v1/config.toml")
        ad.set_num_threads(16)
        print(float(ad.sum(x)))
    """
    assert python(MEMORY + code) == "10000000.0"


@linux
def test_the_pool_stops_growing_before_it_has_used_up_the_address_space():
    code = """
        import os, time
        ad.set_num_threads(1)
        x = ad.zeros(1 << 22)
        def survives(room):
            if (child := os.fork()) == 0:
                ad.set_num_threads(64)
                cap(room)
                ad.exp(x, out=x)
                time.sleep(0.01)
                os._exit(0)
            return os.waitpid(child, 0)[1] == 0
        print(all(survives((32 << 20) + step * 32768) for step in range(65)))
    """
    assert python(MEMORY + code) == "True"


@pytest.mark.parametrize(("kibibytes", "statuses"), [(128, [0]), (32, [0, -signal.SIGSEGV])])
def test_a_small_stack_is_enough_or_is_stopped_at_its_guard_page(kibibytes, statuses):
    code = f"""if True:
        import mmap, threading, numpy as np, anydevice as ad
        x, go = np.full((64, 64), 7.0), threading.Event()
        def work():
            go.wait()
            ad.argmax(x[:, ::2], axis=0)
            if {kibibytes} == 128:
                y = ad.asarray(x, "float16")[None, None, :, ::2]
                ad.attention(y, y, y), ad.top_k(y, 3), y.astype("int8"), ad.linear(y, y[0, 0])
            go.clear()
        threading.stack_size({kibibytes} << 10)
        maps = [mmap.mmap(-1, 36864) for _ in range(200)]
        (thread := threading.Thread(target=work)).start()
        maps += [mmap.mmap(-1, 36864) for _ in range(200)]
        go.set()
        thread.join()
        assert not go.is_set() and not any(any(memory[:]) for memory in maps)
    """
    assert run(sys.executable, "-c", code, status=None).returncode in statuses


def test_positions_past_two_to_the_31_are_reached():
    count = 2**31 + 5
    # Pages that are only read take no memory.
    x = np.zeros(count, np.float16)
    x[-2] = 3
    assert (int(ad.argmax(x)), float(ad.sum(x)), float(ad.max(x))) == (count - 2, 3, 3)
    assert ad.take(x, np.array([count - 2, -2, 0])).tolist() == [3, 3, 0]
    assert ad.matmul(x[5:].reshape(-1, 2**16), np.ones(2**16, np.float16))[-2:].tolist() == [0, 3]


@pytest.mark.slow
def test_every_other_family_takes_more_than_two_to_the_31_elements():
    x = np.zeros((2**19 + 1, 2**12), np.float16)
    x[-1, -2] = 64
    assert int(ad.top_k(x.reshape(-1), 1)[1]) == x.size - 2
    assert ad.from_dlpack(x).astype("int8")[-1, -2:].tolist() == [64, 0]
    assert ad.add(x, x[-1])[-2:, -2].tolist() == [64, 128]
    assert ad.softmax(x)[-1, -2:].tolist() == [1, 0]
    assert ad.rms_norm(x)[-1, -2:].tolist() == [64, 0]
    assert ad.sum(x.T, axis=1)[-2:].tolist() == [64, 0]
    assert ad.from_dlpack(x.T).contiguous()[-2:, -1].tolist() == [64, 0]
    heads = x.reshape(-1, 1, 1, 2**12)[:, :, :, -4:]
    assert ad.attention(heads, heads, heads)[-1, 0, 0].tolist() == [0, 0, 64, 0]
