"""The real probes, on stand-in NVIDIA libraries, made-up sysfs trees and Mesa's lavapipe."""

import json
import os
import random
from pathlib import Path

import anydevice as ad
import pytest
import standin
from standin import machine, sysroot
from support import command, python

pytestmark = standin.linux_only
GIB = 2**30
UNLIKE = "Small,10,86,1;Large,32,90,2"
STARTED = "ctypes.CDLL('libcuda.so.1').cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0"


def listed(env, backend):
    inventory = json.loads(command("list", "--json", env=env).stdout)
    devices = [info for info in inventory["devices"] if info["backend"] == backend]
    return devices, inventory["notes"].get(backend)


def cuda(field, *arguments, **variables):
    devices, _ = listed(machine(*arguments, **variables), "cuda")
    assert [info["device"] for info in devices] == [f"cuda:{i}" for i in range(len(devices))]
    return [info[field] for info in devices]


def test_a_card_is_described_in_full():
    [card], note = listed(machine("H100,80,90,1"), "cuda")
    assert note is None
    assert {key: value for key, value in card.items() if value is not None} == {
        "device": "cuda:0",
        "backend": "cuda",
        "target": "gpu",
        "name": "H100",
        "memory_total": 80 * GIB,
        "memory_free": 80 * GIB,
        "uuid": "GPU-3f200000-0000-0000-0000-000000000000",
        "pci": "0000:10:00.0",
        "architecture": "sm_90",
        "integrated": False,
    }


def test_unlike_cards_get_cudas_numbers_not_nvmls():
    assert cuda("name", UNLIKE) == ["Large", "Small"]
    assert cuda("memory_free", UNLIKE, CUDA_VISIBLE_DEVICES="1") == [10 * GIB]
    assert cuda("name", UNLIKE, CUDA_DEVICE_ORDER="PCI_BUS_ID") == ["Small", "Large"]


def test_a_uuid_prefix_or_a_mig_id_leaves_one_device():
    assert cuda("name", UNLIKE, CUDA_VISIBLE_DEVICES="GPU-3f21") == ["Large"]
    [instance], note = listed(
        machine("A100,80,80,1,mig", CUDA_VISIBLE_DEVICES="MIG-3f2002"), "cuda"
    )
    assert (instance["device"], instance["memory_free"]) == ("cuda:0", 40 * GIB)
    assert instance["uuid"].startswith("MIG-3f2002")
    assert note == "CUDA_VISIBLE_DEVICES=MIG-3f2002 leaves 1 of 2 devices"


def test_a_card_whose_memory_nvml_cannot_report_has_the_hosts():
    card = "GB10,128,121,1,unified"
    assert cuda("memory_total", card) == [ad.select("cpu").info.memory_total]
    assert command("select", "--min-memory=1MB", env=machine(card)).stdout == "cuda:0\n"


def test_the_driver_answers_where_nvml_is_missing_or_has_lost_a_card():
    assert cuda("memory_total", UNLIKE, libraries=[standin.driver()]) == [32 * GIB, 10 * GIB]
    assert cuda("pci", "A,8,90,1,lost;A,8,90,1") == ["0000:20:00.0"]


def test_a_changed_mask_gets_a_fresh_answer_until_cuda_starts():
    code = """
        import ctypes, os, anydevice as ad
        def look(mask):
            os.environ["CUDA_VISIBLE_DEVICES"] = mask
            print([info.name for info in ad.discover().devices if info.backend == "cuda"])
        look("0,1"), look(""), look("1")
        ctypes.CDLL("libcuda.so.1").cuInit(0)
        look("0")
    """
    lines = python(code, env=machine(UNLIKE)).splitlines()
    assert lines == ["['Large', 'Small']", "[]", "['Small']", "['Small']"]


def test_a_stub_is_named_and_auto_gives_the_cpu():
    gutted = standin.build(
        "libcuda.so.1", ["devices.cpp"], ["-DcuInit=absent", standin.cuda_headers()]
    )
    for folder, fault in [(standin.driver(), "stub"), (gutted, "")]:
        env = machine(libraries=[folder, standin.nvml()], STANDIN_FAULT=fault)
        lines = command("select", "--explain", env=env).stdout.splitlines()
        assert lines[0] == "cpu"
        (note,) = [line for line in lines if line.startswith("  cuda: ")]
        assert "libcuda.so.1 is a stub" in note
        assert fault != "stub" or str(folder) in note


