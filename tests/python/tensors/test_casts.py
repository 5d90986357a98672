"""A loader's `dtype`: FP8 weights with their scales, other quantized formats, and overflow."""

import json

import anydevice as ad
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file
from support import refused

E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


def codes(*shape, dtype=E4M3):
    return np.random.default_rng(0).uniform(-448, 448, shape).astype(dtype)


def scales(*shape):
    return np.array(np.random.default_rng(1).uniform(1e-6, 1e-4, shape), "float32")


def load(folder, tensors, **options):
    save_file(tensors, folder / "model.safetensors")
    return ad.load_safetensors(folder, **options)


def spread(scale, blocks, shape):
    """Each element's scale."""
    scale = scale.reshape(scale.shape + (1,) * (len(shape) - scale.ndim))
    return np.kron(scale.astype("float64"), np.ones(blocks))[tuple(map(slice, shape))]


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    ("weight", "scale", "shape", "scale_shape", "blocks"),
    [
        ("weight", "weight_scale", (3, 5), (), (3, 5)),
        ("weight", "scale_weight", (3, 5), (1,), (3, 5)),
        ("weight", "weight_scale", (4, 4), (4,), (1, 4)),
        ("_data", "_scale", (3, 5), (3, 1), (1, 5)),
        ("weight", "weight_scale", (3, 64), (3, 2), (1, 32)),
        ("weight", "weight_scale_inv", (192, 300), (2, 3), (128, 128)),
        ("weight", "scale", (576, 128), (5, 1), (128, 128)),
        ("down_proj", "down_proj_scale_inv", (3, 130, 256), (3, 2, 2), (1, 128, 128)),
    ],
)
def test_an_fp8_weight_gets_its_scales(tmp_path, mmap, weight, scale, shape, scale_shape, blocks):
    saved = {f"a.{weight}": codes(*shape), f"a.{scale}": scales(*scale_shape)}
    stored, factors = saved.values()
    expected = (stored.astype("float64") * spread(factors, blocks, shape)).astype("float32")
    for only in (None, f"a.{weight}"):
        [(name, loaded)] = load(tmp_path, saved, dtype="float32", mmap=mmap, only=only).items()
        assert name == f"a.{weight}"
        assert_array_equal(loaded.numpy(), expected, strict=True)
    plan = ad.DeviceConfig(device="cpu").plan(tmp_path, dtype="float32")
    assert plan.bytes == {"cpu": expected.nbytes}


@pytest.mark.parametrize("mmap", [False, True])
def test_powers_of_two_load_as_bfloat16_or_scale_their_weight(tmp_path, mmap):
    powers = np.arange(256, dtype="u1").view(ml_dtypes.float8_e8m0fnu)
    saved = {"all": powers, "a.weight": codes(2, 64), "a.scale": powers[120:124].reshape(2, 2)}
    loaded = load(tmp_path, saved, mmap=mmap)["all"]
    assert loaded.dtype == "bfloat16"
    assert_array_equal(loaded.astype("float32").numpy(), powers.astype("float32"))
    assert ad.DeviceConfig(device="cpu").plan(tmp_path, only="all").bytes == {"cpu": 512}
    expected = saved["a.weight"].astype("float64") * spread(saved["a.scale"], (1, 32), (2, 64))
    scaled = load(tmp_path, saved, mmap=mmap, dtype="float32")
    assert_array_equal(scaled["a.weight"].numpy(), expected)


def test_scales_in_another_shard_are_applied_and_those_of_activations_stay(tmp_path):
    shards = {
        "one": {"a.weight": np.array([[2, -4]], E5M2), "a.bias": np.float32([1])},
        "two": {"a.weight_scale": np.float32([0.25]), "a.input_scale": np.float32([1e-9])},
    }
    for shard, tensors in shards.items():
        save_file(tensors, tmp_path / shard)
    index = {"weight_map": {name: shard for shard in shards for name in shards[shard]}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    loaded = ad.load_safetensors(tmp_path, dtype="float16")
    dtypes = {"a.bias": "float16", "a.input_scale": "float32", "a.weight": "float16"}
    assert {name: t.dtype for name, t in loaded.items()} == dtypes
    assert loaded["a.weight"].tolist() == [[0.5, -1]]


def test_a_caches_scale_in_a_layer_does_not_hide_the_weights(tmp_path):
    saved = {"weight": np.array([2], E4M3), "weight_scale": np.float32([0.25]), "k_scale": scales()}
    loaded = load(tmp_path, {f"k_proj.{name}": saved[name] for name in saved}, dtype="float16")
    assert loaded["k_proj.weight"].tolist() == [0.5]
    assert loaded["k_proj.k_scale"].dtype == "float32"


@pytest.mark.parametrize(("weight", "scale"), [("proj", "proj_scale"), ("weight", "scale")])
def test_only_keeps_the_scale_of_a_weight_at_the_top(tmp_path, weight, scale):
    saved = {weight: np.array([2], E4M3), scale: np.float32([0.25])}
    assert load(tmp_path, saved, dtype="float32", only=[weight])[weight].tolist() == [0.5]


def test_fbgemms_experts_have_a_scale_for_each_column(tmp_path):
    saved = {"a.down_proj": codes(2, 8, 4), "a.down_proj_scale": scales(2, 4, 1)}
    stored, factors = (array.astype("float64") for array in saved.values())
    [loaded] = load(tmp_path, saved, dtype="float64").values()
    assert_array_equal(loaded.numpy(), stored * factors.reshape(2, 1, 4), strict=True)


def test_a_weight_whose_scale_is_not_there_is_cast_only_where_none_is_scaled(tmp_path):
    bare = {"b.weight": codes(2)}
    assert load(tmp_path, bare, dtype="float32")["b.weight"].dtype == "float32"
    shard = bare | {"a.weight": codes(2), "a.scale": scales()}
    assert load(tmp_path, shard, dtype="float32")["b.weight"].dtype == "float8_e4m3fn"
    save_file(bare, tmp_path / "shard")
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"b.weight": "shard", "b.weight_scale": "shard"}}))
    with pytest.warns(ad.AnydeviceWarning, match="no shard holds it"):
        assert ad.load_safetensors(index, dtype="float32")["b.weight"].dtype == "float8_e4m3fn"


