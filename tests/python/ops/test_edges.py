"""The ends of each dtype's range, against NumPy. The op table's float64 reference cannot hold them.

CHAINS_DEVICE sets the device.
"""

import os

import anydevice as ad
import ml_dtypes
import numpy as np
import pytest
from chains import FLOAT8, INTEGERS
from guarded import numpy_dtype, read
from numpy.testing import assert_allclose, assert_array_equal
from support import refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")
PORTABLE = DEVICE.startswith(("vulkan", "mps"))
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
INF, NAN = np.inf, np.nan

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_integer = pytest.mark.parametrize("dtype", INTEGERS)
each_float = pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])


def place(values, dtype=None):
    return ad.asarray(values, dtype, DEVICE)


def same(found, expected, message=""):
    """Equal in dtype and value, and in the sign of each zero."""
    found, expected = read(found), np.asarray(expected)
    assert_array_equal(found, expected, message, strict=True)
    assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]), message)


def integers(dtype):
    info = np.iinfo(dtype)
    powers = [
        sign * 2**bits + step
        for bits in (7, 15, 24, 31, 32, 50, 51, 53, 62)
        for sign in (1, -1)
        for step in (-1, 1)
    ]
    values = [
        info.min,
        info.min + 1,
        -7,
        -2,
        -1,
        0,
        1,
        2,
        3,
        7,
        info.max // 2 + 1,
        info.max - 1,
        info.max,
        *powers,
    ]
    return np.array([value for value in values if info.min <= value <= info.max], dtype)


def floats(dtype):
    info = np.finfo(dtype)
    sizes = [
        0,
        0.1,
        0.5,
        1 - info.epsneg,
        1,
        1.5,
        2,
        2.5,
        3,
        7,
        1000.5,
        2.0 ** (info.nmant - 1) + 0.5,
        2.0**info.nmant + 1,
        info.max,
        INF,
    ]
    sizes += [] if PORTABLE else [info.smallest_subnormal, info.smallest_normal]
    return np.array([NAN, *sizes, *(-float(size) for size in sizes)], dtype)


