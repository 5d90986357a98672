import json
import struct
import sys
import warnings

import anydevice as ad
import numpy as np
import pytest
import safetensors.numpy
import standin
from guarded import NOT_IN_NUMPY
from numpy.testing import assert_array_equal
from support import python, refused


def test_every_dtype_loads_and_outlives_the_file(tmp_path):
    dtypes = [str(dtype) for dtype in ad.DType if dtype not in NOT_IN_NUMPY]
    saved = {dtype: np.arange(6).reshape(2, 3).astype(dtype) for dtype in dtypes}
    saved |= {"empty": np.zeros((0, 4)), "scalar": np.array(2.5)}
    path = tmp_path / "weights.safetensors"
    safetensors.numpy.save_file(saved, path, metadata={"format": "np"})
    loaded = ad.load_safetensors(path)
    path.write_bytes(b"")
    assert loaded.keys() == saved.keys()
    for name, array in saved.items():
        assert_array_equal(loaded[name].numpy(), array, strict=True)


def one_tensor(data=b"\0" * 4, **changes):
    entry = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4], **changes}
    header = json.dumps({"w": entry}).encode()
    return struct.pack("<Q", len(header)) + header + data


@pytest.mark.parametrize(
    ("content", "builtin", "text"),
    [
        (b"", ValueError, "not a safetensors file"),
        (b"PK\x03\x04 a zip file", ValueError, "not a safetensors file"),
        (b"version https://git-lfs.github.com/spec/v1\n", ValueError, "Git LFS pointer"),
        (one_tensor()[:20], ValueError, "ends inside its header"),
        (one_tensor(b"\0"), ValueError, "is it complete?"),
        (one_tensor(shape=[10]), ValueError, "bad safetensors header"),
        (one_tensor(shape=[2**32, 2**32]), ValueError, "bad safetensors header"),
        (one_tensor(data_offsets=[4, 8]), ValueError, '"w" starts at byte 4 of the data, not 0'),
        (one_tensor(data_offsets=[0, 2**61 + 4]), ValueError, "bad safetensors header"),
        (one_tensor(shape=[1] * 17), ValueError, '"w" has 17 axes; the limit is 16'),
        (one_tensor(shape=[1] * 5000), ValueError, '"w" is over the limit of 4096 bytes'),
        (one_tensor(dtype="F4", shape=[8]), TypeError, '"w" is F4'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_name(tmp_path, content, builtin, text):
    path = tmp_path / "bad.safetensors"
    path.write_bytes(content)
    with refused(builtin, text):
        ad.load_safetensors(path)
    with refused(builtin, str(path)):
        ad.load_safetensors(path)


LONG = "X" * 1_000_000


@pytest.mark.parametrize(
    ("name", "content", "read"),
    [
        ("m.safetensors", one_tensor(dtype=LONG), ad.load_safetensors),
        ("m.safetensors", one_tensor(dtype=LONG[:4000]), ad.load_safetensors),
        ("m.json", json.dumps({"weight_map": {LONG: LONG[:4000]}}), ad.load_safetensors),
        ("m.json", json.dumps({"weight_map": LONG}), ad.load_safetensors),
        ("i.json", json.dumps({"devices": LONG}), ad.Inventory.from_file),
        ("c.json", json.dumps({"max_memory": LONG}), ad.DeviceConfig.from_file),
        ("c.toml", f"{LONG} = 1\n{LONG} = 2", ad.DeviceConfig.from_file),
        ("c.yaml", f"max_memory: {LONG}", ad.DeviceConfig.from_file),
        ("c.yaml", "", lambda _: ad.DeviceConfig(max_memory=LONG)),
    ],
    ids=lambda value: str(value)[:13] if isinstance(value, str) else "",
)
def test_an_error_repeats_only_a_little_of_a_file(tmp_path, name, content, read):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ad.Error) as caught:
        read(tmp_path / name)
    assert len(str(caught.value)) < 1000


def test_a_missing_file_is_the_usual_error(tmp_path):
    with refused(FileNotFoundError, "absent"):
        ad.load_safetensors(tmp_path / "absent")


def save_sharded(folder, shards, listed):
    for shard, tensors in shards.items():
        arrays = {name: np.float32([value]) for name, value in tensors.items()}
        safetensors.numpy.save_file(arrays, folder / shard)
    (index := folder / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": listed})
    )
    return index


def values(tensors):
    return {name: float(tensor) for name, tensor in tensors.items()}


def test_a_stale_entry_gets_a_warning_and_the_rest_loads(tmp_path):
    index = save_sharded(tmp_path, {"1": {"a": 1}}, dict.fromkeys(["a", "b\x1b", "c"], "1"))
    with pytest.warns(ad.AnydeviceWarning, match=r'"b\\u\{1b\}" is listed in "1".* 1 more') as said:
        assert values(ad.load_safetensors(index)) == {"a": 1}
    assert [warning.filename for warning in said] == [__file__]
    with warnings.catch_warnings(action="error"), pytest.raises(ad.AnydeviceWarning):
        ad.load_safetensors(index)


@pytest.mark.filterwarnings("error")
def test_the_index_chooses_between_copies_and_a_moved_tensor_is_found(tmp_path):
    shards = {"1": {"a": 1, "b": 1}, "2": {"a": 2, "b": 2, "moved": 2, "unlisted": 2}}
    index = save_sharded(tmp_path, shards, {"a": "1", "b": "2", "moved": "1"})
    assert values(ad.load_safetensors(index)) == {"a": 1, "b": 2, "moved": 2, "unlisted": 2}


def test_a_shard_that_is_replaced_during_the_load_is_refused(tmp_path):
    index = save_sharded(tmp_path, {"1": {"a": 1}}, {"a": "1", "stale": "1"})
    with warnings.catch_warnings(action="always"), refused(ValueError, "the file changed"):
        # The warning comes after the headers are read, and before the tensors are.
        warnings.showwarning = lambda *_: (tmp_path / "1").write_bytes(b"")
        ad.load_safetensors(index, mmap=True)


@pytest.mark.skipif(sys.platform != "linux", reason="slows reads with a preloaded library")
@pytest.mark.parametrize("mode", ["r+b", "wb"])
def test_a_file_that_is_overwritten_while_it_is_read_is_refused(tmp_path, mode):
    for name, value in [("old", 1), ("new", 2)]:
        safetensors.numpy.save_file(
            {key: np.full(1024, value, "f4") for key in "ab"}, tmp_path / name
        )
    # Each read takes so long that the signal's handler runs after the first.
    code = f"""
        import os, signal, sys, anydevice as ad
        os.chdir(sys.argv[1])
        def overwrite(*_):
            with open("old", "{mode}") as file:
                file.write(open("new", "rb").read()[: None if "{mode}" == "r+b" else -2])
        signal.signal(signal.SIGALRM, overwrite)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            print({{name: t[0].item() for name, t in ad.load_safetensors("old").items()}})
        except ValueError as error:
            print(error)
    """
    slow = standin.build("libslow.so", ["slow_reads.cpp"], ["-ldl"]) / "libslow.so"
    printed = python(code, tmp_path, env={"LD_PRELOAD": slow})
    assert printed == "old: the file changed while the model was being loaded"


def test_an_index_can_be_over_16_mib_but_not_endless(tmp_path):
    index = save_sharded(tmp_path, {"1": {"a": 1}}, {"a": "1"})
    index.write_text(index.read_text() + " " * (30 << 20))
    assert values(ad.load_safetensors(index)) == {"a": 1}
    (endless := tmp_path / "endless.json").symlink_to("/dev/zero")
    with refused(ValueError, "over the limit of 256 MiB"):
        ad.load_safetensors(endless)


@pytest.mark.parametrize("mmap", [False, True])
def test_there_can_be_more_shards_than_descriptors(tmp_path, mmap):
    listed = {f"w{i}": str(i) for i in range(100)}
    index = save_sharded(tmp_path, {shard: {name: 1} for name, shard in listed.items()}, listed)
    code = f"""
        import resource, sys, anydevice as ad
        resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
        print(sum(map(float, ad.load_safetensors(sys.argv[1], mmap={mmap}).values())))
    """
    assert python(code, index) == "100.0"


@pytest.mark.parametrize("offset", [1, 2, 3])
def test_a_weight_after_an_unpadded_header_is_used_where_it_lies(tmp_path, offset):
    weight = np.arange(512 * 512, dtype=np.float32).reshape(512, 512) % 7
    entry = {"dtype": "F32", "shape": weight.shape, "data_offsets": [0, weight.nbytes]}
    header = json.dumps({"w": entry}).encode()
    header += b" " * ((offset - len(header)) % 8)
    (path := tmp_path / "w").write_bytes(struct.pack("<Q", len(header)) + header + weight.tobytes())
    # A copy of the weight would not fit.
    config = ad.DeviceConfig(device="cpu", threads=1, max_memory={"cpu": weight.nbytes // 2})
    config.apply()
    mapped = ad.load_safetensors(path, config, mmap=True)["w"]
    assert mapped.numpy().ctypes.data % 4 == offset
    mapped *= 3
    for rows in (1, 8):
        assert_array_equal(ad.linear(weight[:rows], mapped), weight[:rows] @ weight.T * 3)
    assert_array_equal(ad.take(mapped, np.array([5])), weight[5:6] * 3)
