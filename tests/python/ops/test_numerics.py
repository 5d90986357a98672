"""Values that make a careless kernel wrong, at lengths that the op table cannot afford.

CHAINS_DEVICE sets the device, and shortens the long axes for the stand-in driver.
"""

import os
from fractions import Fraction

import anydevice as ad
import numpy as np
import pytest
from numpy.testing import assert_allclose

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")
on_cpu = pytest.mark.skipif(DEVICE != "cpu", reason="too long for the stand-in")
both_widths = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def place(values, dtype=None):
    return ad.asarray(values, dtype, DEVICE)


def host(tensor):
    return tensor.to("cpu").astype("float64").numpy()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("length", [3, 1024, 5001])
def test_layer_norm_of_a_constant_row_is_zero(dtype, length):
    rows = [0.7, -1e-3, 1234.567, 6e4] + [1e30, -3e38] * (dtype != "float16")
    x = place(np.repeat(np.array(rows)[:, None], length, 1), dtype)
    assert not host(ad.layer_norm(x, eps=1e-12)).any()


@pytest.mark.parametrize(
    ("dtype", "sizes"), [("float32", [1e20, 1e38]), ("float64", [1e160, 5e307])]
)
@pytest.mark.parametrize("length", [4, 1000, 40_000])
def test_a_norm_of_huge_values_is_that_of_small_ones(dtype, sizes, length):
    # The halves of the second row are far apart, and the last row has one large value.
    noise = np.random.default_rng(0).uniform(-1, 1, length)
    rows = np.stack([noise * 3, np.where(np.arange(length) < length / 2, 3, -3), noise * 1e-30])
    rows[2, -1] = 3
    centred = rows - rows.mean(-1, keepdims=True)
    for norm, values in [(ad.layer_norm, centred), (ad.rms_norm, rows)]:
        expected = values / np.sqrt((values**2).mean(-1, keepdims=True))
        for size in sizes:
            assert_allclose(host(norm(place(rows * size, dtype))), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_a_norm_takes_half_parameters_beside_float32(half):
    x, weight, bias = place([3, -4, 0, 0], "float32"), place([2] * 4, half), place([1] * 4, half)
    assert_allclose(host(ad.rms_norm(x, weight, eps=0)), [2.4, -3.2, 0, 0], rtol=1e-6)
    assert ad.layer_norm(x * 0, weight, bias).tolist() == [1] * 4


def test_a_quotient_of_huge_values_is_right():
    a, b = np.float32([3e38, -1e38, 1e30]), np.float32([2e38, 3e38, 3e38])
    assert_allclose(host(place(a) / place(b)), a / b, rtol=1e-6)


@pytest.mark.parametrize("offset", [1, 3, 1e2, 1e4, 1e6])
def test_layer_norm_does_not_depend_on_an_offset(offset):
    x = (np.random.default_rng(0).standard_normal((8, 3000)) + offset).astype(np.float32)
    centred = x - x.mean(1, float, keepdims=True)
    assert_allclose(
        host(ad.layer_norm(place(x), eps=0)), centred / centred.std(1)[:, None], 0, 2e-6
    )


@on_cpu
@both_widths
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rows", [1, 3, 4, 7])
def test_a_long_product_keeps_its_digits_whatever_the_rows_and_layout(rows, transposed, dtype):
    length, tenth = 3_000_000, dtype(0.1)
    b = np.ones((4, length), dtype).T if transposed else np.ones((length, 4), dtype)
    product = ad.matmul(np.broadcast_to(tenth, (rows, length)), b)
    assert_allclose(product, tenth * length, rtol=100 * np.finfo(dtype).eps)


@on_cpu
@both_widths
def test_long_sums_and_rows_keep_their_digits(dtype):
    length, tenth, error = 30_000_000, dtype(0.1), 32 * np.finfo(dtype).eps
    x = np.broadcast_to(tenth, length)
    assert_allclose(ad.mean(x), tenth, rtol=error)
    assert_allclose(
        ad.mean(np.broadcast_to(x[:16].copy(), (length // 8, 16)), axis=0), tenth, error
    )
    assert_allclose(ad.rms_norm(x, eps=0)[-1], 1, rtol=error)
    x = np.concatenate([[dtype(0)], -x[1:]])
    assert_allclose(ad.softmax(x)[0], 1 / (1 + (length - 1) * np.exp(-float(tenth))), rtol=error)


@on_cpu
@both_widths
def test_attention_over_millions_of_keys_keeps_its_digits(dtype):
    v = np.broadcast_to(dtype(0.1), (1, 1, 4_000_000, 1))
    k = v.copy()
    # Then the other weights are equal, and no power of two.
    k[0, 0, 0] = 1
    assert_allclose(ad.attention(k[:, :, :1], k, v), v[:, :, :1], rtol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("junk", [np.nan, np.inf])
@pytest.mark.parametrize("how", ["bool", "additive", "causal"])
def test_what_a_masked_key_holds_has_no_effect(how, junk):
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 2, 300, 8), np.float32)
    seen = np.arange(300) < 270
    mask = {"bool": seen, "additive": np.where(seen, 0, -np.inf).astype("f4")}.get(how)

    def result():
        masks = [] if mask is None else [place(mask)]
        return host(ad.attention(*map(place, (q, k, v)), *masks, causal=mask is None))[:, :, :270]

    clean = result()
    k[:, :, 270:] = v[:, :, 270:] = junk
    assert_allclose(result(), clean, rtol=0, atol=1e-6)
    assert not host(ad.attention(*map(place, (q, k, v, np.zeros(300, bool))))).any()


def nearest(value, digits):
    """An exact number rounded to so many significant bits, ties to even."""
    unit = Fraction(2) ** (int(abs(value)).bit_length() - digits)
    return float(round(Fraction(value) / unit) * unit)


@pytest.mark.parametrize(("dtype", "digits"), [("bfloat16", 8), ("float32", 24)])
def test_an_integer_beside_a_midpoint_is_rounded_once(dtype, digits):
    numbers = [
        sign * (2**power + odd * 2 ** (power - digits) + nudge)
        for sign in (1, -1)
        for power in (30, 54, 62)
        for odd in (1, 3)
        for nudge in (-1, 0, 1)
    ]
    expected = [nearest(number, digits) for number in numbers]
    assert place(np.array(numbers)).astype(dtype).tolist() == expected
    assert place(numbers, dtype).tolist() == expected
    assert place(np.int32(numbers[:6])).astype(dtype).tolist() == expected[:6]
    if dtype == "float32":
        assert [ad.add(place(0, dtype), number).tolist() for number in numbers] == expected


def test_a_float64_beside_a_midpoint_of_float16_is_rounded_as_in_numpy():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(float)
    midpoints = np.append((halves[1:] + halves[:-1]) / 2, 65520)
    x = np.concatenate([midpoints, *(np.nextafter(midpoints, end) for end in (0, np.inf))])
    with np.errstate(over="ignore"):
        assert (host(place(x).astype("float16")) == x.astype(np.float16)).all()
