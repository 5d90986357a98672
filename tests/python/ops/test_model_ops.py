"""Quantized weights, half weights and caches, and rope, on the device that CHAINS_DEVICE names."""

import copy
import os

import anydevice as ad
import gguf
import ml_dtypes
import models
import mpmath
import numpy as np
import pytest
from models import FORMATS
from numpy.testing import assert_allclose, assert_array_equal
from support import refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")


def there(values, dtype=None):
    return ad.asarray(values, dtype, DEVICE)


def back(tensor):
    return tensor.to("cpu").numpy()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.fixture
def load(tmp_path):
    def load(name, shape, mmap=False):
        data = models.random_blocks(name, shape)
        path = models.write(tmp_path / f"{name}{shape}{mmap}.gguf", {"w": (name, data)})
        weight = ad.load_gguf(path, mmap=mmap).tensors["w"].to(DEVICE)
        return weight, models.values_of(name, data)

    return load


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_values_are_exactly_those_of_gguf(load, name, mmap):
    weight, values = load(name, (37, 512), mmap)
    assert (weight.shape, weight.format, weight.device) == ((37, 512), name, there(0).device)
    assert weight.nbytes == models.random_blocks(name, (37, 512)).nbytes
    # MXFP4's two least scales are subnormal, which a Vulkan or Metal GPU may take as zero.
    flushed = 1e-37 if name == "mxfp4" and DEVICE.startswith(("vulkan", "metal")) else 0
    exactly = {"rtol": 0, "atol": flushed, "strict": True}
    assert_allclose(back(weight.dequantize()), values, **exactly)
    assert_array_equal(weight.to("cpu").dequantize().numpy(), values)
    rows = [[36, 0], [-1, 32], [5, 5]]
    for indices in rows, there(rows, "int16"):
        assert_allclose(back(ad.take(weight, indices)), values[rows], **exactly)


@pytest.mark.parametrize("shape", [(256,), (3, 21, 256)])
def test_any_number_of_axes_can_be_held_but_only_a_matrix_multiplied(load, shape):
    weight, values = load("q5_k", shape)
    assert_array_equal(back(weight.dequantize()), values, strict=True)
    with refused(ValueError, "(..., in) and (out, in)"):
        ad.linear(there(normal(256)), weight)
    if len(shape) == 1:
        with refused(ValueError, "must have two axes or more"):
            ad.take(weight, [0])
    else:
        assert_array_equal(back(ad.take(weight, [2, 0])), values[[2, 0]], strict=True)


def rounded_to_blocks(x):
    blocks = x.reshape(-1, 32)
    largest = abs(blocks).max(1, keepdims=True)
    return (np.rint(blocks * (127 / largest)) * (largest / 127)).reshape(x.shape)


@pytest.mark.parametrize("rows", [1, 2, 3, 9])
@pytest.mark.parametrize("name", FORMATS)
def test_a_product_is_that_of_the_values_and_the_rounded_x(load, name, rows):
    weight, values = load(name, (141, 768))
    # Outliers, as a model's activations have, must not cost other blocks their digits.
    x = normal(rows, 768) * np.where(np.arange(768) % 300 == 7, 1000, 1).astype("f4")
    rounded = rounded_to_blocks(x).astype(float)
    error = back(ad.linear(there(x), weight)) - rounded @ values.T
    assert (abs(error) <= 2e-6 * abs(rounded) @ abs(values.T)).all()


@pytest.mark.skipif(DEVICE != "cpu", reason="only the CPU promises this")
@pytest.mark.parametrize("name", FORMATS)
def test_a_rows_result_depends_on_no_other_row_thread_or_mapping(load, name):
    (weight, _), (mapped, _), x = (
        load(name, (300, 1024)),
        load(name, (300, 1024), True),
        normal(11, 1024),
    )
    together = ad.linear(x, weight).numpy()
    for threads in 1, 3:
        ad.set_num_threads(threads)
        assert_array_equal([ad.linear(row, weight).numpy() for row in x], together)
        assert_array_equal(ad.linear(x, mapped).numpy(), together)


