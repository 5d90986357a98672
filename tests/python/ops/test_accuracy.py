"""The error bounds that docs/ops.md states, and the conversions to half precision."""

import re

import anydevice as ad
import ml_dtypes
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import ROOT, run_tests

mpmath.mp.dps = 40
# The functions that mpmath lacks.
EXACT = {"silu": lambda x: x * mpmath.sigmoid(x), "log2": lambda x: mpmath.log(x, 2)}
# What takes any number into a function's domain.
INTO_DOMAIN = {
    **dict.fromkeys(["log", "log2", "log10"], np.exp),
    **dict.fromkeys(["asin", "acos", "atanh"], lambda x: np.sin(x) * 0.999999),
    "log1p": lambda x: np.expm1(np.maximum(x, -15)),
    "acosh": lambda x: 1 + np.exp(x),
    **dict.fromkeys(["sinh", "cosh"], lambda x: np.maximum(x, -88)),
}
# The most units in the last place that the manual lets each function be off by.
BOUNDS = {
    name: float(units)
    for names, units in re.findall(
        r"^\| (`.*`) \| ([\d.]+) units", (ROOT / "docs/ops.md").read_text(), re.M
    )
    for name in re.findall(r"\w+", names)
}


def errors(name, exact, x):
    found = getattr(ad, name)(x).tolist()
    wanted = [exact(mpmath.mpf(value)) for value in x.tolist()]
    return np.array([abs(a - b) for a, b in zip(found, wanted, strict=True)]), np.array(
        wanted, float
    )


def samples(dtype, low, high):
    rng = np.random.default_rng(0)
    near_zero = rng.standard_normal(1500) * 10.0 ** rng.uniform(-6, 1, 1500)
    return np.concatenate([near_zero, rng.uniform(low, high, 1500)]).astype(dtype)


def awkward(dtype, exact):
    """Huge values, and those nearest to multiples of pi / 2, where the result is in range."""
    rng, info = np.random.default_rng(1), np.finfo(dtype)
    quarter_turns = [*range(1, 200), *(2.0 ** rng.uniform(8, 30, 500)).round()]
    x = [float(turns * mpmath.pi / 2) for turns in quarter_turns]
    x = np.concatenate([x, 2.0 ** rng.uniform(10, info.maxexp - 1, 300)])
    x = (x * rng.choice([-1, 1], len(x))).astype(dtype)
    low, high = 1000 * float(info.smallest_normal), float(info.max)
    return x[[low < abs(exact(mpmath.mpf(value))) < high for value in x.tolist()]]


def test_the_manuals_bounds_are_found():
    assert {"exp", "log", "tanh", "sigmoid", "silu"} <= set(BOUNDS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", sorted(BOUNDS.keys() - {"pow"}))
def test_a_function_is_within_its_stated_error(name, dtype):
    exact, bound = EXACT.get(name) or getattr(mpmath, name), BOUNDS[name]
    info = np.finfo(dtype)
    lowest = info.smallest_subnormal if name in ("exp", "log") else 4 * info.smallest_normal
    x = samples(dtype, np.log(lowest) + 1, np.log(info.max) - 0.01)
    x = INTO_DOMAIN[name](x) if name in INTO_DOMAIN else np.append(x, awkward(dtype, exact))
    error, wanted = errors(name, exact, x)
    assert max(error / np.spacing(np.abs(wanted).astype(dtype)).astype(float)) <= bound


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pow_is_within_its_stated_error_up_to_the_largest_results(dtype):
    rng, info = np.random.default_rng(2), np.finfo(dtype)
    # Near 1, and near the square root of 2, a large exponent magnifies the logarithm's error most.
    x = np.exp(np.append(samples(dtype, -80, 80), rng.uniform(-0.36, 0.36, 1500))).astype(dtype)
    x = x[x != 1]
    y = (rng.uniform(-0.98, 0.99, len(x)) * np.log(info.max) / np.log(x)).astype(dtype)
    pairs = zip(ad.pow(x, y).tolist(), x.tolist(), y.tolist(), strict=True)
    units = [
        abs(found - mpmath.power(a, b)) / float(np.spacing(dtype(found))) for found, a, b in pairs
    ]
    assert max(units) <= BOUNDS["pow"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gelu_is_within_two_epsilons_of_its_argument(dtype):
    x = samples(dtype, -40, 40)
    error, _ = errors("gelu", lambda x: x * mpmath.ncdf(x), x)
    assert max(error / np.abs(x).astype(float)) <= 2 * np.finfo(dtype).eps


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_every_half_and_every_rounding_boundary_converts_as_elsewhere(half):
    with np.errstate(all="ignore"):
        exact = np.arange(2**16, dtype=np.uint16).view(half).astype(np.float32)
        between = (exact[:-1].astype(float) + exact[1:]).astype(float) / 2
        between = np.append(between, [65519.9, 65520, 3.4e38, 1e-45]).astype(np.float32)
        x = np.concatenate([exact, between, *(np.nextafter(between, end) for end in (0, np.inf))])
        wanted = x.astype(half).astype(np.float32)
    found = ad.asarray(x, half).astype("float32").numpy()
    assert_array_equal(found, wanted)
    assert_array_equal(np.signbit(found[found == 0]), np.signbit(wanted[found == 0]))


def test_the_baseline_kernels_pass_this_file_too():
    env = {"ANYDEVICE_CPU_ISA": "baseline"}
    assert " passed" in run_tests(__file__, "-k", "not baseline", env=env)
