"""The wgpu back end under many threads, forks, Ctrl-C, exit and too little memory."""

import pytest
import standin
import vulkan
from support import MEMORY, python

pytestmark = standin.linux_only

PROGRAM = """
        import contextlib, os, signal, sys, threading, time, anydevice as ad
        def work(n=3):
            x = ad.zeros((40, 40 + n), device="vulkan") + n
            return float(ad.mean(ad.softmax(x) * x @ x.permute(1, 0)).to("cpu"))
        def is_right(n=3):
            return abs(work(n) - n * n) < 1e-2
"""


def test_threads_start_the_device_compile_and_free_at_once():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        def job(n):
            if n % 7 == 6:
                ad.empty_cache("vulkan")
            return is_right(n % 20)
        with ThreadPoolExecutor(16) as pool:
            print(sum(pool.map(job, range(200))))
    """
    assert python(PROGRAM + code, env=vulkan.machine()) == "200"


def test_a_fork_beside_busy_threads_is_refused_the_gpu_frees_its_tensors_and_exits():
    code = """
        held, done = ad.zeros(10**5, device="vulkan") + 1, False
        def forever():
            while not done:
                assert is_right()
        threads = [threading.Thread(target=forever) for _ in range(3)]
        for thread in threads:
            thread.start()
        statuses = set()
        for _ in range(30):
            if (child := os.fork()) == 0:
                signal.alarm(30)
                del held
                try:
                    work()
                except ad.Error as error:
                    sys.exit(error.kind != "unavailable" or float(ad.sum(ad.zeros(3) + 1)) != 3)
                sys.exit(2)
            statuses.add(os.waitpid(child, 0)[1])
        done = True
        print(statuses, float(ad.sum(held).to("cpu")))
    """
    assert python(PROGRAM + code, env=vulkan.machine()) == "{0} 100000.0"


@pytest.mark.parametrize("job", ["work()", "ad.discover()"])
def test_the_interpreter_exits_while_a_daemon_starts_the_driver(job):
    # Each child is a new process as far as Vulkan goes, and exits a little later than the last.
    code = f"""
        def forever():
            with contextlib.suppress(ad.Error):
                while True:
                    {job}
        statuses = set()
        for step in range(60):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                threading.Thread(target=forever, daemon=True).start()
                time.sleep(0.001 * 1.1**step)
                sys.exit()
            statuses.add(os.waitpid(child, 0)[1])
        print(statuses)
    """
    env = vulkan.machine("old lavapipe", MESA_SHADER_CACHE_DISABLE="true")
    assert python(PROGRAM + code, env=env) == "{0}"


def test_an_interrupt_at_any_moment_arrives_and_the_device_goes_on():
    code = """
        import random
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(0)
        right = 0
        for _ in range(100):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, random.uniform(2e-4, 3e-3))
                while True:
                    work()
            right += is_right()
        print(right)
    """
    assert python(PROGRAM + code, env=vulkan.machine()) == "100"


@pytest.mark.parametrize(
    "job",
    [
        "ad.zeros(1 << 30, 'uint8', 'vulkan')",
        "[ad.zeros(1 << 24, 'uint8', 'vulkan') for _ in range(100)]",
        "on_host.to('vulkan')",
        "on_gpu.to('cpu')",
    ],
)
@pytest.mark.parametrize("driver", ["old lavapipe", "swiftshader"])
def test_an_allocation_fails_under_a_cap_and_the_device_goes_on(job, driver):
    # A software driver's memory is the process's own. lavapipe 26 does not report its end.
    code = f"""
        on_host, on_gpu = ad.zeros(1 << 28, "uint8"), ad.zeros(1 << 28, "uint8", "vulkan")
        work()
        cap(150 << 20)
        try:
            {job}
        except MemoryError:
            print(is_right())
    """
    assert python(MEMORY + PROGRAM + code, env=vulkan.machine(driver)) == "True"
