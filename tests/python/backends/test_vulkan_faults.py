"""The wgpu back end on a bad day, and how its devices are found and chosen."""

import json
import sys
import textwrap

import pytest
import standin
import vulkan
from support import command, python, run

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


def test_auto_takes_a_vulkan_gpu_only_when_asked_and_the_cpu_loads_no_driver(tmp_path):
    env = vulkan.disguised(tmp_path) | {"CUDA_VISIBLE_DEVICES": ""}
    code = """
        import anydevice as ad
        device = ad.select("auto").device
        print(device, ad.exp(ad.zeros(1, device=device)).tolist())
        print("vulkan" in open("/proc/self/maps").read().replace("/vulkan/lib/", ""))
        print(ad.select("auto", ad.discover()).candidates[-1].reasons["backend"])
        device = ad.select("auto", backends="builtin").device
        print(device, ad.exp(ad.zeros(1, device=device)).tolist())
    """
    assert python(code, env=env).splitlines() == [
        "cpu [1.0]",
        "False",
        'vulkan is not in the default backends; backends="builtin" adds it',
        "vulkan:0 [1.0]",
    ]


def test_a_portability_driver_is_listed_but_runs_nothing(tmp_path):
    env = vulkan.disguised(tmp_path, portability=True)
    assert "vulkan:0" in command("list", env=env).stdout
    refusal = command("doctor", "--device", "vulkan", env=env, status=1).stderr
    assert "does not conform to Vulkan" in refusal


def test_a_card_on_bus_zero_runs(tmp_path):
    env = vulkan.disguised(tmp_path) | {"STANDIN_HYPER_V": 1}
    assert "0001:00:00.0" in command("list", "--json", env=env).stdout
    assert " 0 failed" in command("doctor", "--device", "vulkan", "--op", "zeros", env=env).stdout


def test_one_card_under_two_drivers_counts_once(tmp_path):
    env = vulkan.disguised(tmp_path, copies=2)
    listed = json.loads(command("list", "--json", env=env).stdout)["devices"]
    assert [card["device"] for card in listed][-2:] == ["vulkan:0", "vulkan:1"]
    explanation = command("select", "vulkan", "--local-rank", "1", "--explain", env=env).stdout
    assert explanation.startswith("vulkan:0\n")
    assert "it is the same card as vulkan:0" in explanation
    assert " 0 failed" in command("doctor", "--device", "vulkan:1", "--op", "zeros", env=env).stdout


def test_asking_for_an_amd_card_by_its_own_name_gives_its_vulkan_name(tmp_path):
    node = "sys/class/kfd/kfd/topology/nodes/0"
    card = "simd_count 192\ngfx_target_version 110000\nlocation_id 256\ndrm_render_minor 128"
    files = {"dev/kfd": "", "dev/dri/renderD128": "", f"{node}/properties": f"{card}\ndomain 0"}
    env = vulkan.disguised(tmp_path)
    amd = standin.sysroot(tmp_path / "root", files)
    env |= amd | {"LD_PRELOAD": f"{amd['LD_PRELOAD']} {env['LD_PRELOAD']}"}
    code = """
        attempt(lambda: ad.zeros(1, device="hip:0"))
        attempt(lambda: ad.zeros(1, device="hip:1"))
    """
    twin, other = quiet(code, env)
    assert twin.endswith("; use vulkan:0, which is the same card")
    assert "no back end for hip" in other and "same card" not in other
