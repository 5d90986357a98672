"""Plans, from Python and the shell. src/placement/split.rs compares the splits with brute force."""

import functools
import json
import pickle
import random
import warnings
from collections import Counter

import anydevice as ad
import numpy as np
import pytest
import safetensors.numpy
import standin
from support import ROOT, command, python, refused

pytestmark = pytest.mark.filterwarnings("error")
INVENTORIES = ROOT / "tests/fixtures/inventories"
NODE = ad.Inventory.from_file(INVENTORIES / "four-gpu-node.json")
WORKSTATION = ad.Inventory.from_file(INVENTORIES / "mixed-workstation.json")
# Twelve modules of 1,000 bytes, in the order of the activations.
MODULES = ["model.embed_tokens", *(f"model.layers.{n}" for n in range(10)), "lm_head"]


def save(path, sizes):
    tensors = {name: np.ones(size // 4, "f4") for name, size in sizes.items()}
    safetensors.numpy.save_file(tensors, path)
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    sizes = {f"{module}.{name}": 500 for module in MODULES for name in ("weight", "bias")}
    return save(tmp_path_factory.mktemp("plan") / "model.safetensors", sizes)


def inventory(folder, *gpus, host=10**6):
    cpu = {"device": "cpu", "backend": "cpu", "target": "cpu", "name": "", "memory_total": host}
    usual = {"backend": "cuda", "target": "gpu", "name": ""}
    devices = [{"device": f"cuda:{index}", **usual, **gpu} for index, gpu in enumerate(gpus)]
    (folder / "machine.json").write_text(json.dumps({"devices": [cpu, *devices]}))
    return ad.Inventory.from_file(folder / "machine.json")


def plan_of(model, machine=NODE, device_map="auto", **settings):
    return ad.DeviceConfig(device_map=device_map, **{"reserve": 0} | settings).plan(model, machine)


@pytest.mark.parametrize(
    ("strategy", "counts"),
    [
        ("sequential", [10, 2]),
        ("auto", [5, 5, 2]),
        ("balanced", [5, 5, 2]),
        ("balanced_low_0", [0, 8, 4]),
    ],
)
def test_each_strategy_keeps_the_modules_in_order(model, tmp_path, strategy, counts):
    machine = inventory(tmp_path, *({"memory_total": size} for size in (10_000, 10_000, 5_000)))
    plan = plan_of(model, machine, strategy)
    devices = [f"cuda:{index}" for index, count in enumerate(counts) for _ in range(count)]
    assert list(plan.device_map.items()) == list(zip(MODULES, devices, strict=True))
    assert plan.bytes == {device: 1000 * count for device, count in Counter(devices).items()}


def test_random_models_are_placed_whole_within_their_rooms_or_cannot_be(tmp_path):
    rng, outcomes = random.Random(18), Counter()
    for _ in range(300):
        blocks = [[4 * rng.randrange(30) for _ in "ab"] for _ in range(rng.randint(1, 12))]
        sizes = {f"h.{n}.w{i}": size for n, own in enumerate(blocks) for i, size in enumerate(own)}
        gpus = [{"memory_total": 999, "memory_free": rng.randrange(600)} for _ in range(3)]
        budgets = {name: rng.randrange(500) for name in rng.sample(["cuda:1", "disk"], 1)}
        rooms = {f"cuda:{index}": gpu["memory_free"] for index, gpu in enumerate(gpus)}
        rooms = {name: min(room, budgets.get(name, room)) - 116 for name, room in rooms.items()}
        rooms = {name: max(room, 0) for name, room in rooms.items()}
        rooms |= {"cpu": 184, "disk": budgets.get("disk", -1)}
        left = [sum(block) for block in blocks]
        for room in rooms.values():
            while left and left[0] <= room:
                room -= left.pop(0)
        strategy = rng.choice(["sequential", "balanced", "balanced_low_0"])
        arguments = save(tmp_path / "m.safetensors", sizes), inventory(tmp_path, *gpus, host=300)
        outcomes[bool(left)] += 1
        if left:
            with refused(MemoryError, "has no room"):
                plan_of(*arguments, strategy, reserve=116, max_memory=budgets)
            continue
        plan = plan_of(*arguments, strategy, reserve=116, max_memory=budgets)
        placed = list(map(ad.DeviceConfig(device_map=plan.device_map).device_for, sizes))
        assert placed[::2] == placed[1::2] == sorted(placed[::2], key=list(rooms).index)
        for name, room in rooms.items():
            held = sum(
                size for size, own in zip(sizes.values(), placed, strict=True) if own == name
            )
            assert plan.bytes.get(name, 0) == held <= max(room, 0)
    assert min(outcomes.values()) > 30


def test_the_explanation_has_a_bar_and_a_reason_for_each_device(model):
    config = ad.DeviceConfig(
        device="cuda:1", device_map="auto", max_memory={1: 10_000, "cpu": 4000, "disk": 1000}
    )
    assert config.plan(model, NODE, mmap=True).explain().splitlines()[:9] == [
        "placed 24 tensors of 11.7 KiB by auto",
        "  cuda:1 [####################]    8.8 KiB 100% of 8.8 KiB",
        "         9 modules, from model.layers.0 to model.layers.8",
        "         room: 9.8 KiB of max_memory, less a reserve of 10%",
        "  cpu    [#################...]    2.9 KiB  84% of 3.5 KiB",
        "         model.embed_tokens, model.layers.9, lm_head",
        "         room: 3.9 KiB of max_memory, less a reserve of 10%",
        "  disk   [....................]        0 B   0% of 1000 B",
        "         room: 1000 B of max_memory",
    ]


def test_what_does_not_fit_goes_to_the_disk_only_if_that_is_listed(model):
    budgets = {0: 2000, 1: 0, 2: 0, 3: 1999, "cpu": 3500}
    with refused(MemoryError, "(6000 bytes) of the model's 11.7 KiB has no room"):
        plan_of(model, max_memory=budgets)
    plan = plan_of(model, max_memory=budgets | {"disk": "1GB"})
    assert plan.bytes == {"cuda:0": 2000, "cuda:3": 1000, "cpu": 3000, "disk": 6000}


def test_a_budget_can_be_a_share_a_uuid_or_the_selected_device(model, tmp_path):
    gpus = [{"memory_total": 10_000, "uuid": f"GPU-{name}"} for name in ("a1", "a2", "b3")]
    machine = inventory(tmp_path, *gpus)
    budgets = {"selected": "10%", "gpu-A2": 2000, 1: "90%", "GPU-b": "30%"}
    plan = plan_of(model, machine, max_memory=budgets)
    assert plan.bytes == {"cuda:0": 1000, "cuda:1": 2000, "cuda:2": 3000, "cpu": 6000}
    with refused(ValueError, "matches both cuda:0 and cuda:1"):
        plan_of(model, machine, max_memory={"GPU-a": 1})


def test_a_card_that_two_back_ends_see_counts_once(model, tmp_path):
    card = {"memory_total": 5000, "pci": "0000:01:00.0"}
    machine = inventory(tmp_path, card, card | {"device": "vulkan:0", "backend": "vulkan"})
    assert plan_of(model, machine, backends="all").bytes == {"cuda:0": 5000, "cpu": 7000}


def test_an_integrated_gpu_and_the_cpu_share_their_memory(model, tmp_path):
    machine = inventory(tmp_path, {"memory_total": 8000, "integrated": True}, host=10_500)
    plan = plan_of(model, machine, max_memory={"disk": "1GB"})
    assert plan.bytes == {"cuda:0": 8000, "cpu": 2000, "disk": 2000}


def test_a_gpu_of_unknown_size_is_used_only_with_a_budget(model, tmp_path):
    machine = inventory(tmp_path, {})
    with pytest.warns(ad.AnydeviceWarning, match="cuda:0 is not used, as its memory is not known"):
        assert plan_of(model, machine).device_map == {"": "cpu"}
    assert plan_of(model, machine, max_memory={0: "1MB"}).device_map == {"": "cuda:0"}


def test_ranks_share_out_the_gpus(model, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    plan = plan_of(model)
    assert list(plan.bytes) == ["cuda:1", "cuda:3"]
    assert "not cuda:2: it is another rank's, with LOCAL_RANK=1 of 2" in plan.explain()


def test_dtype_and_only_change_the_sizes(model):
    config = ad.DeviceConfig(device="cpu", device_map="auto")
    assert config.plan(model, dtype="float16", only="model.layers").bytes == {"cpu": 5000}


def test_an_explicit_map_is_checked(model):
    plan = plan_of(model, device_map={"model.layers": 2, "lm_head": "cpu"})
    assert plan.device_map == {"model.layers": "cuda:2", "lm_head": "cpu", "": "cuda:1"}
    with refused(RuntimeError, "cuda:7 is not available (found cpu, cuda:0,"):
        plan_of(model, device_map={"lm_head": 7})
    with refused(MemoryError, "(12000 bytes) on cuda:1, which has 1000 B of max_memory"):
        plan_of(model, device_map=1, max_memory={1: 1000})
    with pytest.warns(ad.AnydeviceWarning, match="gives 1 500GiB, but cuda:1 has only 80.0 GiB"):
        plan_of(model, device_map=1, max_memory={1: "500GiB"})
    with pytest.warns(ad.AnydeviceWarning, match="max_memory lists 7, which is no device here"):
        plan_of(model, max_memory={7: 1})


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ("transformer.model.layers.1", '; did you mean "model.layers.1"?'),
        ("layers.1", '; did you mean "model.layers.1"?'),
        ("model.layer.3", '; did you mean "model.layers.3"?'),
        ("model.layers.10", ""),
    ],
)
def test_a_misspelt_key_is_an_error_unless_it_can_change_nothing(model, key, advice):
    expected = f'device_map lists "{key}", which matches no tensor{advice}'
    around = {"model": "disk", "lm_head": "cpu"}
    for rest, only in [({}, None), ({"": "disk"}, None), ({}, "lm_head"), (around, None)]:
        config = ad.DeviceConfig(device="cpu", device_map={key: "cpu"} | rest)
        for use in (config.plan, functools.partial(ad.load_safetensors, config=config)):
            with refused(ValueError, expected):
                use(model, only=only)
    for rest in ({"": "cpu"}, dict.fromkeys(MODULES, "disk")):
        config = ad.DeviceConfig(device="cpu", device_map={key: "cpu"} | rest)
        with warnings.catch_warnings(record=True, action="always") as given:
            config.plan(model), ad.load_safetensors(model, config, mmap=True)
        assert [str(warning.message) for warning in given] == [expected] * 2


def test_a_key_may_name_a_module_that_only_leaves_out(model):
    config = ad.DeviceConfig(device="cpu", device_map={"lm_head": "disk"})
    assert config.plan(model, only="model").bytes == {"cpu": 11_000}


def test_bare_cuda_is_the_ranks_card_in_a_map_and_in_a_budget(model, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert plan_of(model, device_map={"model": "cuda", "": "cpu"}).bytes.keys() == {"cuda:2", "cpu"}
    with refused(MemoryError, "on cuda:2, which has 1000 B of max_memory"):
        plan_of(model, device_map=None, max_memory={"cuda": 1000})


@standin.linux_only
def test_the_loader_and_the_budgets_follow_the_rank(model):
    code = """
        import sys, anydevice as ad
        config = ad.DeviceConfig(device_map="cuda", max_memory={"cuda": 20_000})
        config.apply()
        print({str(t.device) for t in ad.load_safetensors(sys.argv[1], config).values()})
        print({str(t.device) for t in ad.load_safetensors(sys.argv[1], device="cuda:1").values()})
        for device in ("cuda:0", "cuda:1"):
            try:
                print(len(ad.empty(30_000, "uint8", device)))
            except MemoryError:
                print("full")
    """
    printed = python(code, model, env=standin.running_machine("A,8,90,1;A,8,90,1", LOCAL_RANK=1))
    assert printed.split() == ["{'cuda:1'}", "{'cuda:1'}", "30000", "full"]


def test_a_budget_holds_under_each_of_a_cards_names(model, tmp_path):
    card = {"memory_total": 99_000, "pci": "0000:01:00.0"}
    views = [{"device": "hip:0", "backend": "rocm"}, {"device": "vulkan:0", "backend": "vulkan"}]
    machine = inventory(tmp_path, *(card | view for view in views))
    assert plan_of(model, machine, max_memory={"hip:0": 5000}).bytes["vulkan:0"] == 5000


def test_a_name_of_a_million_parts_is_planned(tmp_path):
    # At a cost of its square, this would take many minutes.
    path = save(tmp_path / "m.safetensors", {"a." * 10**6 + "0.w": 4})
    assert plan_of(path, device="cpu").bytes == {"cpu": 4}


def test_a_plan_pickles_and_the_command_prints_the_same(model, tmp_path):
    config = ad.DeviceConfig(device_map="auto", backends="all", max_memory={0: 6000})
    config.save(tmp_path / "devices.toml")
    plan = config.plan(model, WORKSTATION)
    assert plan.bytes == {"hip:0": 5000, "cpu": 7000}
    assert pickle.loads(pickle.dumps(plan)) == plan
    options = [model.parent, "--config", tmp_path / "devices.toml"]
    options += ["--inventory", INVENTORIES / "mixed-workstation.json"]
    assert command("plan", *options).stdout == plan.explain() + "\n"
    assert json.loads(command("plan", *options, "--json").stdout)["device_map"] == plan.device_map
    assert "absent" in command("plan", tmp_path / "absent", status=1).stderr


@pytest.mark.parametrize("start", ["\x1b[", "\x9b", '\x7f\x9b"\\'])
def test_a_name_cannot_command_the_terminal(tmp_path, start):
    name = f"{start}2J"
    path = save(tmp_path / "m.safetensors", {f"{name}.w": 1000, "b.w": 1000})
    plan = plan_of(path, device_map="sequential", max_memory={0: 1000})
    assert name in json.loads(plan.to_json())["device_map"]
    machine = inventory(tmp_path, {"name": name})
    texts = [plan.explain(), plan.to_json(), machine.to_json(), ad.select("gpu", machine).to_json()]
    texts.append(command("select", "--json", "--inventory", tmp_path / "machine.json").stdout)
    config = ad.DeviceConfig(device_map=plan.device_map)
    for file in (tmp_path / f"c.{suffix}" for suffix in ("json", "toml", "yaml")):
        config.save(file)
        assert ad.DeviceConfig.from_file(file) == config
        texts.append(command("config", file).stdout)
    assert ["2J" in text and text.replace("\n", "").isprintable() for text in texts] == [True] * 8


@standin.linux_only
def test_planning_starts_no_device_and_the_loader_follows_the_plan(model):
    code = """
        import ctypes, sys, anydevice as ad
        config = ad.DeviceConfig(device_map="auto", max_memory={0: 5000, 1: 3000, "cpu": "1MB"})
        plan = config.plan(sys.argv[1])
        assert ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != 0
        planned = ad.DeviceConfig(device_map=plan.device_map)
        for name, tensor in ad.load_safetensors(sys.argv[1], config).items():
            assert (str(tensor.device), tensor.tolist()) == (planned.device_for(name), [1] * 125)
        print(plan.bytes)
    """
    printed = python(code, model, env=standin.running_machine("A,8,90,1;A,8,90,1"))
    assert printed == "{'cuda:0': 4000, 'cuda:1': 2000, 'cpu': 6000}"


@pytest.mark.peers
@pytest.mark.parametrize(
    ("name", "used"),
    [
        ("cpu-only", ["cpu", "disk"]),
        ("four-gpu-node", ["cuda:0", "cuda:1", "cuda:2", "cuda:3", "cpu", "disk"]),
        ("mixed-workstation", ["hip:0", "cpu", "disk"]),
    ],
)
def test_smollm2_is_placed_on_each_sample_inventory(name, used, tmp_path):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors")
    budgets = {0: 70e6, "cpu": 100e6, "disk": 300e6}
    budgets |= dict.fromkeys([1, 2, 3], 60e6) if name == "four-gpu-node" else {}
    ad.DeviceConfig(device_map="auto", backends="all", max_memory=budgets).save(tmp_path / "c.yaml")
    options = ["--config", tmp_path / "c.yaml", "--inventory", INVENTORIES / f"{name}.json"]
    plan = json.loads(command("plan", path, *options, "--json").stdout)
    assert list(plan["bytes"]) == used
    assert sum(plan["bytes"].values()) == 2 * 134_515_008
    for place, size in plan["bytes"].items():
        assert size <= budgets[int(place[-1]) if ":" in place else place]
    layers = [f"model.layers.{n}" for n in range(30)]
    assert list(plan["device_map"]) == ["model.embed_tokens", *layers, "model.norm"]