def test_cuda_without_its_library_is_an_error_never_the_cpu():
    result = command("select", "cuda", env=machine(libraries=[standin.nvml()]), status=None)
    if result.stdout.startswith("cuda"):
        pytest.skip("this machine has a real driver")
    assert (result.returncode, result.stdout) == (1, "")
    assert "cuda is not available: no NVIDIA driver" in result.stderr


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("crash", "crashed"),
        ("hang", "did not answer"),
        ("mismatch", "two drivers differ (error 803)"),
    ],
)
def test_a_driver_that_fails_in_the_child_hides_nothing_else(fault, text):
    lines = command("select", "--explain", env=machine(UNLIKE, STANDIN_FAULT=fault)).stdout
    assert lines.startswith("cpu\n")
    assert text in lines


@pytest.mark.parametrize("old", [{"gpus": "V100,16,70,1"}, {"STANDIN_VERSION": 11080}])
def test_what_is_too_old_for_our_kernels_is_left_to_callers_with_their_own(old):
    assert "anydevice's kernels need" in command("select", "--explain", env=machine(**old)).stdout
    assert command("select", env=machine(**old)).stdout == "cpu\n"
    assert command("select", "--backends", "cuda", env=machine(**old)).stdout == "cuda:0\n"


def test_a_card_that_others_have_filled_loses_but_not_one_that_this_process_has():
    code = """
        import os, anydevice as ad
        print(ad.select().device)
        os.environ["STANDIN_GPUS"] = "A,8,90,1,full;A,8,90,1,full;A,8,90,1"
        print(ad.select().device, ad.DeviceConfig().select().device)
        print(ad.select(prefer="free").device)
    """
    env = machine("A,8,90,1,full;A,8,90,1;A,8,90,1", CUDA_DEVICE_ORDER="PCI_BUS_ID")
    assert python(code, env=env).split() == ["cuda:1", "cuda:1", "cuda:1", "cuda:2"]


def test_the_cpu_works_beside_a_full_gpu_without_starting_cuda():
    code = f"""
        import ctypes, anydevice as ad
        print(ad.sum(ad.zeros(3, device=ad.select("cpu").device) + 1).tolist(), {STARTED})
    """
    assert python(code, env=machine("Full,16,90,1,full")) == "3.0 False"