@each_integer
def test_binary_ops_on_integers_are_numpys(dtype):
    x = integers(dtype)
    names = ["add", "subtract", "multiply", "floor_divide", "remainder", "maximum", "minimum"]
    for name in names + COMPARISONS:
        ours, theirs = getattr(ad, name), getattr(np, name)
        same(ours(place(x[:, None]), place(x)), theirs(x[:, None], x), name)
        for number in (3, int(x.max())):
            same(ours(place(x), number), theirs(x, number), f"{name} with {number}")
            same(ours(number, place(x)), theirs(number, x), f"{name} of {number}")
    # Only small values take the quick way through a division.
    small = x[np.abs(x.astype(float)) < 2**51].repeat(9)
    same(place(small[:, None]) // place(small), small[:, None] // small)
    same(place(small[:, None]) % place(small), small[:, None] % small)
    exponents = x[x >= 0]
    same(place(x[:, None]) ** place(exponents), x[:, None] ** exponents)


@each_integer
def test_other_ops_on_integers_are_numpys(dtype):
    x = np.random.default_rng(0).choice(integers(dtype), (70, 130))
    t = place(x)
    for name in ["negative", "abs", "floor", "ceil", "round", "isnan", "isfinite"]:
        same(getattr(ad, name)(t), getattr(np, name)(x), name)
    for axis in (0, 1):
        for name in [
            "sum",
            "max",
            "min",
            "argmax",
            "argmin",
            "any",
            "all",
            "cumulative_sum",
            "sort",
        ]:
            same(getattr(ad, name)(t, axis=axis), getattr(np, name)(x, axis=axis), name)
        same(ad.argsort(t, axis=axis), np.argsort(x, axis, kind="stable"))
        same(ad.argsort(t, axis=axis, descending=True), np.argsort(~x, axis, kind="stable"))
    same(ad.cumulative_sum(t, axis=1, dtype=dtype), np.cumulative_sum(x, axis=1, dtype=dtype))
    same(ad.clip(t, t[0], t[:, :1]), np.clip(x, x[0], x[:, :1]))
    for other in [*INTEGERS, "float32", "float64", "bool"]:
        same(t.astype(other), x.astype(other), other)
    assert t[0].tolist() == x[0].tolist()


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint16", "int32", "uint32"])
def test_dividing_by_a_number_is_exact_beside_each_multiple(dtype):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    for divisor in [1, 3, 7, 49, 127, *rng.integers(1, info.max, 20).tolist(), info.max]:
        multiples = rng.integers(info.min, info.max, 500) // divisor * divisor
        x = (multiples[:, None] + [-1, 0, 1]).astype(dtype)
        same(place(x) // divisor, x // divisor)
        same(place(x) % divisor, x % divisor)


def test_a_negative_power_of_an_integer_loses_its_fraction():
    x = place([-2, -1, 0, 1, 2])
    assert (x[:, None] ** place([-3, -2])).tolist() == [[0, 0], [-1, 1], [0, 0], [1, 1], [0, 0]]
    with refused(ValueError, "pow: integers have no power -1"):
        x**-1
    with refused(ValueError, "remainder: cannot divide integers by zero"):
        x % 0


@pytest.mark.parametrize("number", [-100, 256, 2**63, -(2**63)])
def test_an_integer_out_of_range_compares_and_clips_by_its_value(number):
    x = np.array([0, 156, 255], np.uint8)
    for name in COMPARISONS:
        same(getattr(ad, name)(place(x), number), getattr(np, name)(x, number), name)
        same(getattr(ad, name)(number, place(x)), getattr(np, name)(number, x), name)
    same(
        ad.clip(place(x), *((number, 200) if number < 0 else (9, number))),
        np.clip(x, *((0, 200) if number < 0 else (9, 255))),
    )
    with refused(OverflowError, f"{number} is out of range for uint8"):
        ad.where(place(x) > 0, place(x), number)


@each_float
def test_the_edges_of_floats_are_numpys(dtype):
    x = floats(dtype)
    a, b = place(x[:, None]), place(x)
    for name in [*COMPARISONS, "remainder"]:
        same(getattr(ad, name)(a, b), getattr(np, name)(x[:, None], x), name)
    for name in ["floor", "ceil", "round", "isnan", "isfinite"]:
        same(getattr(ad, name)(b), getattr(np, name)(x), name)
    assert_array_equal(read(ad.clip(a[..., None], a, b)), np.clip(x[:, None, None], x[:, None], x))
    same(ad.sort(b), np.sort(x, kind="stable"))
    same(ad.argsort(b), np.argsort(x, kind="stable"))
    info = np.finfo(dtype)
    for name in ["floor_divide", "pow"]:
        found, expected = read(getattr(ad, name)(a, b)), getattr(np, name)(x[:, None], x)
        # On a portable GPU the error of a power grows with the exponent.
        roundings = 1000 if PORTABLE and name == "pow" and dtype != "float16" else 2
        assert_allclose(found, expected, roundings * info.eps, info.smallest_normal, err_msg=name)
        assert_array_equal(
            np.signbit(found)[found == found], np.signbit(expected)[found == found], name
        )
    for exponent in (2, 3, -1, -2, 0.5, -0.5):
        expected = np.float_power(x, np.full(x.shape, exponent)).astype(dtype)
        assert_allclose(read(b**exponent), expected, 4 * info.eps, info.smallest_normal)


@each_float
def test_a_whole_power_that_the_dtype_holds_is_exact(dtype):
    x, y = np.arange(-12, 13, dtype=dtype)[:, None], np.arange(7, dtype=dtype)
    exact = x.astype(int) ** y.astype(int)
    same(abs(place(x) ** place(y)), np.abs(exact).astype(dtype))


@each_float
def test_a_number_is_compared_as_the_dtype_holds_it(dtype):
    x = place([0.1, 0.2], dtype)
    assert [(x == 0.1).tolist(), (x > 0.1).tolist()] == [[True, False], [False, True]]


@pytest.mark.parametrize("dtype", FLOAT8)
def test_every_8_bit_float_and_every_rounding_boundary_converts_as_in_ml_dtypes(dtype):
    every = np.arange(256, dtype=np.uint8).view(numpy_dtype(dtype))
    for wider in ("float16", "float32", "float64"):
        same(place(every).astype(wider), every.astype(wider))
    # Every midpoint of two 8-bit floats is a float16, and so are its neighbours.
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    x = np.concatenate(
        [halves, np.nextafter(halves, 0), np.nextafter(halves, INF), [1e30, 1e-30]]
    ).astype(np.float32)
    largest = INF if dtype == "float8_e5m2" else float(ml_dtypes.finfo(every.dtype).max)
    expected = np.clip(x, -largest, largest).astype(every.dtype).astype(np.float32)
    same(place(x).astype(dtype).astype("float32"), expected)
    with refused(TypeError, f"add: {dtype} can only be held and cast"):
        place(every) + 1


@pytest.mark.parametrize("dtype", FLOAT8)
def test_8_bit_floats_are_torchs_and_cross_to_it(torch, dtype):
    x = torch.tensor([0.3, -2.0, 460.0, 470.0, 61440.0, INF, -INF, NAN])
    theirs = x.to(getattr(torch, dtype))
    assert_array_equal(torch.from_dlpack(place(x, dtype).to("cpu")).float(), theirs.float())
    assert_array_equal(read(place(theirs).astype("float32")), theirs.float())


def test_any_byte_but_zero_is_true_to_every_op():
    flags = np.array([[0, 1, 2, 255, 128, 0]] * 70, np.uint8)
    t, x = place(flags.view(bool)), flags != 0
    same(t == place(x), x == x)
    same(~t, ~x)
    same(t & t[:, ::-1], x & x[:, ::-1])
    same(t | t[:, ::-1], x | x[:, ::-1])
    same(ad.where(t, 1, 2), np.where(x, 1, 2))
    for axis in (0, 1):
        for name in ["sum", "max", "min", "argmax", "argmin", "any", "all", "cumulative_sum"]:
            same(getattr(ad, name)(t, axis=axis), getattr(np, name)(x, axis=axis), name)
    same(ad.argsort(t), np.argsort(x, kind="stable"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_long_cumulative_sum_keeps_its_digits(dtype):
    count, tenth = 3_000_000 if DEVICE == "cpu" else 300_000, np.array(0.1, dtype)
    expected = np.arange(1, count + 1) * float(tenth)
    x = ad.broadcast_to(place(tenth), (count, 1))
    assert_allclose(read(ad.cumulative_sum(x[:, 0])), expected, 20 * np.finfo(dtype).eps)
    columns = ad.full((count // 30, 40), float(tenth), dtype, DEVICE)
    assert_allclose(
        read(ad.cumulative_sum(columns, axis=0)[:, -1]),
        expected[: count // 30],
        40 * np.finfo(dtype).eps,
    )


def test_arange_is_exact_for_integers_and_rounds_once_for_floats():
    for numbers, dtype in [
        ((2**63 - 3, 2**63 + 3), "uint64"),
        ((2**62, -(2**63), -(2**62)), "int64"),
        ((255, -1, -51), "uint8"),
    ]:
        assert ad.arange(*numbers, dtype=dtype, device=DEVICE).tolist() == list(range(*numbers))
    found = ad.arange(2**24, 2**24 + 9, dtype="float32", device=DEVICE)
    same(found, np.arange(2**24, 2**24 + 9).astype(np.float32))
    for numbers in [(0.1, 1e4, 0.37), (1e30, 1e31, 1e29), (5.0, 6.0, 1e300)]:
        expected = np.arange(*numbers).astype(np.float32)
        assert_allclose(read(ad.arange(*numbers, device=DEVICE)), expected, 2.0**-23, strict=True)