@pytest.mark.parametrize("rows", [3, 6])
def test_a_value_that_is_not_finite_spoils_only_its_own_row(load, rows):
    weight, _ = load("q4_0", (5, 64))
    x = normal(rows, 64)
    x[0, 40], x[1, 3], x[2] = np.nan, np.inf, [0] * 32 + [1e-44] * 32
    found = back(ad.linear(there(x), weight))
    assert not np.isfinite(found[:2]).any() and np.isfinite(found[2:]).all()
    assert_allclose(found[2], 0, atol=1e-35)


@pytest.mark.parametrize("name", ["q8_0", "q4_0"])
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_quantize_rounds_as_gguf_does(name, dtype):
    weight = normal(2, 37, 96).astype(dtype)
    # Zeros, ties between the signs of the largest value, and midpoints between codes.
    weight[0, 0], weight[0, 1], weight[0, 2] = 0, [1, -1] * 48, [-1, 1] * 48
    weight[0, 3] = [127, *np.arange(-15.5, 15)] * 3
    expected = models.values_of(name, gguf.quantize(weight.astype("f4"), models.kind_of(name)))
    for source in there(weight), there(np.ascontiguousarray(weight.T)).permute(2, 1, 0):
        quantized = ad.quantize(source, name.upper())
        found = back(quantized.dequantize())
        assert quantized.format == name
        if DEVICE.startswith("vulkan"):
            # Its division is only close, so a value at a midpoint may go either way.
            assert (found != expected).mean() < 0.02
            assert_allclose(found, expected, atol=1)
        else:
            assert_array_equal(found, expected, strict=True)


def test_quantize_takes_a_large_weight_in_pieces_and_keeps_nan():
    weight = np.rint(normal(70, 8192) * 30).clip(-127, 127)
    weight[:, ::32], weight[69, 33], weight[3, 70] = 127, np.nan, -np.inf
    found = back(ad.quantize(there(weight), "q8_0").dequantize())
    spoiled = ~np.isfinite(weight).reshape(70, -1, 32).all(-1).repeat(32, 1)
    assert_array_equal(~np.isfinite(found), spoiled)
    assert_array_equal(found[~spoiled], weight[~spoiled])


def test_what_does_not_suit_a_quantized_weight_is_refused_and_leaves_out_alone():
    x, weight = there(normal(2, 64)), ad.quantize(there(normal(4, 64)), "q8_0")
    out = there(np.ones((2, 64), "f4"))
    for builtin, text, call in [
        (ValueError, "multiple of 32 long, not 33", lambda: ad.quantize(normal(2, 33), "q8_0")),
        (ValueError, "at least one axis", lambda: ad.quantize(np.array(1.0), "q8_0")),
        (ValueError, "can only be loaded", lambda: ad.quantize(normal(2, 256), "q4_k")),
        (ValueError, 'unknown format "int8"', lambda: ad.quantize(x, "int8")),
        (TypeError, "needs a float dtype", lambda: ad.quantize(np.ones(32, "i1"), "q8_0")),
        (
            TypeError,
            "needs x in float32, float16 or bfloat16, not float64",
            lambda: ad.linear(x.astype("float64"), weight),
        ),
        (
            TypeError,
            "cannot mix float32 and int32",
            lambda: ad.linear(x, weight, there([1] * 4, "int32")),
        ),
        (
            ValueError,
            "x has shape (2, 32) and weight (4, 64)",
            lambda: ad.linear(x[:, :32], weight),
        ),
        (ValueError, "bias has shape (64,)", lambda: ad.linear(x, weight, x[0])),
        (ValueError, "out overlaps", lambda: ad.linear(out, weight, out=out[:, :4])),
        (IndexError, "index 4 is out of range", lambda: ad.take(weight, [0, 4], out=out)),
        (IndexError, "index -5 is out of range", lambda: ad.take(weight, there([0, -5]), out=out)),
        (ValueError, "only rows", lambda: ad.take(weight, [0], axis=1)),
        (TypeError, "QuantizedTensor", lambda: ad.add(weight, 1)),
    ]:
        with refused(builtin, text):
            call()
    assert (back(out) == 1).all()
    assert copy.deepcopy([weight])[0] is weight
    assert repr(weight) == f"QuantizedTensor(shape=(4, 64), format=q8_0, device={x.device})"


