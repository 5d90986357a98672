"""The loaders and the planner under many threads, forks, Ctrl-C, exit and too little memory."""

import json
import struct
import sys

import models
import numpy as np
import pytest
import safetensors.numpy
from stresses import START, STRESSES
from support import MEMORY, ROOT, python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads /proc")

# It ends with JOBS, each of which gives a value that can be compared.
PROGRAM = f"""{START}
        node = ad.Inventory.from_file("{ROOT}/tests/fixtures/inventories/four-gpu-node.json")
        config = ad.DeviceConfig(device_map="auto")
        on_cpu = ad.DeviceConfig(device="cpu", device_map="auto")
        def totals(tensors):
            dense = (getattr(own, "dequantize", lambda: own)() for own in tensors.values())
            return [float(ad.sum(own.astype("float32"))) for own in dense]
        JOBS = [
            lambda: totals(ad.load_safetensors(sys.argv[1], dtype="float16")),
            lambda: totals(ad.load_safetensors(sys.argv[1], on_cpu, mmap=True)),
            lambda: totals(ad.load_gguf(sys.argv[2]).tensors),
            lambda: totals(ad.load_gguf(sys.argv[2], on_cpu, mmap=True).tensors),
            lambda: config.plan(sys.argv[1], node).device_map,
            lambda: on_cpu.plan(sys.argv[2]).bytes,
            lambda: config.plan_cluster(sys.argv[1], [node, node]),
        ]
"""


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    shards = {f"layers.{layer}.weight": f"{layer}.safetensors" for layer in range(8)}
    for layer, (name, shard) in enumerate(shards.items()):
        safetensors.numpy.save_file({name: np.full((256, 256), layer, "f4")}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    return folder, models.SmallLlama(tmp_path_factory.mktemp("llama")).path


def sparse_file(path, header, data_bytes=0):
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(8 + len(header) + data_bytes)
    return path


@pytest.mark.parametrize("stress", STRESSES.values(), ids=STRESSES)
def test_loads_and_plans_give_the_same_results(stress, checkpoints):
    assert python(PROGRAM + stress, *checkpoints) == "True"


def test_loads_that_compete_for_a_budget_leave_none_of_it_taken(checkpoints):
    # In a process of its own, since the budget would count other tests' tensors.
    code = """
        from concurrent.futures import ThreadPoolExecutor
        config = ad.DeviceConfig(device="cpu", max_memory={"cpu": "5MiB"})
        config.apply()
        def load(_):
            try:
                return ad.load_safetensors(sys.argv[1], config)
            except MemoryError:
                return None
        with ThreadPoolExecutor(8) as pool:
            loaded = [model for model in pool.map(load, range(40)) if model]
        print([float(ad.mean(model["layers.7.weight"])) for model in loaded])
        loaded.clear()
        ad.zeros(5 << 20, "uint8")
    """
    # Each takes 2 MiB, and those that failed midway have given back what they took.
    assert python(PROGRAM + code, *checkpoints) in ("[7.0]", "[7.0, 7.0]")


def large_tensor(folder):
    entry = {"dtype": "F32", "shape": [1 << 26], "data_offsets": [0, 1 << 28]}
    return sparse_file(folder / "a.safetensors", json.dumps({"w": entry}).encode(), 1 << 28)


def large_header(folder):
    return sparse_file(folder / "a.safetensors", b"{}".ljust(90_000_000))


def large_index(folder):
    (folder / "a.json").write_bytes(b'{"weight_map": {}}'.ljust(90_000_000))
    return folder / "a.json"


def large_gguf_tensor(folder):
    return models.write(folder / "a.gguf", {"w": ("q8_0", np.zeros((8192, 34 * 256), "u1"))})


def large_gguf_array(folder):
    key = struct.pack("<Q1sIIQ", 1, b"a", 9, 0, 3_900_000)
    (folder / "a.gguf").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, 1) + key + bytes(3_900_032))
    return folder / "a.gguf"


@pytest.mark.parametrize(
    ("make", "job"),
    [
        (large_tensor, "ad.load_safetensors(path)"),
        (large_tensor, "ad.load_safetensors(path, mmap=True)"),
        (large_tensor, "ad.load_safetensors(path, dtype='float16')"),
        (large_header, "ad.load_safetensors(path)"),
        (large_header, "ad.DeviceConfig(device='cpu').plan(path)"),
        (large_index, "ad.load_safetensors(path)"),
        (large_gguf_tensor, "ad.load_gguf(path)"),
        (large_gguf_array, "ad.load_gguf(path)"),
    ],
)
def test_a_load_fails_under_a_cap_and_the_next_works(make, job, checkpoints, tmp_path):
    code = f"""
        import sys
        path = sys.argv[1]
        ad.set_num_threads(1)
        cap(50 << 20)
        try:
            {job}
        except ad.Error as error:
            print("memory" in str(error), len(ad.load_safetensors(sys.argv[2])))
    """
    path = make(tmp_path)
    assert python(MEMORY + code, path, checkpoints[0]) == "True 8"
    path.unlink()


@pytest.mark.parametrize(
    ("suffix", "start", "item", "end"),
    [
        ("safetensors", b'{"a":{"dtype":"U8","data_offsets":[0,0],"shape":[', b"0,", b"0]}}"),
        ("safetensors", b'{"a":{"shape":"', b"\x7f\x7f", b'"}}'),
        ("safetensors", b"{", b'"":0,', b'"":0}'),
        ("safetensors", b'{"__metadata__":[', b"[],", b'[]],"a":0}'),
        ("json", b'{"weight_map":{"a":"', b"\x7f\x7f", b'"}}'),
    ],
)
def test_a_header_takes_little_more_room_than_its_text(tmp_path, suffix, start, item, end):
    text, path = start + item * (20_000_000 // len(item)) + end, tmp_path / f"a.{suffix}"
    path.write_bytes(text) if suffix == "json" else sparse_file(path, text)
    code = """
        import sys
        cap(100 << 20)
        try:
            ad.load_safetensors(sys.argv[1])
        except ad.Error as error:
            print(error.kind)
    """
    assert python(MEMORY + code, path) == "format"


def test_a_model_is_planned_under_a_cap_that_could_not_hold_it(tmp_path):
    code = """
        import sys
        cap(50 << 20)
        print(ad.DeviceConfig(device="cpu", device_map="auto").plan(sys.argv[1]).bytes)
    """
    assert python(MEMORY + code, large_tensor(tmp_path)) == str({"cpu": 1 << 28})
