import struct

import anydevice as ad
import gguf
import ml_dtypes
import models
import numpy as np
import pytest
import safetensors.numpy
import standin
from numpy.testing import assert_array_equal
from support import python, refused

Type = gguf.GGUFValueType


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("alignment", [1, 32, 4096])
def test_float_tensors_have_numpys_order_of_axes(tmp_path, mmap, alignment):
    values = np.arange(30.0).reshape(2, 3, 5)
    brain = values.astype(ml_dtypes.bfloat16).view(np.uint8)
    tensors = {"a": values.astype("f2"), "b": values.astype("f4"), "c": ("bf16", brain)}
    tensors["empty"] = np.zeros((0, 3), "f4")
    aligned = {"": lambda file: file.add_custom_alignment(alignment)}
    loaded = ad.load_gguf(models.write(tmp_path / "é.gguf", tensors, aligned), mmap=mmap).tensors
    assert [own.dtype for own in loaded.values()] == ["float16", "float32", "bfloat16", "float32"]
    assert loaded.pop("empty").shape == (0, 3)
    for own in loaded.values():
        assert_array_equal(own.astype("float64").numpy(), values, strict=True)


def test_every_type_of_metadata_keeps_its_value(tmp_path):
    typed = {
        Type.UINT8: 255,
        Type.INT8: -128,
        Type.UINT16: 65535,
        Type.INT16: -32768,
        Type.UINT32: 2**32 - 1,
        Type.INT32: -(2**31),
        Type.UINT64: 2**64 - 1,
        Type.INT64: -(2**63),
        Type.FLOAT32: 0.5,
        Type.FLOAT64: 0.1,
        Type.BOOL: True,
        Type.STRING: "naïve\0\n",
        Type.ARRAY: [["a", b"\xff\xfe", ""], [1.5]],
    }

    def add(file):
        for kind, value in typed.items():
            file.add_key_value(kind.name, value, kind)

    model = ad.load_gguf(models.write(tmp_path / "a.gguf", {}, {"": add}))
    assert model.metadata.pop("general.architecture") == "test"
    assert {key: (type(value), value) for key, value in model.metadata.items()} == {
        kind.name: (type(value), value) for kind, value in typed.items()
    }


READ = {"F32", "F16", "BF16", "F64", "I8", "I16", "I32", "I64"}
READ |= {name.upper() for name in models.FORMATS}


@pytest.mark.parametrize(
    "kind", [k for k in gguf.GGMLQuantizationType if k.name not in READ], ids=lambda kind: kind.name
)
def test_other_types_are_refused_by_name_unless_they_are_left_out(tmp_path, kind):
    tensors = {"odd": (kind.name, np.zeros(gguf.GGML_QUANT_SIZES[kind][1], np.uint8))}
    path = models.write(tmp_path / "a.gguf", tensors | {"plain": np.ones(2, "f4")})
    with refused(TypeError, f'"odd": its type is {kind.name}, and those that can be read are F32'):
        ad.load_gguf(path)
    assert ad.load_gguf(path, only="plain").tensors["plain"].tolist() == [1, 1]


def text(value):
    return struct.pack("<Q", len(value)) + value


def entry(name=b"w", sizes=(32,), kind=0, offset=0):
    return text(name) + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset)


def key(kind, value, name=b"k"):
    return text(name) + struct.pack("<I", kind) + value


def array(kind, count):
    return struct.pack("<IQ", kind, count)


def file(keys=(), entries=(), counts=None, version=3):
    header = b"GGUF" + struct.pack("<IQQ", version, *(counts or (len(entries), len(keys))))
    header += b"".join([*keys, *entries])
    return header + bytes(-len(header) % 32 + 256)


