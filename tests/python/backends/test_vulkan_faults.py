"""The wgpu back end on a bad day."""

import ctypes.util
import sys
import textwrap

import pytest
import standin
import vulkan
from support import run

pytestmark = standin.linux_only

ATTEMPT = """
        import ctypes, os, anydevice as ad
        def attempt(job):
            try:
                print(job())
            except ad.Error as error:
                print(error.kind, error)
"""


def quiet(code, env):
    """The lines that the code prints. It must print no panic, nor anything else, as an error."""
    result = run(sys.executable, "-c", textwrap.dedent(ATTEMPT + code), env=env, timeout=120)
    assert result.stderr == ""
    return result.stdout.splitlines()


@pytest.mark.parametrize("absent", ["driver", "loader"])
def test_without_vulkan_there_is_an_error_and_the_cpu_works(absent, tmp_path):
    if absent == "driver" and not ctypes.util.find_library("vulkan"):
        pytest.skip("needs the Vulkan loader, from Debian's libvulkan1; see .ci/run")
    (tmp_path / "libvulkan.so.1").write_text("not a library")
    env = vulkan.with_manifests(tmp_path / "none.json")
    env |= {"LD_LIBRARY_PATH": tmp_path} if absent == "loader" else {}
    code = """
        for device in ("vulkan", "vulkan", "cpu"):
            attempt(lambda: ad.zeros(1, device=device).tolist())
    """
    first, second, last = quiet(code, env)
    reason = (
        "no Vulkan driver works" if absent == "driver" else "the Vulkan loader is not installed"
    )
    assert first.startswith(f"unavailable zeros: vulkan:0 is not available: {reason}")
    assert (second, last) == (first, "[0.0]")


@pytest.mark.parametrize("moment", ["before submitting", "while waiting"])
def test_a_lost_device_gives_errors_and_never_a_value(moment, tmp_path):
    code = f"""
        x = ad.asarray([1, 2], "float32", "vulkan") * 2
        if {moment == "while waiting"}:
            for _ in range(128):
                x = x + 1
            ad.synchronize("vulkan")
            ad.zeros(1 << 28, "uint8", "vulkan")
        ctypes.CDLL(os.environ["DISGUISE"]).standin_vulkan_lose_device()
        attempt(lambda: ad.synchronize("vulkan"))
        attempt(x.tolist)
        attempt(lambda: x + 1)
        del x
        attempt(ad.zeros(1).tolist)
    """
    *errors, last = quiet(code, vulkan.disguised(tmp_path))
    assert len(errors) == 3 and last == "[0.0]"
    assert all(line.startswith("kernel ") and "the GPU failed" in line for line in errors), errors


def test_a_replay_on_a_lost_device_gives_an_error_and_never_a_value(tmp_path):
    code = """
        step, x = ad.record(lambda x: (x.to("vulkan") * 2).to("cpu")), ad.ones(1)
        for _ in range(3):
            step(x)
        ctypes.CDLL(os.environ["DISGUISE"]).standin_vulkan_lose_device()
        attempt(lambda: step(x))
        attempt(lambda: step(x))
        del step
    """
    errors = quiet(code, vulkan.disguised(tmp_path))
    assert [line.startswith("kernel ") and "the GPU failed" in line for line in errors] == [
        True
    ] * 2


@pytest.mark.parametrize("ending", ["y.tolist()", "ad.synchronize('vulkan'), y.tolist()"])
def test_work_that_fails_without_a_word_gives_an_error_and_never_a_wrong_value(ending, tmp_path):
    # Each child loses another of the command buffers: uploads, clears, passes and the copy back.
    code = f"""
        import sys
        driver = ctypes.CDLL(os.environ["DISGUISE"])
        driver.standin_vulkan_has_dropped.restype = ctypes.c_bool
        def work(values):
            x = ad.asarray(values, "float32", "vulkan") * 2
            y = x + ad.zeros(2, device="vulkan") + ad.zeros(2, device="vulkan")
            return [{ending}][-1]
        for number in range(100):
            if os.fork() == 0:
                # Freed buffers now hold other values than the next run's.
                work([7, 8]), [ad.ones(2, device="vulkan") for _ in range(8)], work([5, 6])
                [ad.ones(2, device="vulkan") for _ in range(8)], ad.synchronize("vulkan")
                driver.standin_vulkan_drop_commands(number)
                attempt(lambda: work([1, 2]))
                sys.exit(not driver.standin_vulkan_has_dropped())
            if os.wait()[1] != 0:
                break
    """
    *spoilt, whole = quiet(code, vulkan.disguised(tmp_path) | {"GALLIVM_PERF": "nopt"})
    errors = [line for line in spoilt if line != whole]
    assert whole == "[2.0, 4.0]" and len(errors) >= 5
    assert all(line.startswith("kernel ") and "did not run" in line for line in errors), errors


