"""Configs from Python and the shell, and their effects. tests/config.rs covers the files."""

import json
import os
import pickle
import random
import subprocess
import sys

import anydevice as ad
import numpy as np
import pytest
import safetensors.numpy
from support import ROOT, command, refused

V1 = ROOT / "tests/fixtures/v1"
CONFIG = ad.DeviceConfig.from_file(V1 / "config.toml")


def test_the_fields_have_accelerates_forms():
    assert CONFIG.max_memory == {0: 20 * 2**30, 1: 1234567, "cpu": 64 * 10**9, "disk": 10**12}
    assert list(CONFIG.device_map.values()) == [0, "disk", "cuda:1", "cpu"]
    assert [CONFIG.device_for(name) for name in ("encoder.layer.0.w", "pooler")] == [0, "cpu"]
    assert (ad.DeviceConfig().device_map, ad.DeviceConfig().max_memory) == (None, None)
    assert ad.DeviceConfig(device_map=" Auto").device_map == "auto"


def test_a_config_survives_a_dict_a_pickle_and_its_repr():
    assert CONFIG.to_dict() == json.loads((V1 / "config.json").read_text()) | {"version": 3}
    copies = [ad.DeviceConfig.from_dict(CONFIG.to_dict()), pickle.loads(pickle.dumps(CONFIG))]
    assert {CONFIG, *copies, eval(repr(CONFIG), vars(ad))} == {CONFIG}
    assert CONFIG != ad.DeviceConfig()  # noqa: SIM300


def test_a_dict_may_hold_devices_and_numpy_integers():
    config = ad.DeviceConfig(device_map={"a": ad.Device("cuda:1")}, max_memory={np.int64(0): 2e9})
    assert (config.device_map, config.max_memory) == ({"a": "cuda:1"}, {0: 2 * 10**9})


def test_a_bad_dict_is_refused():
    with refused(ValueError, 'unknown key "thread"; did you mean "threads"?'):
        ad.DeviceConfig(thread=1)
    with refused(ValueError, "two keys for one device"):
        ad.DeviceConfig(max_memory={0: 1, "0": 2})
    with refused(ValueError, "is not a size"):
        ad.DeviceConfig(min_memory=float("nan"))
    with refused(TypeError, "not set"):
        ad.DeviceConfig(backends={"cpu"})
    endless = {}
    endless["device_map"] = endless
    with refused(ValueError, "limit"):
        ad.DeviceConfig.from_dict(endless)


def test_the_new_forms_read_back_as_they_were_given():
    settings = {
        "prefer": "free",
        "reserve": "15%",
        "max_memory": {1: "90%", "cuda": 2000, "GPU-3f2a": 1000, "selected": "12.5%"},
        "device_map": {"embed": "npu:0", "layers": "mlu", "head": "cpu"},
    }
    config = ad.DeviceConfig(**settings)
    assert {name: getattr(config, name) for name in settings} == settings
    assert eval(repr(config), vars(ad)) == pickle.loads(pickle.dumps(config)) == config
    assert ad.DeviceConfig(prefer="total").to_dict() == ad.DeviceConfig().to_dict()


def test_a_share_of_the_selected_device_is_a_budget():
    share = 100 * 20e6 / ad.select("cpu").info.memory_total
    ad.DeviceConfig(device="cpu", max_memory={"selected": f"{share}%"}).apply()
    assert len(ad.empty(15_000_000, "uint8")) == 15_000_000
    with refused(MemoryError, "max_memory is"):
        ad.empty(25_000_000, "uint8")


def test_the_command_checks_converts_and_resolves(tmp_path):
    for name in ("json", "yaml"):
        converted = command("config", V1.with_name("v3") / "config.toml", "--to", name).stdout
        assert converted == (V1.with_name("v3") / f"config.{name}").read_text()
    node = ROOT / "tests/fixtures/inventories/four-gpu-node.json"
    assert (
        command("select", "--config", V1 / "config.yaml", "--inventory", node).stdout == "cuda:1\n"
    )
    assert CONFIG.select(ad.Inventory.from_file(node)).device == ad.Device("cuda:1")
    (tmp_path / "typo.toml").write_text('device = "cdua,cpu"')
    assert (
        'typo.toml: unknown name "cdua"'
        in command("config", tmp_path / "typo.toml", status=1).stderr
    )


def test_a_budget_counts_live_tensors_and_gives_up_the_cache():
    ad.DeviceConfig(threads=3, max_memory={"cpu": "10MB"}).apply()
    assert ad.get_num_threads() == 3
    held = ad.zeros(6_000_000, "uint8")
    with pytest.raises(
        MemoryError, match=r"max_memory is .*10000000.*\(600\d{4} bytes\) is in use.*5000000"
    ):
        ad.zeros(5_000_000, "uint8")
    del held
    assert len(ad.zeros(9_000_000, "uint8")) == 9_000_000
    ad.DeviceConfig().apply()
    assert len(ad.zeros(20_000_000, "uint8")) == 20_000_000


@pytest.fixture
def sharded(tmp_path):
    shards = {
        "one.safetensors": {"a.w": np.full(1000, 1.0)},
        "two.safetensors": {"b.w": np.full(1000, 2.0)},
    }
    for name, tensors in shards.items():
        safetensors.numpy.save_file(tensors, tmp_path / name)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(
        json.dumps(
            {"metadata": {}, "weight_map": {"a.w": "one.safetensors", "b.w": "two.safetensors"}}
        )
    )
    return index


