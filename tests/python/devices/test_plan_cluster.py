"""Plans that count caches, span hosts and read only headers."""

import json
import math
import random
import struct
from collections import Counter

import anydevice as ad
import models
import numpy as np
import pytest
from support import ROOT, command, refused

pytestmark = pytest.mark.filterwarnings("error")
INVENTORIES = ROOT / "tests/fixtures/inventories"
GIB = 2**30
MODULES = ["model.embed_tokens", *(f"model.layers.{n}" for n in range(10)), "lm_head"]


def header_of(path, sizes):
    """A safetensors file that ends after its header."""
    entries, end = {}, 0
    for name, size in sizes.items():
        entries[name] = {"dtype": "U8", "shape": [size], "data_offsets": [end, end := end + size]}
    text = json.dumps(entries).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text)
    return path


@pytest.fixture
def model(tmp_path):
    return header_of(tmp_path / "model.safetensors", {f"{name}.weight": 1000 for name in MODULES})


@pytest.fixture
def host(tmp_path):
    def make(cpu, *gpus):
        devices = [{"device": "cpu", "backend": "cpu", "target": "cpu", "memory_total": cpu}]
        for index, size in enumerate(gpus):
            gpu = {"device": f"cuda:{index}", "backend": "cuda", "target": "gpu"}
            devices.append(gpu | {"memory_total": size})
        text = json.dumps({"devices": [device | {"name": ""} for device in devices]})
        (tmp_path / "host.json").write_text(text)
        return ad.Inventory.from_file(tmp_path / "host.json")

    return make


def config(device_map="auto", **settings):
    return ad.DeviceConfig(device_map=device_map, reserve=0, **settings)


def plan_of(model, machine, **settings):
    # A mapped load needs none of the host's memory on the way to a GPU.
    return config(**settings).plan(model, machine, mmap=True)


def counts(plan):
    return dict(Counter(plan.device_map.values()))


def test_each_block_takes_its_cache_to_its_device(model, host):
    machine = host(10**6, 7000, 7000)
    assert counts(plan_of(model, machine, device_map="sequential")) == {"cuda:0": 7, "cuda:1": 5}
    plan = plan_of(model, machine, device_map="sequential", reserve_per_block=200)
    assert plan.bytes == {"cuda:0": 6000, "cuda:1": 6000}
    assert plan.explain().count("less a reserve of 0, less 1000 B of caches") == 2


def test_a_block_on_disk_or_mapped_has_its_cache_on_the_cpu(model, host):
    with_disk = {"max_memory": {"disk": "1MB"}, "reserve_per_block": 100}
    assert counts(plan_of(model, host(3500), **with_disk)) == {"cpu": 2, "disk": 10}
    for settings in with_disk, {"reserve_per_block": 100}:
        with refused(MemoryError, 'of weights and caches has no room, from "model.layers.9" on'):
            plan_of(model, host(999), **settings)


def test_a_map_by_hand_is_held_to_the_caches_too(model, host):
    settings = {"device_map": {"": 0, "model.layers.9": "cpu"}, "reserve_per_block": 100}
    assert plan_of(model, host(10**6, 11_900), **settings).bytes["cuda:0"] == 11_000
    with refused(MemoryError, "the weights and caches need 11.6 KiB (11900 bytes) on cuda:0"):
        plan_of(model, host(10**6, 11_899), **settings)


@pytest.mark.parametrize(
    ("others", "room", "on_cpu"),
    [
        ({"embed": 500, "lm_head": 500}, 4000, []),
        ({"embed": 500, "lm_head": 500}, 3999, ["embed"]),
        ({"embed": 500, "embed_per_layer": 9000}, 3500, ["embed_per_layer"]),
        # A table that is the head too is read whole, like a block.
        ({"embed": 1000}, 3000, ["layers.2"]),
        ({"embed": 9000}, 3000, ["embed"]),
        ({"patch_embed": 1000, "head": 0}, 3000, ["layers.2", "head"]),
    ],
)
def test_a_table_makes_room_for_the_blocks(others, room, on_cpu, host, tmp_path):
    sizes = {f"layers.{n}": 1000 for n in range(3)} | others
    model = header_of(tmp_path / "a.safetensors", {f"{k}.weight": v for k, v in sizes.items()})
    placed = plan_of(model, host(10**6, room)).device_map
    assert [name for name, device in placed.items() if device == "cpu"] == on_cpu


def test_the_hosts_gpus_fill_before_any_cpu(model, host):
    def shares(*hosts, **settings):
        return [counts(plan) for plan in config(**settings).plan_cluster(model, hosts, mmap=True)]

    both = [{"cuda:0": 4, "cuda:1": 4}, {"cuda:0": 4}]
    assert shares(host(10**6, 5000, 5000), host(10**6, 5000)) == both
    assert shares(host(10**6), host(10**6, 10**6)) == [{}, {"cuda:0": 1}]
    tight = shares(*[host(10**6, 3000)] * 3, max_memory={"disk": 0})
    assert [share["cuda:0"] for share in tight] == [3, 3, 3]