UNKNOWN = {
    "scales that fit no blocks": {"weight": codes(6, 4), "weight_scale": scales(3)},
    "a zero point": {"weight": codes(2), "weight_scale": scales(), "weight_zero_point": scales()},
    "an unknown name": {"weight": codes(2, 2), "w_scale": scales()},
    "two scales": {"weight": codes(2), "weight_scale": scales(), "weight_scale_inv": scales()},
    "exponents": {"weight": codes(2, 32), "weight_scale": np.ones((2, 1), "uint8")},
    "int8": {"weight": np.ones((2, 2), "int8"), "weight_scale": scales(2, 1)},
    "GPTQ": {"qweight": np.ones((2, 2), "int32"), "scales": scales(1, 2)},
    "MLX": {"weight": np.ones(2, "uint32"), "scales": scales(2), "biases": scales(2)},
    "NVFP4": {"weight": np.ones(8, "uint8"), "weight_scale": codes(1), "weight_scale_2": scales()},
    "bitsandbytes": {"weight": np.ones(8, "uint8"), "weight.absmax": scales(1)},
    "bitsandbytes in a float": {"weight": scales(8), "weight.absmax": scales(1)},
    "AQLM": {"codes": np.ones(8, "int16"), "scales": scales(2)},
    "Gemma": {"embedding_quantized": np.ones(8, "int8"), "embedding_scale": scales(2)},
    "a scale in a child": {"weight": codes(2), "weight_quantizer.scale": np.uint8([1])},
    "a cache's": {"k_scale": scales(), "q_scale": scales(1), "v_scale": scales(4, 1, 1)},
}


@pytest.mark.parametrize("tensors", UNKNOWN.values(), ids=UNKNOWN)
def test_a_format_that_is_not_understood_stays_as_it_is(tmp_path, tensors):
    saved = {f"a.{name}": array for name, array in tensors.items()}
    ordinary = {"a.bias": scales(2), "norm.scale": scales(2), "b.table": codes(2)}
    loaded = load(tmp_path, saved | ordinary, dtype="bfloat16")
    assert [loaded.pop(name).dtype for name in ordinary] == ["bfloat16"] * 3
    assert {name: (t.dtype, t.tolist()) for name, t in loaded.items()} == {
        name: (array.dtype, array.tolist()) for name, array in saved.items()
    }


@pytest.mark.parametrize("dtype", [None, "float8_e4m3fn", "float8_e5m2"])
def test_an_fp8_weight_keeps_its_scales_unless_it_is_widened(tmp_path, dtype):
    loaded = load(tmp_path, {"weight": codes(2), "weight_scale": scales()}, dtype=dtype)
    assert [t.dtype for t in loaded.values()] == ["float8_e4m3fn", "float32"]


@pytest.mark.parametrize("length", [3, 100_000])
@pytest.mark.parametrize(
    ("stored", "wanted", "fits", "overflows"),
    [
        ("float32", "float16", 65519.99, 65520),
        (ml_dtypes.bfloat16, "float16", 65280, 65536),
        ("float32", "bfloat16", 3.396e38, 3.397e38),
        ("float64", "float32", 3.4028235e38, 3.4028236e38),
        ("float16", "float8_e5m2", 61408, 61440),
        (E5M2, "float8_e4m3fn", 448, 512),
    ],
)
def test_a_finite_value_never_becomes_infinite(tmp_path, length, stored, wanted, fits, overflows):
    def with_last(*values):
        return {"gate.weight": np.array([0] * (length - len(values)) + [*values], stored)}

    [loaded] = load(tmp_path, with_last(np.nan, -fits), dtype=wanted).values()
    before, last = loaded[-2:].tolist()
    assert np.isnan(before) and last == pytest.approx(-fits, rel=0.07)
    for values in ([overflows], [np.inf, np.nan, -overflows]):
        with refused(OverflowError, f"is too large for {wanted}"):
            load(tmp_path, with_last(*values), dtype=wanted)


def test_an_infinity_stays_and_a_scaled_value_can_overflow(tmp_path):
    assert load(tmp_path, {"mask": np.float32([-np.inf])}, dtype="float16")["mask"] == -np.inf
    saved = {"a.weight": np.array([448], E4M3), "a.weight_scale": np.float32([200])}
    with refused(OverflowError, '"a.weight": 8.96e4 is too large for float16'):
        load(tmp_path, saved, dtype="float16")


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_8_bit_floats_load_as_torch_saved_them(torch, tmp_path, dtype):
    import safetensors.torch

    weight = torch.tensor([0.5, -2.0]).to(getattr(torch, dtype))
    safetensors.torch.save_file({"w": weight}, tmp_path / "model.safetensors")
    assert torch.from_dlpack(ad.load_safetensors(tmp_path)["w"]).dtype == weight.dtype
    assert ad.load_safetensors(tmp_path, dtype=torch.float32)["w"].numpy().tolist() == [0.5, -2.0]
