"""What `load_safetensors` loads: a folder's checkpoint, some modules, or another dtype."""

import json

import anydevice as ad
import numpy as np
import pytest
from safetensors.numpy import save_file
from support import refused

ONES = np.ones(1024, np.float32)


def sharded(folder, stem="model"):
    names = {f"layer.{i}.weight": f"{stem}-0000{i}-of-00002.safetensors" for i in (1, 2)}
    for name, shard in names.items():
        save_file({name: ONES}, folder / shard)
    (folder / f"{stem}.safetensors.index.json").write_text(json.dumps({"weight_map": names}))
    return names


@pytest.mark.parametrize("stem", ["model", "diffusion_pytorch_model"])
def test_a_folder_gives_its_index_or_its_one_file(tmp_path, stem):
    save_file({"w": ONES}, tmp_path / f"{stem}.safetensors")
    (tmp_path / f"._{stem}.safetensors").write_bytes(b"macOS")
    assert list(ad.load_safetensors(tmp_path)) == ["w"]
    (tmp_path / f"{stem}.safetensors").rename(tmp_path / "consolidated.safetensors")
    assert sharded(tmp_path, stem).keys() == ad.load_safetensors(f"{tmp_path}/").keys()


@pytest.mark.parametrize("index", ["safetensors.index.fp16.json", "safetensors.fp16.index.json"])
def test_a_variant_loads_if_it_is_the_folders_only_checkpoint(tmp_path, index):
    names = sharded(tmp_path, "model.fp16")
    (tmp_path / "model.fp16.safetensors.index.json").rename(tmp_path / f"model.{index}")
    assert ad.load_safetensors(tmp_path).keys() == names.keys()
    save_file({"w": ONES}, tmp_path / "model.bf16.safetensors")
    with refused(ValueError, "several checkpoints"):
        ad.load_safetensors(tmp_path)
    save_file({"usual": ONES}, tmp_path / "diffusion_pytorch_model.safetensors")
    assert list(ad.load_safetensors(tmp_path)) == ["usual"]


def test_a_device_takes_the_place_of_a_config(tmp_path):
    sharded(tmp_path)
    assert [t.device for t in ad.load_safetensors(tmp_path, device="cpu:0").values()] == ["cpu"] * 2
    with refused(RuntimeError, "xla:0 is not available"):
        ad.load_safetensors(tmp_path, device="xla")
    with refused(ValueError, "give a config or a device, not both"):
        ad.load_safetensors(tmp_path, ad.DeviceConfig(), device="cpu")
    ad.DeviceConfig(max_memory={"cpu": 5000}).apply()
    with refused(MemoryError, "(8192 bytes) more is needed"):
        ad.load_safetensors(tmp_path, device="cpu")


def test_a_folder_without_one_clear_checkpoint_is_refused(tmp_path):
    with refused(FileNotFoundError, "the folder has no .safetensors file"):
        ad.load_safetensors(tmp_path)
    save_file({"w": ONES}, tmp_path / "model-00001-of-00002.safetensors")
    with refused(ValueError, "is a shard, but there is no index"):
        ad.load_safetensors(tmp_path)
    for name in "ab":
        save_file({"w": ONES}, tmp_path / f"{name}.safetensors")
    with refused(ValueError, 'several checkpoints, such as "a.safetensors" and "b.safetensors"'):
        ad.load_safetensors(tmp_path)


def test_only_matches_whole_modules_and_gets_round_a_foreign_dtype(tmp_path):
    saved = {"h.1.w": ONES, "h.10.w": ONES, "head": ONES, "rotary": ONES.astype(np.complex64)}
    save_file(saved, tmp_path / "model.safetensors")
    with refused(TypeError, '"rotary" is C64'):
        ad.load_safetensors(tmp_path)
    with refused(TypeError, "list their modules in only"):
        ad.load_safetensors(tmp_path, only="")
    for only, names in [("h.1", ["h.1.w"]), ({"h", "head"}, ["h.1.w", "h.10.w", "head"]), ([], [])]:
        assert list(ad.load_safetensors(tmp_path, only=only)) == names
    with refused(ValueError, 'only lists "hed", which matches no tensor; did you mean "head"?'):
        ad.load_safetensors(tmp_path, only=["h.1.w", "hed"])
    with refused(TypeError, "each name in only must be a string, not int"):
        ad.load_safetensors(tmp_path, only=1)


def test_only_needs_just_the_shards_that_hold_its_tensors(tmp_path):
    (tmp_path / sharded(tmp_path)["layer.2.weight"]).unlink()
    assert list(ad.load_safetensors(tmp_path, only=["layer.1"])) == ["layer.1.weight"]


@pytest.mark.parametrize("mmap", [False, True])
def test_dtype_casts_the_floats_and_is_what_a_budget_counts(tmp_path, mmap):
    save_file({"a": ONES, "b": ONES, "ids": np.uint16([7])}, tmp_path / "model.safetensors")

    def load(dtype, budget):
        config = ad.DeviceConfig(device="cpu", max_memory={"cpu": budget})
        return ad.load_safetensors(tmp_path, config, mmap=mmap, dtype=dtype)

    # Without a mapping, one tensor at a time is also held as the file has it.
    needed = 2 * 2048 + (0 if mmap else 4096 + 2)
    loaded = load("bfloat16", needed)
    assert [(t.dtype, t[0].item()) for t in loaded.values()] == [
        ("bfloat16", 1),
        ("bfloat16", 1),
        ("uint16", 7),
    ]
    with refused(MemoryError, f"({needed} bytes) on cpu"):
        load("bfloat16", needed - 1)
    with refused(TypeError, "must be a float dtype, not int8"):
        load("int8", needed)


def test_a_tensor_on_disk_cannot_be_cast(tmp_path):
    sharded(tmp_path)
    config = ad.DeviceConfig(device_map={"layer.1": "cpu", "layer.2": "disk"})
    assert len(ad.load_safetensors(tmp_path, config, mmap=True, dtype="float32")) == 2
    with refused(ValueError, 'leaves "layer.2.weight" on disk, where it cannot be cast'):
        ad.load_safetensors(tmp_path, config, mmap=True, dtype="float16")