def test_hosts_without_gpus_follow_the_strategy(model, host):
    hosts = [host(9000)] * 3
    for strategy, expected in ("auto", [4, 4, 4]), ("sequential", [9, 3, 0]):
        plans = config(strategy).plan_cluster(model, hosts)
        assert [len(plan.modules) for plan in plans] == expected
        assert [name for plan in plans for name in plan.modules] == MODULES


def test_the_shares_load_each_tensor_once(host, tmp_path):
    rng = random.Random(34)
    names = ["scale", "model.gate", "model.embed.weight", "model.norm.weight", "head.weight"]
    names += ["head.weight.absmax", *(f"model.layers.{n}.{p}" for n in (1, 2, 10) for p in "ab")]
    for _ in range(60):
        tensors = {name: np.zeros(rng.randrange(1, 99), "u1") for name in rng.sample(names, 8)}
        ad.save_safetensors(path := tmp_path / "model.safetensors", tensors)
        hosts = [host(rng.randrange(500, 900)) for _ in range(rng.randint(2, 5))]
        plans = ad.DeviceConfig(reserve_per_block=9).plan_cluster(path, hosts)
        shares = [ad.load_safetensors(path, only=plan.modules) for plan in plans]
        assert sorted(name for share in shares for name in share) == sorted(tensors)
        sizes = [sum(tensor.nbytes for tensor in share.values()) for share in shares]
        assert sizes == [sum(plan.bytes.values()) for plan in plans]


def test_the_rank_that_plans_changes_nothing(model, host, monkeypatch):
    hosts = [host(10**6, 4000, 4000)] * 2
    alone = config().plan_cluster(model, hosts)
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert config().plan_cluster(model, hosts) == alone


def test_what_a_cluster_cannot_do_is_named(model, host, tmp_path):
    with refused(ValueError, "at least one host"):
        config().plan_cluster(model, [])
    with refused(ValueError, "a device_map cannot name hosts"):
        config({"lm_head": 0}).plan_cluster(model, [host(1)])
    with refused(MemoryError, 'from "model.layers.6" on; cpu of host 0 has room for 2.9 KiB'):
        config().plan_cluster(model, [host(3000), host(4000)])
    with refused(RuntimeError, "host 1: "):
        config(device="cuda").plan_cluster(model, [host(1, 10**6), host(1)])
    many = header_of(tmp_path / "many.safetensors", {f"{n}": 1 for n in range(5000)})
    with refused(ValueError, "5000 modules times 1000 devices is over the limit"):
        config().plan_cluster(many, [host(99)] * 1000)
    with refused(ValueError, "would not count reserve_per_block"):
        config(reserve_per_block=1).for_transformers(inventory=host(1, 1))


def test_a_header_is_enough_to_plan_but_not_to_load(model, host, tmp_path):
    whole = models.SmallLlama(tmp_path).path
    sizes = [own.nbytes for own in ad.load_gguf(whole).tensors.values()]
    (start := tmp_path / "start.gguf").write_bytes(whole.read_bytes()[: -sum(sizes)])
    assert config().plan(start, host(10**6)) == config().plan(whole, host(10**6))
    for load, path in (ad.load_gguf, start), (ad.load_safetensors, model):
        with refused(ValueError, "is it complete"):
            load(path)
    model.write_bytes(model.read_bytes()[:-1])
    with refused(ValueError, "ends inside its header"):
        config().plan(model)


def test_the_command_places_70b_with_a_32k_cache_over_two_hosts(tmp_path):
    shapes = {
        "model.embed_tokens": (128256, 8192),
        "model.norm": (8192,),
        "lm_head": (128256, 8192),
    }
    for n in range(80):
        block = {"qkv": (10240, 8192), "o": (8192, 8192), "mlp": (3, 28672, 8192)}
        shapes |= {f"model.layers.{n}.{name}": shape for name, shape in block.items()}
    sizes = {f"{name}.weight": 2 * math.prod(shape) for name, shape in shapes.items()}
    model = header_of(tmp_path / "70b.safetensors", sizes)
    # A block has 8 heads of 128 halves for each of 32,768 keys, and as many for the values.
    config(reserve_per_block="128MiB", max_memory=dict.fromkeys(range(4), "44GiB")).save(
        file := tmp_path / "devices.toml"
    )
    hosts = [INVENTORIES / f"{name}.json" for name in ("four-gpu-node", "mixed-workstation")]
    options = ["plan", model, "--config", file, *(f"--inventory={path}" for path in hosts)]
    plans = json.loads(command(*options, "--json").stdout)
    assert sum(sum(plan["bytes"].values()) for plan in plans) == sum(sizes.values())
    for plan in plans:
        blocks = Counter(to for name, to in plan["device_map"].items() if "layers" in name)
        assert blocks and "cpu" not in blocks
        assert all(plan["bytes"][to] + count * GIB / 8 <= 44 * GIB for to, count in blocks.items())
    assert "by auto on host 1\n" in command(*options).stdout