BAD = [
    (b"", "not a GGUF file"),
    (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    (safetensors.numpy.save({"w": np.ones(2)}), "use load_safetensors"),
    (file(version=1), "GGUF version 1, and only 2 and 3"),
    (file(version=3 << 24), "big-endian"),
    (file(counts=(2**63, 0)), f"lists {2**63} tensors"),
    (file(counts=(0, 2**40)), f"lists {2**40} keys"),
    (file([key(8, struct.pack("<Q", 2**64 - 1))]), f'"k": the header needs {2**64 - 1} more bytes'),
    (file([key(9, array(0, 2**62))]), f"needs {2**62} more bytes"),
    (file([key(9, array(9, 1) * 10_000)]), "nested deeper than the limit"),
    (file([key(13, b"")]), "13 is not the number of a type"),
    (file([key(0, b"a", b"\xff")]), "is not UTF-8"),
    (file([key(0, b"a", b"\x1b[2J")] * 2), 'the key "\\u{1b}[2J" appears twice'),
    (file([key(0, b"\0", b"general.alignment")]), "must be a power of two"),
    (file([key(0, b"\x18", b"general.alignment")]), "must be a power of two"),
    (file([key(10, struct.pack("<Q", 2**63), b"general.alignment")], [entry()]), "is it complete?"),
    (file([], [entry(sizes=[1] * 17)]), "it has 17 axes"),
    (file([], [entry(sizes=[2**32, 2**32])]), '"w": '),
    (file([], [entry(sizes=[2**32, 2**32, 0], kind=8)]), '"w": '),
    (file([], [entry(sizes=[2**20, 2**20], kind=8)]), "is it complete?"),
    (file([], [entry(sizes=[32, 8], kind=12)]), "multiple of 256 long, not 32"),
    (file([], [entry(sizes=[], kind=2)]), "at least one axis"),
    (file([], [entry(offset=2**64 - 32)]), "is it complete?"),
    (file([], [entry(offset=4)]), "no multiple of the alignment"),
    (file([], [entry(), entry(b"v", offset=96)]), '"v" overlaps'),
    (file([], [entry(), entry(offset=128)]), '"w" appears twice'),
]


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(("content", "message"), BAD, ids=[message for _, message in BAD])
def test_a_lying_file_is_refused_with_its_name(tmp_path, content, message, mmap):
    (path := tmp_path / "bad.gguf").write_bytes(content)
    for part in message, str(path):
        with refused(ValueError, part):
            ad.load_gguf(path, mmap=mmap)


def test_a_file_that_is_cut_anywhere_is_refused(tmp_path):
    tensors = {"w": ("q4_0", models.random_blocks("q4_0", (16, 32)))}
    path = models.write(tmp_path / "a.gguf", tensors, {"words": ["a", "bc"]})
    whole = path.read_bytes()
    assert ad.load_gguf(path).tensors["w"].shape == (16, 32)
    with refused(ValueError, "use load_gguf"):
        ad.load_safetensors(path)
    for length in range(8, len(whole)):
        path.write_bytes(whole[:length])
        with refused(ValueError, "is it complete?"):
            ad.load_gguf(path)


def test_a_tensor_with_no_values_may_have_any_other_size(tmp_path):
    entries = [entry(b"a", [0, 2**50], 8), entry(b"b", [2**50, 0], 8)]
    (path := tmp_path / "a.gguf").write_bytes(file([], entries))
    for mmap in False, True:
        shapes = [w.dequantize().shape for w in ad.load_gguf(path, mmap=mmap).tensors.values()]
        assert shapes == [(2**50, 0), (0, 2**50)]


@standin.linux_only
@pytest.mark.parametrize(
    ("start", "message"),
    [
        (file([key(8, struct.pack("<Q", 2**29))]), "longer than the limit"),
        (file([key(9, array(0, 90_000_000))]), "passes the limit of 4000000 values"),
        # These two are within the limits, and the file is found to be wrong only after them.
        (file([key(8, struct.pack("<Q", 90_000_000))], counts=(0, 3)), "appears twice"),
        (file([key(9, array(8, 3_900_000))], counts=(0, 3)), "appears twice"),
        (file([], [entry(sizes=[2**15, 2**14])]), "is it complete?"),
    ],
    ids=["string", "array", "allowed string", "allowed array", "tensor"],
)
def test_a_large_lying_file_is_refused_under_a_memory_cap(tmp_path, start, message):
    with open(path := tmp_path / "large.gguf", "wb") as large:
        large.write(start)
        large.truncate(2**30)
    code = """
        import resource, sys, anydevice as ad
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**24,) * 2)
        try: ad.load_gguf(sys.argv[1])
        except ValueError as error: print(error)
    """
    assert message in python(code, path)


def test_a_split_model_is_loaded_from_its_first_file(tmp_path):
    tensors = {name: np.full(2, ord(name), "f4") for name in "abc"}
    models.write(tmp_path / "m.gguf", tensors, {"k": 1}, split_max_tensors=1)
    first, second, third = sorted(tmp_path.iterdir())
    model = ad.load_gguf(first)
    assert [own.tolist() for own in model.tensors.values()] == [[97, 97], [98, 98], [99, 99]]
    assert model.metadata["k"] == 1
    with refused(ValueError, "one of a model's 3 files; load the first"):
        ad.load_gguf(second)
    third.write_bytes(second.read_bytes())
    with refused(ValueError, "not part 3 of the same model"):
        ad.load_gguf(first)
    third.unlink()
    with refused(FileNotFoundError, third.name):
        ad.load_gguf(first)


@pytest.mark.parametrize("only", [None, "a"])
def test_a_split_model_must_have_as_many_tensors_as_it_says(tmp_path, only):
    models.write(
        tmp_path / "m.gguf", dict.fromkeys("ab", np.ones(2, "f4")), {}, split_max_tensors=1
    )
    first, second = sorted(tmp_path.iterdir())
    assert len(ad.load_gguf(first, only=only, device="cpu").tensors) == (1 if only else 2)
    key = b"split.tensors.count\5\0\0\0"
    for part in (first, second):
        part.write_bytes(part.read_bytes().replace(key + b"\2", key + b"\3"))
    with refused(ValueError, "the model has 3 tensors, but its 2 files hold 2"):
        ad.load_gguf(first, only=only)


def test_a_file_without_a_suffix_is_planned_by_its_content(tmp_path):
    path = models.write(tmp_path / "a.gguf", {"w": np.ones(8, "f4")}).rename(tmp_path / "sha256-5a")
    assert ad.DeviceConfig(device="cpu").plan(path).bytes == {"cpu": 32}


def test_a_budget_counts_the_quantized_size_and_not_a_mapped_weight(tmp_path):
    data = models.random_blocks("q4_0", (64, 1024))
    path = models.write(tmp_path / "a.gguf", {"w": ("q4_0", data), "v": np.ones(1, "f2")})

    def load(budget, **options):
        config = ad.DeviceConfig(device="cpu", max_memory={"cpu": budget})
        return ad.load_gguf(path, config, **options).tensors

    assert load(data.nbytes + 2)["w"].nbytes == data.nbytes
    with refused(MemoryError, "the weights need"):
        load(data.nbytes + 1)
    assert [
        getattr(own, "dtype", None) for own in load(8, mmap=True, dtype="float32").values()
    ] == ["float32", None]
    on_disk = ad.DeviceConfig(device="cpu", device_map={"w": "disk"})
    weight = ad.load_gguf(path, on_disk, mmap=True).tensors["w"]
    assert_array_equal(weight.dequantize().numpy(), models.values_of("q4_0", data))