def test_a_full_device_gives_an_error_and_goes_on(tmp_path):
    code = """
        x = ad.asarray([1, 2], "float32", "vulkan") * 2
        set_full = ctypes.CDLL(os.environ["DISGUISE"]).standin_vulkan_set_full
        set_full(True)
        attempt(lambda: ad.zeros(1 << 28, "uint8", "vulkan"))
        set_full(False)
        attempt(lambda: ad.zeros(1 << 28, "uint8", "vulkan")[-1].tolist())
        attempt(x.tolist)
    """
    refusal, *results = quiet(code, vulkan.disguised(tmp_path))
    assert refusal.startswith("out_of_memory zeros: ") and "on vulkan:0" in refusal
    assert results == ["0", "[2.0, 4.0]"]


def test_memory_past_the_drivers_budget_is_refused_though_the_driver_would_give_it(tmp_path):
    code = """
        ad.zeros(1, device="vulkan").tolist()
        ctypes.CDLL(os.environ["DISGUISE"]).standin_vulkan_set_budget(1 << 27)
        attempt(lambda: ad.zeros(1 << 28, "uint8", "vulkan"))
        attempt(lambda: ad.zeros(1 << 20, "uint8", "vulkan")[-1].tolist())
    """
    refusal, result = quiet(code, vulkan.disguised(tmp_path))
    assert refusal.startswith("out_of_memory zeros: ") and result == "0"


def test_only_a_dispatch_that_needs_a_result_has_a_barrier_and_no_buffer_is_bound_twice(tmp_path):
    code = """
        driver = ctypes.CDLL(os.environ["DISGUISE"])
        x, *outs = (ad.ones((8, 32), device="vulkan") for _ in range(4))
        weight = ad.quantize(ad.ones((32, 32)), "q8_0").to("vulkan")
        for inputs in [x, x, x], [x, *outs]:
            ad.synchronize("vulkan")
            before = driver.standin_vulkan_barriers()
            ad.linear(inputs[0][:1], weight, out=outs[0][:1])
            ad.add(inputs[1], x, out=outs[1])
            ad.linear(inputs[2][:1], weight, out=outs[2][:1])
            ad.synchronize("vulkan")
            print(driver.standin_vulkan_barriers() - before)
        x[:4] += x[4:]
        ad.attention(*[x[None, None]] * 3).tolist()
        print(driver.standin_vulkan_bound_twice())
    """
    assert quiet(code, vulkan.disguised(tmp_path)) == ["0", "2", "0"]


def test_a_dtype_that_the_device_lacks_is_refused_by_name():
    code = """
        attempt(lambda: ad.asarray([1.0], "float64", "vulkan"))
        attempt(lambda: ad.asarray([1], "int64", "vulkan").astype("float64"))
        attempt(lambda: (ad.asarray([2**40], "int64", "vulkan") * 3).tolist())
    """
    *refusals, product = quiet(code, vulkan.machine("swiftshader"))
    assert all("vulkan:0 does not support float64" in line for line in refusals), refusals
    assert product == f"[{3 * 2**40}]"


def test_a_child_can_use_the_gpu_only_if_its_parent_has_not():
    code = """
        import sys, warnings
        warnings.simplefilter("ignore")
        def in_child(job):
            sys.stdout.flush()
            if os.fork() == 0:
                attempt(job)
                sys.exit()
            assert os.wait()[1] == 0
        ad.discover()
        in_child(lambda: (ad.zeros(1, device="vulkan") + 1).tolist())
        x = ad.zeros(1, device="vulkan") + 2
        in_child(x.tolist)
        attempt(x.tolist)
    """
    first, second, last = quiet(code, vulkan.machine())
    assert (first, last) == ("[1.0]", "[2.0]")
    assert second.startswith("unavailable ") and "before this process was forked" in second


@pytest.mark.parametrize("driver", ["lavapipe", "old lavapipe", "swiftshader"])
def test_the_process_exits_with_work_in_flight(driver):
    code = """
        import threading
        x = ad.zeros((256, 256), device="vulkan")
        def forever():
            try:
                while True:
                    ad.exp(x).to("cpu")
            except ad.Error:
                pass
        threading.Thread(target=forever, daemon=True).start()
        for _ in range(130):
            y = x @ x
        print("done")
    """
    assert quiet(code, vulkan.machine(driver, MESA_SHADER_CACHE_DISABLE="true")) == ["done"]


def test_limits_that_are_misspelt_are_refused():
    code = """
        attempt(lambda: ad.zeros(1, device="vulkan"))
    """
    [line] = quiet(code, vulkan.machine(ANYDEVICE_GPU_LIMITS="tiny"))
    assert line.startswith("invalid_argument ") and 'ANYDEVICE_GPU_LIMITS has "tiny"' in line
