"""How Vulkan's devices are found, hidden and chosen."""

import json

import pytest
import standin
import vulkan
from support import command, python

pytestmark = standin.linux_only
GIB = 2**30
NVIDIA, AMD, INTEL = 0x10DE, 0x1002, 0x8086
NODE = "sys/class/kfd/kfd/topology/nodes/0"
# An AMD card at the address that a disguised driver has by default.
AMD_FILES = {
    "dev/kfd": "",
    "dev/dri/renderD128": "",
    f"{NODE}/properties": "simd_count 192\ngfx_target_version 110501\nlocation_id 256\n"
    "drm_render_minor 128\ndomain 0",
}


def with_files(env, folder, files):
    tree = standin.sysroot(folder / "root", files)
    return env | tree | {"LD_PRELOAD": f"{tree['LD_PRELOAD']} {env['LD_PRELOAD']}"}


def listed(env, backend="vulkan"):
    inventory = json.loads(command("list", "--json", env=env).stdout)
    devices = [info for info in inventory["devices"] if info["backend"] == backend]
    return devices, inventory["notes"].get(backend)


def test_auto_takes_a_vulkan_gpu_and_the_cpu_loads_no_driver(tmp_path):
    code = """
        import anydevice as ad
        for request in ("cpu", "auto"):
            device = ad.select(request).device
            maps = open("/proc/self/maps").read().replace("/vulkan/lib/", "")
            print(device, ad.exp(ad.zeros(1, device=device)).tolist(), "vulkan" in maps)
    """
    printed = python(code, env=vulkan.disguised(tmp_path) | {"CUDA_VISIBLE_DEVICES": ""})
    assert printed.splitlines() == ["cpu [1.0] False", "vulkan:0 [1.0] True"]


def test_a_portability_driver_is_listed_but_runs_nothing(tmp_path):
    env = vulkan.disguised(tmp_path, portability=True)
    assert "vulkan:0" in command("list", env=env).stdout
    assert command("select", env=env).stdout == "cpu\n"
    refusal = command("doctor", "--device", "vulkan", env=env, status=1).stderr
    assert "does not conform to Vulkan" in refusal


def test_a_card_on_bus_zero_runs(tmp_path):
    env = vulkan.disguised(tmp_path) | {"STANDIN_HYPER_V": 1}
    assert "0001:00:00.0" in command("list", "--json", env=env).stdout
    assert " 0 failed" in command("doctor", "--device", "vulkan", "--op", "zeros", env=env).stdout


def test_one_card_under_two_drivers_counts_once(tmp_path):
    env = vulkan.disguised(tmp_path, {}, {})
    listed = json.loads(command("list", "--json", env=env).stdout)["devices"]
    assert [card["device"] for card in listed][-2:] == ["vulkan:0", "vulkan:1"]
    explanation = command("select", "vulkan", "--local-rank", "1", "--explain", env=env).stdout
    assert explanation.startswith("vulkan:0\n")
    assert "it is the same card as vulkan:0" in explanation
    assert " 0 failed" in command("doctor", "--device", "vulkan:1", "--op", "zeros", env=env).stdout


def test_asking_for_an_amd_card_by_its_own_name_gives_its_vulkan_name(tmp_path):
    code = """
        import anydevice as ad
        for device in ("hip:0", "hip:1"):
            try:
                ad.zeros(1, device=device)
            except RuntimeError as error:
                print(error)
    """
    env = with_files(vulkan.disguised(tmp_path), tmp_path, AMD_FILES)
    twin, other = python(code, env=env).splitlines()
    assert twin.endswith("; use vulkan:0, which is the same card")
    assert "no back end for hip" in other and "same card" not in other


def test_a_card_that_cuda_hides_is_hidden_by_cudas_numbers(tmp_path):
    cards = [{"vendor": NVIDIA, "bus": 16 * (n + 1), "id": f"0x3f,{0x20 + n}"} for n in range(2)]
    # CUDA puts the second card first, as it is the faster.
    env = standin.machine("Small,10,86,1;Large,32,90,2") | vulkan.disguised(tmp_path, *cards)
    for mask, buses in [(None, ["10", "20"]), ("0", ["20"]), ("GPU-3f20", ["10"]), ("-1", [])]:
        devices, note = listed(env | {"CUDA_VISIBLE_DEVICES": mask})
        expected = [(f"vulkan:{index}", f"0000:{bus}:00.0") for index, bus in enumerate(buses)]
        assert [(info["device"], info["pci"]) for info in devices] == expected
        assert note == (mask and f"CUDA_VISIBLE_DEVICES={mask} leaves {len(buses)} of 2 devices")
    assert command("select", env=env | {"CUDA_VISIBLE_DEVICES": ""}).stdout == "cpu\n"


@pytest.mark.parametrize(
    ("vendor", "variable", "value"),
    [
        (NVIDIA, "CUDA_VISIBLE_DEVICES", "1"),
        (AMD, "ROCR_VISIBLE_DEVICES", "1"),
        (AMD, "HIP_VISIBLE_DEVICES", "1"),
        (INTEL, "ZE_AFFINITY_MASK", "1"),
        (INTEL, "ONEAPI_DEVICE_SELECTOR", "level_zero:1"),
    ],
)
def test_a_mask_holds_without_the_vendors_runtime_and_spares_other_vendors(
    tmp_path, vendor, variable, value
):
    cards = [{"vendor": vendor, "bus": bus, "id": bus} for bus in (2, 3)]
    env = with_files(vulkan.disguised(tmp_path, {}, *cards), tmp_path, {})
    devices, _ = listed(env | {variable: value})
    assert sorted(info["pci"] for info in devices) == ["0000:01:00.0", "0000:03:00.0"]


@pytest.mark.parametrize("visible", [0, 1])
def test_work_goes_to_the_visible_card_of_two_that_look_alike(tmp_path, visible):
    cards = [{"vendor": NVIDIA, "bus": 0, "id": number + 1} for number in range(2)]
    env = vulkan.disguised(tmp_path, *cards) | {"CUDA_VISIBLE_DEVICES": f"GPU-0{visible + 1}"}
    code = f"""
        import ctypes, anydevice as ad
        ctypes.CDLL("{tmp_path}/libdisguise{1 - visible}.so").standin_vulkan_lose_device()
        print(ad.ones(1, device="vulkan:0").tolist())
    """
    assert python(code, env=env) == "[1.0]"


def test_an_apu_has_all_its_heaps_and_what_the_firmware_set_aside(tmp_path):
    host = {"MemTotal": 31, "MemFree": 2, "MemAvailable": 2}
    figures = {"vram_total": 80 * GIB, "vram_used": GIB, "gtt_used": 0}
    files = {f"sys/class/drm/renderD128/device/mem_info_{k}": v for k, v in figures.items()}
    files["proc/meminfo"] = "\n".join(f"{name}: {gib << 20} kB" for name, gib in host.items())
    files[f"{NODE}/mem_banks/0/properties"] = f"heap_type 1\nsize_in_bytes {80 * GIB}"
    env = vulkan.disguised(tmp_path, {"vendor": AMD, "integrated": 1})
    env = with_files(env, tmp_path, AMD_FILES | files)
    for backend, total, free in [("rocm", 80, 79), ("vulkan", 96, 79 + 2)]:
        [info], _ = listed(env, backend)
        assert (info["memory_total"], info["memory_free"]) == (total * GIB, free * GIB)
