import json
import struct

import anydevice as ad
import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal
from support import refused


def test_every_dtype_loads_and_outlives_the_file(tmp_path):
    dtypes = [str(dtype) for dtype in ad.DType if dtype != "bfloat16"]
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
        (one_tensor(dtype="U32"), TypeError, '"w" is U32'),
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


def test_a_missing_file_is_the_usual_error(tmp_path):
    with refused(FileNotFoundError, "absent"):
        ad.load_safetensors(tmp_path / "absent")
