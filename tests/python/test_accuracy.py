"""The error bounds that docs/ops.md states, and the conversions to half precision."""

import sys

import anydevice as ad
import ml_dtypes
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import run

mpmath.mp.dps = 40
# The function, and the most units in the last place that its result may be off by.
BOUNDS = {
    "exp": (mpmath.exp, 1.5),
    "log": (mpmath.log, 1.5),
    "tanh": (mpmath.tanh, 3),
    "sigmoid": (mpmath.sigmoid, 3),
    "silu": (lambda x: x * mpmath.sigmoid(x), 4),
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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", BOUNDS)
def test_a_function_is_within_its_stated_error(name, dtype):
    exact, bound = BOUNDS[name]
    info = np.finfo(dtype)
    lowest = info.smallest_subnormal if name in ("exp", "log") else 4 * info.smallest_normal
    x = samples(dtype, np.log(lowest) + 1, np.log(info.max) - 0.01)
    error, wanted = errors(name, exact, np.exp(x) if name == "log" else x)
    assert max(error / np.spacing(np.abs(wanted).astype(dtype)).astype(float)) <= bound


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
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not baseline"]
    assert " passed" in run(*command, env={"ANYDEVICE_CPU_ISA": "baseline"}).stdout