def test_a_child_forked_after_discovery_and_a_threaded_kernel_can_start_cuda():
    code = """
        import ctypes, os, anydevice as ad
        ad.set_num_threads(2)
        ad.discover(), ad.select()
        x = ad.exp(ad.zeros(10**6))
        if os.fork() == 0:
            print(float(ad.sum(x)), ctypes.CDLL("libcuda.so.1").cuInit(0), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(code, env=machine(UNLIKE)) == "1000000.0 0"


def test_masks_are_read_as_torch_reads_them(torch, monkeypatch):
    uuids = [f"GPU-3f2{n}0000-0000-0000-0000-000000000000" for n in range(4)]
    numbers = ["0", "1", "2", "3"] * 3 + [
        "4",
        "-1",
        "-0",
        "+2",
        " 1 ",
        "03",
        "2gpu",
        "",
        "x",
        "1.5",
    ]
    ids = [*uuids, *(uuid[:8] for uuid in uuids), "GPU-3f2", "GPU-9", " GPU-3f21", "1", ""]
    rng = random.Random(0)
    masks = [
        ",".join(rng.choices(rng.choice([numbers, ids]), k=rng.randint(0, 5))) for _ in range(1500)
    ]
    code = """
        import json, os, sys, anydevice as ad
        for mask in json.loads(sys.argv[1]):
            os.environ["CUDA_VISIBLE_DEVICES"] = mask
            seen = ad.select("cuda,cpu").candidates
            print([int(c.info.uuid[7]) for c in seen if c.info.backend == "cuda"])
    """
    env = machine(";".join(["A,8,90,1"] * 4), CUDA_DEVICE_ORDER="PCI_BUS_ID")
    ours = python(code, json.dumps(masks), env=env).splitlines()
    different = 0
    for mask, found in zip(masks, map(json.loads, ours), strict=True):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)
        entries = mask.split(",")
        # torch looks for repeats even past the entry that ends the list; CUDA stops there.
        ends = [i for i, entry in enumerate(entries) if entry in ("4", "GPU-3f2", "GPU-9")]
        if ends:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(entries[: ends[0]]))
        theirs = torch.cuda._parse_visible_devices()
        if mask.startswith("GPU-"):
            theirs = torch.cuda._transform_uuid_to_ordinals(theirs, uuids)
        assert found == theirs, mask
        different += len(found) > 1
    assert different > 100


HOST = {"proc/meminfo": "MemTotal: 1056964608 kB\nMemFree: 1 kB\nMemAvailable: 900000000 kB"}
CGROUPS = {
    "v2": {
        "proc/self/cgroup": "0::/job/step",
        "proc/self/mountinfo": "30 24 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw",
        "sys/fs/cgroup/cgroup.controllers": "cpu memory",
        "sys/fs/cgroup/job/cgroup.controllers": "cpu memory",
        "sys/fs/cgroup/job/cpu.max": "400000 100000",
        "sys/fs/cgroup/job/memory.max": 90 * 10**9,
        "sys/fs/cgroup/job/memory.current": 89 * 10**9,
        "sys/fs/cgroup/job/step/cgroup.controllers": "cpu memory",
        "sys/fs/cgroup/job/step/cpu.max": "max 100000",
        "sys/fs/cgroup/job/step/memory.max": "max",
        "sys/fs/cgroup/job/step/memory.current": 89 * 10**9,
        "sys/fs/cgroup/job/step/memory.stat": f"anon {10**10}\nfile {79 * 10**9}",
    },
    "v1": {
        "proc/self/cgroup": "4:memory:/\n3:cpu,cpuacct:/",
        "proc/self/mountinfo": "31 24 0:27 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": 400000,
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000,
        "sys/fs/cgroup/memory/memory.limit_in_bytes": 90 * 10**9,
        "sys/fs/cgroup/memory/memory.usage_in_bytes": 89 * 10**9,
        "sys/fs/cgroup/memory/memory.stat": f"total_rss {10**10}",
    },
}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (CGROUPS["v2"], [4, 4, 90 * 10**9, 80 * 10**9]),
        (CGROUPS["v1"], [4, 4, 90 * 10**9, 80 * 10**9]),
        ({}, [32, 64, 1008 * GIB, 900000000 * 1024]),
    ],
    ids=["v2", "v1", "none"],
)
def test_the_cpu_is_what_the_cgroup_allows(tmp_path, files, expected):
    code = """
        import anydevice as ad
        cpu = ad.select("cpu").info
        print([ad.get_num_threads(), cpu.cores, cpu.memory_total, cpu.memory_free])
    """
    siblings = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = {siblings.format(cpu): f"{cpu % 32},{cpu % 32 + 32}" for cpu in range(64)}
    cores["proc/self/status"] = "Cpus_allowed_list:\t0-63"
    assert json.loads(python(code, env=sysroot(tmp_path, HOST | cores | files))) == expected


def use(anonymous, files=0, shared=0):
    statistics = f"anon {anonymous * GIB}\nfile {(files + shared) * GIB}\nshmem {shared * GIB}"
    return {"memory.current": (anonymous + files + shared) * GIB, "memory.stat": statistics}


@pytest.mark.parametrize(
    ("job", "step", "total", "free"),
    [
        ({"memory.max": 64 * GIB, **use(61)}, use(1), 64, 3),
        ({"memory.max": 16 * GIB, **use(1, 3, 10)}, use(1), 16, 5),
        ({"memory.max": "max", "memory.high": 4 * GIB, **use(1)}, use(1), 4, 3),
        ({"memory.max": 8 * GIB, **use(6)}, {"cgroup.controllers": "cpu"}, 8, 2),
        ({"memory.max": 8 * GIB, **use(7)}, {"memory.max": 4 * GIB, **use(1)}, 4, 1),
        ({"memory.high": 2 * GIB, **use(3)}, {}, 2, 0),
    ],
    ids=["sibling", "tmpfs", "high", "no controller", "both", "over"],
)
def test_each_cgroup_above_leaves_what_its_descendants_have_not_used(
    tmp_path, job, step, total, free
):
    files = {"proc/self/cgroup": "0::/job/step"}
    for folder, own in [("job", job), ("job/step", step)]:
        files |= {f"sys/fs/cgroup/{folder}/{name}": text for name, text in own.items()}
    [cpu], _ = listed(sysroot(tmp_path, HOST | files), "cpu")
    assert (cpu["memory_total"], cpu["memory_free"]) == (total * GIB, free * GIB)


def amd_files():
    nodes = "sys/class/kfd/kfd/topology/nodes"
    files = {**HOST, "dev/kfd": "", f"{nodes}/0/properties": "cpu_cores_count 16\nsimd_count 0"}
    # Node 3 is another container's card, and node 10 sorts after the others.
    for node, version in [(1, 110000), (2, 90010), (3, 90010), (10, 110003)]:
        minor = 127 + node
        files[f"{nodes}/{node}/properties"] = (
            f"simd_count 192\ngfx_target_version {version}\nlocation_id {node << 8}\ndomain 0\n"
            f"drm_render_minor {minor}\nunique_id {0xAB00 + node << 48}"
        )
        files[f"{nodes}/{node}/mem_banks/0/properties"] = f"heap_type 1\nsize_in_bytes {node * GIB}"
        if node != 3:
            files[f"dev/dri/renderD{minor}"] = ""
    files["sys/class/drm/renderD128/device/product_name"] = "Radeon RX 7900 XTX"
    files["sys/class/drm/renderD128/device/mem_info_vram_used"] = GIB // 4
    apu = {"vram_total": GIB, "vram_used": GIB, "gtt_used": 6 * GIB}
    return files | {f"sys/class/drm/renderD137/device/mem_info_{k}": v for k, v in apu.items()}


def test_amd_cards_come_from_the_kfd_topology(tmp_path):
    cards, _ = listed(sysroot(tmp_path, amd_files()), "rocm")
    fields = ["device", "name", "architecture", "pci", "memory_total", "memory_free", "integrated"]
    assert [[card[field] for field in fields] for card in cards] == [
        ["hip:0", "Radeon RX 7900 XTX", "gfx1100", "0000:01:00.0", GIB, 3 * GIB // 4, False],
        ["hip:1", "AMD GPU gfx90a", "gfx90a", "0000:02:00.0", 2 * GIB, None, False],
        ["hip:2", "AMD GPU gfx1103", "gfx1103", "0000:0a:00.0", 10 * GIB, 3 * GIB, True],
    ]


@pytest.mark.parametrize(
    ("masks", "sizes"),
    [
        ({"ROCR_VISIBLE_DEVICES": "2,1", "HIP_VISIBLE_DEVICES": "1"}, [2]),
        ({"ROCR_VISIBLE_DEVICES": "GPU-ab0a000000000000"}, [10]),
        ({"ROCR_VISIBLE_DEVICES": "2,GPU-AB01000000000000,3,1"}, [10, 1]),
        ({"ROCR_VISIBLE_DEVICES": "0,1,1,2"}, [1, 2]),
        ({"HIP_VISIBLE_DEVICES": "1,1,2"}, [2, 10]),
        ({"CUDA_VISIBLE_DEVICES": "2,0"}, [10, 1]),
        ({"HIP_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": "0"}, []),
    ],
)
def test_rocr_filters_first_and_hip_indexes_what_is_left(tmp_path, masks, sizes):
    cards, note = listed(sysroot(tmp_path, amd_files(), **masks), "rocm")
    assert [card["memory_total"] // GIB for card in cards] == sizes
    assert note.startswith(next(iter(masks)))


def test_an_amd_card_whose_node_cannot_be_opened_is_left_out(tmp_path):
    # Unlike a file without permissions, a folder stops root too.
    files = {name.replace("dev/kfd", "dev/kfd/x"): text for name, text in amd_files().items()}
    cards, note = listed(sysroot(tmp_path, files), "rocm")
    assert cards == [] and note.startswith("/dev/kfd cannot be opened")


INTEGRATED = ("0000:00:02.0", "0x8086", "0x7d55", "i915")
ARCS = [(f"0000:0{bus}:00.0", "0x8086", "0xe20b", "xe") for bus in (3, 5)]
TPUS = [(f"0000:00:0{n}.0", "0x1ae0", chip, "vfio-pci") for n, chip in [(5, "0x63"), (6, "0x76")]]


def pci_machine(root, cards, without_node=(), **variables):
    files, links = dict(HOST), {}
    for number, (address, vendor, device, driver) in enumerate(cards):
        folder, node = f"sys/bus/pci/devices/{address}", f"renderD{128 + number}"
        files |= {f"{folder}/vendor": vendor, f"{folder}/device": device}
        links[f"{folder}/driver"] = f"sys/bus/pci/drivers/{driver}"
        links[f"{folder}/subsystem"] = "sys/bus/pci"
        if driver in ("intel_vpu", "habanalabs"):
            links[f"sys/class/accel/accel{number}/device"] = folder
        elif driver in ("i915", "xe"):
            files[f"{folder}/drm/{node}/dev"] = ""
            files |= {} if number in without_node else {f"dev/dri/{node}": ""}
    return sysroot(root, files, links, **variables)


def test_intel_gpus_tpus_and_npus_come_from_pci_and_the_accel_class(tmp_path):
    others = [
        ("0000:00:04.0", "0x1ae0", "0x0042", "gve"),
        ("0000:00:0b.0", "0x8086", "0x7d1d", "intel_vpu"),
        ("0000:04:00.0", "garbage", "", "none"),
        ("0000:19:00.0", "0x1da3", "0x1020", "habanalabs"),
    ]
    env = pci_machine(tmp_path, [INTEGRATED, *TPUS, *others])
    devices = json.loads(command("list", "--json", env=env).stdout)["devices"]
    fields = ["device", "backend", "target", "pci", "integrated"]
    assert [[d[field] for field in fields] for d in devices if d["target"] != "cpu"] == [
        ["xpu:0", "xpu", "gpu", "0000:00:02.0", True],
        ["xla:0", "xla", "tpu", "0000:00:05.0", False],
        ["xla:1", "xla", "tpu", "0000:00:06.0", False],
        ["hpu:0", "hpu", "npu", "0000:19:00.0", False],
        ["privateuseone:0", "intel-npu", "npu", "0000:00:0b.0", True],
    ]
    assert command("select", "--backends", "cpu,intel-npu", env=env).stdout == "privateuseone:0\n"


@pytest.mark.parametrize(
    ("backend", "settings", "visible"),
    [
        ("xpu", {}, ARCS),
        ("xpu", {"without_node": [1]}, ARCS[1:]),
        ("xpu", {"without_node": [1, 2]}, [INTEGRATED]),
        ("xpu", {"without_node": [0, 1, 2]}, []),
        ("xpu", {"ZE_AFFINITY_MASK": "1"}, ARCS[1:]),
        ("xpu", {"ZE_AFFINITY_MASK": "2"}, [INTEGRATED]),
        ("xpu", {"ONEAPI_DEVICE_SELECTOR": "level_zero:1"}, ARCS[1:]),
        ("xpu", {"ONEAPI_DEVICE_SELECTOR": "*:gpu;!level_zero:1"}, ARCS[:1]),
        ("xpu", {"ONEAPI_DEVICE_SELECTOR": "opencl:*"}, []),
        ("xla", {"TPU_VISIBLE_CHIPS": "1"}, TPUS[1:]),
    ],
)
def test_masks_and_missing_nodes_hide_intel_gpus_and_tpus(tmp_path, backend, settings, visible):
    found, _ = listed(pci_machine(tmp_path, [INTEGRATED, *ARCS, *TPUS], **settings), backend)
    expected = [(f"{backend}:{index}", card[0]) for index, card in enumerate(visible)]
    assert [(info["device"], info["pci"]) for info in found] == expected


def test_lavapipe_is_found_but_is_no_gpu():
    manifests = list(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    if not manifests and "CI" not in os.environ:
        pytest.skip("needs Mesa's lavapipe, which Debian has in mesa-vulkan-drivers")
    env = {"VK_ICD_FILENAMES": manifests[0]}
    [device], _ = listed(env, "vulkan")
    assert (device["name"][:8], device["target"]) == ("llvmpipe", "cpu")
    explanation = command("select", "--explain", "--backends", "vulkan,cpu", env=env).stdout
    assert explanation.startswith("cpu\n")
    assert "it is a software device" in explanation
    assert command("select", "vulkan", env=env).stdout == "vulkan:0\n"
    command("select", "gpu", "--backends", "vulkan", env=env, status=1)


def test_a_request_loads_only_the_libraries_that_it_can_use():
    code = """
        import anydevice as ad
        for request in ("cpu", "auto"):
            ad.select(request)
            maps = open("/proc/self/maps").read()
            print("libcuda" in maps, "libvulkan" in maps)
    """
    assert python(code, env=machine()).splitlines() == ["False False", "True False"]


def test_this_machine_has_a_cpu_and_a_reason_for_each_absent_back_end():
    inventory = ad.discover()
    assert inventory.devices[0].memory_total >= inventory.devices[0].memory_free > 0
    seen = {info.backend for info in inventory.devices} | inventory.notes.keys()
    assert seen >= {"cpu", "cuda", "rocm", "metal", "vulkan", "xpu", "xla"}
