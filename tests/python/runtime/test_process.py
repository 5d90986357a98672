"""Threads, forks and memory."""

import os
import sys
import threading

import anydevice as ad
import numpy as np
import pytest
from support import python

COUNT_WORKERS = """
        import glob, os, anydevice as ad
        def workers():
            return len(glob.glob("/proc/self/task/*")) - 1
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@linux
def test_small_inputs_never_start_the_pool():
    code = """
        ad.set_num_threads(3)
        x = ad.zeros((16, 32))
        ad.sum(ad.softmax(ad.exp(x + x)) @ x.permute(1, 0))
        before = workers()
        ad.exp(ad.zeros(10**6))
        print(before, workers())
    """
    assert python(COUNT_WORKERS + code) == "0 2"


@linux
def test_a_forked_child_gets_a_pool_of_its_own():
    code = """
        ad.set_num_threads(2)
        x = ad.zeros(10**6) + 1
        if os.fork() == 0:
            print(float(ad.sum(x + x)), workers(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(COUNT_WORKERS + code) == "2000000.0 1"


@linux
def test_a_forked_child_replays_while_a_thread_of_the_parent_is_replaying():
    code = """
        import threading
        x = ad.ones(10**5)
        step = ad.record(lambda x: ad.sum(x + x))
        def forever():
            while True:
                step(x)
        threading.Thread(target=forever, daemon=True).start()
        for _ in range(20):
            if os.fork() == 0:
                os._exit({step(x).item() for _ in range(4)} != {200_000})
            assert os.wait()[1] == 0
        print("done")
    """
    assert python(COUNT_WORKERS + code) == "done"


@linux
def test_the_default_thread_count_follows_the_affinity_mask_and_the_launcher():
    code = "import os, anydevice as ad; {}; print(ad.get_num_threads())"
    one_cpu = f"os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    assert python(code.format(one_cpu), env={"OMP_NUM_THREADS": "64"}) == "1"
    assert python(code.format("pass"), env={"OMP_NUM_THREADS": "1"}) == "1"


def test_a_long_kernel_lets_other_threads_run():
    def is_seen_midway():
        x, out = ad.zeros((1500, 1500)), np.ones((1500, 1500), np.float32)
        thread = threading.Thread(target=ad.matmul, args=(x, x), kwargs={"out": out})
        thread.start()
        seen = False
        while thread.is_alive():
            seen |= 0 < sum(out[::100, -1].tolist()) < 15
        return seen

    # On a busy machine this thread may miss the moment. With the GIL held it always would.
    assert any(is_seen_midway() for _ in range(50))
