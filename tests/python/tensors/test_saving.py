"""The savers against the formats' own packages, and the bytes of quantized tensors.

CHAINS_DEVICE sets the device.
"""

import os
import pickle
import signal

import anydevice as ad
import gguf
import models
import numpy as np
import pytest
import safetensors
from numpy.testing import assert_array_equal
from support import refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")
SAVERS = {ad.save_safetensors: ad.load_safetensors, ad.save_gguf: lambda p: ad.load_gguf(p).tensors}
each_saver = pytest.mark.parametrize("save", SAVERS, ids=["safetensors", "gguf"])


def awkward(dtype):
    """A strided view, an empty tensor and one of no axes."""
    whole = ad.arange(30, device=DEVICE).reshape(5, 6).astype(dtype)
    return {
        f'{dtype}.\u00e9"\n': whole.T[::-2],
        f"{dtype}.empty": whole[:0],
        f"{dtype}": whole[1, 1],
    }


def bytes_of(tensor):
    return tensor.__reduce_ex__(4)[1][0]


def test_safetensors_reads_every_dtype_that_we_save(tmp_path):
    tensors = {name: x for dtype in ad.DType for name, x in awkward(dtype).items()}
    ad.save_safetensors(path := tmp_path / "all.safetensors", tensors, {"note": "\x1b"})
    found = dict(safetensors.deserialize(path.read_bytes()))
    assert {name: (tuple(x["shape"]), bytes(x["data"])) for name, x in found.items()} == {
        name: (x.shape, bytes_of(x)) for name, x in tensors.items()
    }
    assert safetensors.safe_open(path, "numpy").metadata() == {"note": "\x1b"}
    mapped = ad.load_safetensors(path, mmap=True)
    assert {name: x.dtype for name, x in mapped.items()} == {n: x.dtype for n, x in tensors.items()}


def test_gguf_reads_every_dense_type_that_we_save_and_we_read_it_back(tmp_path):
    dtypes = ["float16", "bfloat16", "float32", "float64", "int8", "int16", "int32", "int64"]
    tensors = {name: x for dtype in dtypes for name, x in awkward(dtype).items() if x.ndim}
    ad.save_gguf(path := tmp_path / "all.gguf", tensors, {"general.alignment": 64})
    assert [(x.name, x.data.tobytes()) for x in gguf.GGUFReader(path).tensors] == [
        (name, bytes_of(x)) for name, x in tensors.items()
    ]
    for name, x in ad.load_gguf(path, device=DEVICE).tensors.items():
        assert (x.dtype, x.tolist()) == (tensors[name].dtype, tensors[name].tolist())


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("name", models.FORMATS)
def test_quantized_blocks_come_back_bit_for_bit(name, mmap, tmp_path):
    blocks = models.random_blocks(name, (2, 35, 512))
    path = models.write(tmp_path / "model.gguf", {"w": (name, blocks)})
    weight = ad.load_gguf(path, mmap=mmap).tensors["w"].to(DEVICE)
    twin = pickle.loads(pickle.dumps(weight))
    assert (twin.shape, twin.format, twin.device) == (weight.shape, name, weight.device)
    assert weight.tobytes() == twin.tobytes() == blocks.tobytes()
    # This replaces the file that the weight may be mapped from.
    ad.save_gguf(path, {"v": weight})
    [saved] = gguf.GGUFReader(path).tensors
    assert saved.tensor_type == models.kind_of(name)
    assert_array_equal(saved.data, blocks)
    assert weight.tobytes() == blocks.tobytes()


def test_a_pickle_with_the_wrong_number_of_bytes_is_refused():
    restore, (data, *rest) = ad.quantize(ad.ones((2, 32)), "q8_0").__reduce_ex__(4)
    with refused(ValueError, "q8_0 (2, 32) needs 68 bytes, not 67"):
        restore(data[1:], *rest)