def test_a_sharded_model_loads_and_disk_tensors_stay_in_their_file(sharded):
    config = ad.DeviceConfig(
        device="cpu", device_map={"b": "disk"}, max_memory={"cpu": 0, "disk": 8000}
    )
    assert float(ad.sum(ad.load_safetensors(sharded)["b.w"])) == 2000
    mapped = ad.load_safetensors(sharded, config, mmap=True)["b.w"]
    assert "two.safetensors" in mapped_files()
    assert float(ad.sum(ad.negative(mapped, out=mapped))) == -2000
    assert float(ad.sum(ad.load_safetensors(sharded)["b.w"])) == 2000
    del mapped
    assert "two.safetensors" not in mapped_files()


def mapped_files():
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    with open("/proc/self/maps") as maps:
        return maps.read()


@pytest.mark.parametrize(
    ("settings", "mmap", "builtin", "text"),
    [
        ({"max_memory": {"cpu": 15999}}, False, MemoryError, "need 15.6 KiB (16000 bytes) on cpu"),
        ({"device_map": "disk", "max_memory": {"disk": 1}}, True, MemoryError, "on disk"),
        ({"device_map": {"b": "disk"}}, False, ValueError, '"b.w" on disk, which needs the mmap'),
        ({"device_map": {"b": 0}}, False, RuntimeError, "on GPU 0, but no GPU was selected"),
        ({"device_map": {"b": "xla"}}, False, RuntimeError, "no back end for xla"),
        ({"device_map": "auto", "max_memory": {"cpu": 9999}}, False, MemoryError, "has no room"),
    ],
)
def test_a_load_that_cannot_finish_does_not_start(sharded, settings, mmap, builtin, text):
    with refused(builtin, text):
        ad.load_safetensors(sharded, ad.DeviceConfig(device="cpu", **settings), mmap=mmap)


def test_an_index_cannot_name_a_file_outside_its_folder(sharded):
    sharded.write_text(json.dumps({"weight_map": {"a.w": "../one.safetensors"}}))
    with refused(ValueError, "outside"):
        ad.load_safetensors(sharded)


@pytest.mark.skipif(sys.platform != "linux", reason="slows reads with a preloaded library")
def test_a_long_load_shows_progress_on_a_terminal_only(sharded):
    import standin

    slow = standin.build("libslow.so", ["slow_reads.cpp"], ["-ldl"]) / "libslow.so"
    load = [sys.executable, "-c", f"import anydevice; anydevice.load_safetensors({str(sharded)!r})"]
    env = {**os.environ, "LD_PRELOAD": str(slow), "TERM": "xterm"}
    screen, terminal = os.openpty()
    subprocess.run(load, env=env, stderr=terminal, check=True)
    os.write(terminal, b"end")
    assert b"loading weights" in os.read(screen, 4096)
    assert subprocess.run(load, env=env, capture_output=True, check=True).stderr == b""


@pytest.mark.peers
def test_sizes_and_look_ups_agree_with_accelerate():
    from accelerate.utils import convert_file_size_to_int
    from accelerate.utils.modeling import _get_param_device

    rng = random.Random(0)
    units = ["KB", "kB", "MB", "GB", "KiB", "MiB", "GiB", "gib"]
    for _ in range(500):
        number = rng.choice([rng.randrange(2000), rng.randrange(800) / 8])
        text = f"{number}{rng.choice(['', ' '])}{rng.choice(units)}"
        config = ad.DeviceConfig(min_memory=text)
        assert config.min_memory == convert_file_size_to_int(text), text
        assert config.min_memory == convert_file_size_to_int(config.to_dict()["min_memory"])

    def name(most):
        return ".".join(rng.choices(["layers", "1", "18", "mlp"], k=rng.randint(0, most)))

    for _ in range(500):
        device_map = {name(3): index for index in range(6)}
        config, wanted = ad.DeviceConfig(device_map=device_map), name(4) + ".weight"
        try:
            theirs = _get_param_device(wanted, device_map)
        except ValueError:
            theirs = None
        assert config.device_for(wanted) == theirs


@pytest.mark.peers
def test_transformers_takes_our_map_with_part_of_the_model_on_disk(tmp_path, torch):
    from transformers import AutoModel

    device_map = {"embeddings": "cpu", "pooler": "cpu"}
    device_map |= {f"encoder.layer.{n}": "CPU" if n < 4 else "disk" for n in range(6)}
    ad.DeviceConfig(device_map=device_map, max_memory={"cpu": "2 GiB", "disk": "1TB"}).save(
        tmp_path / "d.yaml"
    )
    config = ad.DeviceConfig.from_file(tmp_path / "d.yaml")

    name, tokens = "sentence-transformers/all-MiniLM-L6-v2", torch.tensor([[101, 7592, 102]])
    split = AutoModel.from_pretrained(
        name, device_map=config.device_map, max_memory=config.max_memory, offload_folder=tmp_path
    )
    assert split.hf_device_map["encoder.layer.5"] == "disk"
    assert split.encoder.layer[5].output.dense.weight.is_meta
    torch.testing.assert_close(split(tokens)[0], AutoModel.from_pretrained(name)(tokens)[0])