def test_an_empty_result_copies_no_input():
    many = ad.broadcast_to(there(normal(32)), (2**40, 32))
    assert ad.linear(many, ad.quantize(many[:0], "q8_0")).shape == (2**40, 0)
    positions = ad.broadcast_to(there(1, "int32"), (2**40,))
    assert ad.rope(many[None, None][:, :0], positions, many[0, :4]).shape == (1, 0, 2**40, 32)


@pytest.mark.skipif(DEVICE == "cpu", reason="needs a second device")
def test_a_weight_is_not_moved_to_x():
    with refused(ValueError, "cannot mix tensors on"):
        ad.linear(there(normal(32)), ad.quantize(normal(1, 32), "q8_0"))


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_x_is_not_rounded_beside_a_half_weight_or_cache(half):
    x, ones = there([[1 + 2**-20, -1]], "float32"), there([[1, 1]], half)
    assert ad.linear(x, ones).tolist() == [[2**-20]]
    keys, values = there([[[[1, 1], [0, 0]]]], half), there([[[[1], [0]]]], half)
    found = ad.attention(x[None, None], keys, values, scale=2**20)
    assert (found.dtype, found.item()) == ("float32", pytest.approx(1 / (1 + np.exp(-1))))
    for call in [
        lambda: ad.linear(ones, x),
        lambda: ad.attention(x[None, None], keys, values.astype("float32")),
    ]:
        with refused(TypeError, "cannot mix"):
            call()


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("position", [100_000, -100_000, 2**24 + 1, 2**28 + 3])
def test_rope_is_accurate_at_far_positions(position, interleaved):
    frequencies = np.float32([*(1e4 ** -np.linspace(0, 1, 12)), 0, -0.3, 1e-13, 1e-40])
    with mpmath.workdps(50):
        turns = np.array(
            [complex(mpmath.expj(position * mpmath.mpf(float(f)))) for f in frequencies]
        )
    x = normal(1, 2, 1, 35)
    first, second = (np.s_[:32:2], np.s_[1:32:2]) if interleaved else (np.s_[:16], np.s_[16:32])
    expected, turned = x.astype(float), (x[..., first] + 1j * x[..., second]) * turns
    expected[..., first], expected[..., second] = turned.real, turned.imag
    own, arguments = there(x.copy()), (there([position]), there(frequencies))
    assert_allclose(back(ad.rope(own, *arguments, interleaved=interleaved)), expected, atol=2e-6)
    assert ad.rope(own, *arguments, interleaved=interleaved, out=own) is own
    assert_allclose(back(own), expected, atol=2e-6)


def test_rope_refuses_what_does_not_fit():
    x, positions, frequencies = there(normal(2, 1, 3, 8)), there([0, 1, 2]), there(normal(4))
    for builtin, text, arguments in [
        (ValueError, "must be (batch, heads, length, dim)", (x[0], positions, frequencies)),
        (TypeError, "positions must be integers", (x, frequencies[:3], frequencies)),
        (ValueError, "must have (3,) or (2, 3)", (x, positions[:1], frequencies)),
        (TypeError, "frequencies must be float32", (x, positions, frequencies.astype("float16"))),
        (ValueError, "a vector of at most 3", (x[..., :7], positions, frequencies)),
    ]:
        with refused(builtin, text):
            ad.rope(*arguments)
    with refused(ValueError, "out overlaps"):
        ad.rope(x, positions, frequencies, out=x[::-1])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("rows", [1, 70])
def test_half_x_beside_a_quantized_weight_gives_half(dtype, rows):
    weight = ad.quantize(there(normal(40, 64)), "q8_0")
    x, bias = there(normal(rows, 64, seed=1), dtype), there(normal(40, seed=2), dtype)
    wide = [back(t.astype("float32")) for t in (x, weight.dequantize(), bias)]
    out = ad.empty((rows, 40), dtype, DEVICE)
    for found in ad.linear(x, weight, bias), ad.linear(x, weight, bias, out=out):
        assert found.dtype == dtype
        assert_allclose(back(found.astype("float32")), wide[0] @ wide[1].T + wide[2], atol=0.3)