def test_metadata_gets_the_types_that_llama_cpp_reads(tmp_path):
    typed = {
        "count": (30, "UINT32"),
        "below": (-1, "INT32"),
        "large": (2**63, "UINT64"),
        "eps": (0.5, "FLOAT32"),
        "tiny": (1e-300, "FLOAT64"),
        "flag": (True, "BOOL"),
        "text": ("\u00e9", "STRING"),
        "kinds": ([1, 3], "ARRAY INT32"),
        "wide": ([-1, 2**40], "ARRAY INT64"),
        "scores": ([0, -1.5], "ARRAY FLOAT32"),
        "tokens": (["a", b"\xff"], "ARRAY STRING"),
        "nested": ([[1], [2, 3]], "ARRAY ARRAY INT32"),
        "tokenizer.ggml.precompiled_charsmap": ([0, 255], "ARRAY UINT8"),
    }
    metadata = {key: value for key, (value, _) in typed.items()} | {"none": []}
    ad.save_gguf(path := tmp_path / "m.gguf", {}, metadata | {"split.count": 2, "split.no": 0})
    assert ad.load_gguf(path).metadata == metadata
    fields = gguf.GGUFReader(path).fields
    assert {key: " ".join(kind.name for kind in fields[key].types) for key in typed} == {
        key: kinds for key, (_, kinds) in typed.items()
    }


@each_saver
def test_a_tensor_of_many_pieces_is_saved_in_order(save, tmp_path):
    values = np.arange(10_000_000, dtype=np.int32).reshape(2, 1000, -1)[:, :, ::-1]
    save(path := tmp_path / "large", {"x": values})
    assert_array_equal(SAVERS[save](path)["x"], values)


ITSELF = []
ITSELF.append(ITSELF)
X = {"x": np.ones(1)}
REFUSALS = [
    (ad.save_safetensors, {"__metadata__": np.ones(1)}, None, ValueError, "no tensor can be named"),
    (ad.save_safetensors, X, {"step": 3}, TypeError, 'metadata["step"] must be a string'),
    (
        ad.save_safetensors,
        {"w": ad.quantize(ad.ones(32), "q8_0")},
        None,
        TypeError,
        "use save_gguf",
    ),
    (ad.save_safetensors, [np.ones(1)], None, TypeError, "tensors must be a dict"),
    (ad.save_gguf, {1: np.ones(1)}, None, TypeError, "each key must be a string"),
    (ad.save_gguf, {"x": [1]}, None, TypeError, 'tensors["x"]'),
    (ad.save_gguf, {"x": np.ones(1, bool)}, None, TypeError, '"x": GGUF has no bool'),
    (ad.save_gguf, {"x" * 70_000: np.ones(1)}, None, ValueError, "the limit is 65535"),
    (ad.save_gguf, X, {"a": [1, "b"]}, TypeError, "must all be of one kind"),
    (ad.save_gguf, X, {"a": [-1, 2**63]}, OverflowError, "no integer type"),
    (ad.save_gguf, X, {"a": 2**64}, OverflowError, "does not fit in 64 bits"),
    (ad.save_gguf, X, {"a": None}, TypeError, "a number, a string, bytes or a list"),
    (ad.save_gguf, X, {"a": ITSELF}, ValueError, "nested too deeply"),
    (ad.save_gguf, X, {"general.alignment": 24}, ValueError, "must be a power of two"),
    (ad.save_gguf, X, {"general.alignment": 2**40}, ValueError, "the limit is"),
]


@pytest.mark.parametrize(("save", "tensors", "metadata", "error", "text"), REFUSALS)
def test_a_refused_save_names_its_cause_and_leaves_the_old_file(
    save, tensors, metadata, error, text, tmp_path
):
    (path := tmp_path / "model").write_text("old")
    with refused(error, text):
        save(path, tensors, metadata)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@each_saver
def test_an_interrupted_save_leaves_the_old_file_and_no_other(save, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    (path := tmp_path / "model").write_text("old")
    earlier = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            save(path, {"x": ad.broadcast_to(ad.ones(1), (1 << 29,))})
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@each_saver
def test_a_link_is_followed_and_what_is_no_file_is_not_replaced(save, tmp_path):
    (real := tmp_path / "real").write_text("old")
    (link := tmp_path / "link").symlink_to(real)
    save(link, X)
    assert link.is_symlink() and SAVERS[save](real)["x"].tolist() == [1]
    os.mkfifo(tmp_path / "pipe")
    with refused(OSError, "no plain file"):
        save(tmp_path / "pipe", X)
    with refused(FileNotFoundError, "absent"):
        save(tmp_path / "absent/model", X)
