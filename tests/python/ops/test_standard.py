"""Every function of the standard against array-api-strict, on the device of CHAINS_DEVICE."""

import inspect
import operator
import os
import warnings
import zlib

import anydevice as ad
import array_api_strict as strict
import numpy as np
import pytest
from standard_calls import CALLS, DTYPES, ELEMENTWISE, FUNCTIONS, Draw
from support import refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")
# A software GPU takes long to compile a shader for each dtype.
DRAWN = DTYPES if DEVICE == "cpu" else ["bool", "uint8", "int64", "float32", "float64"]
ROUNDS = 300 if DEVICE == "cpu" else 60
# These round a sum of several terms.
SUMS = "sum prod mean var std cumulative_sum cumulative_prod matmul tensordot vecdot"
SUMS += " logaddexp linspace"
# The standard leaves the sign of their zeros open.
ANY_ZERO = "sign maximum minimum clip"
DIVISIONS = ["floor_divide", "remainder"]
WITHOUT_VALUES = "empty empty_like from_dlpack imag can_cast finfo iinfo isdtype result_type"


def converted(value, xp):
    if isinstance(value, np.ndarray):
        return xp.asarray(value.copy(), **({"device": DEVICE} if xp is ad else {}))
    if isinstance(value, np.dtype):
        return getattr(xp, value.name)
    if isinstance(value, list | tuple):
        return type(value)(converted(part, xp) for part in value)
    return (DEVICE if xp is ad else None) if isinstance(value, str) and value == "here" else value


def result_of(function, xp, arguments, options):
    return function(*converted(arguments, xp), **{k: converted(v, xp) for k, v in options.items()})


def assert_same(name, found, expected):
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected)
        assert getattr(found, "_fields", None) == getattr(expected, "_fields", None)
        for pair in zip(found, expected, strict=True):
            assert_same(name, *pair)
        return
    if isinstance(expected, int):
        assert found == expected
        return
    assert found.device == ad.zeros(0, device=DEVICE).device
    found, expected = found.to("cpu").numpy(), np.from_dlpack(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f":
        return np.testing.assert_array_equal(found, expected)
    info = np.finfo(expected.dtype)
    # A GPU may flush subnormals.
    rtol, atol = 8 * info.eps, info.smallest_normal * (DEVICE != "cpu")
    if name in SUMS.split():
        rtol, atol = (
            64 * info.eps,
            2000 * info.eps * (name not in ("prod", "cumulative_prod")) + atol,
        )
    elif name == "pow" and DEVICE != "cpu":
        rtol *= 16
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=atol)
    if name in ELEMENTWISE and name not in ANY_ZERO.split():
        zeros = (expected == 0) & (found == 0)
        np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]))


def is_open(name, arguments):
    """Whether the standard leaves the result to the library, though its reference gives one."""
    if type(arguments[-1]) is not int:
        return False
    return arguments[-1] < 0 if "shift" in name else arguments[-1] == 0 and name in DIVISIONS


def hold_to_the_reference(name, ours, theirs, make_call):
    draw, compared = Draw(zlib.crc32(name.encode()), DRAWN), 0
    for _ in range(20 * ROUNDS):
        try:
            with warnings.catch_warnings(action="ignore"):
                arguments, options = make_call(draw, draw.array())
                expected = result_of(theirs, strict, arguments, options)
        except (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError):
            continue
        if name in ELEMENTWISE and is_open(name, arguments):
            continue
        try:
            assert_same(name, result_of(ours, ad, arguments, options), expected)
        except Exception as error:
            error.add_note(f"{name}{arguments}, with {options}")
            raise
        if (compared := compared + 1) == ROUNDS:
            return
    pytest.fail(f"the reference took only {compared} of the calls")


def test_every_function_is_there_and_is_tested():
    assert sorted(FUNCTIONS) == sorted({*CALLS, *WITHOUT_VALUES.split()})
    for name in FUNCTIONS:
        ours, theirs = (inspect.signature(getattr(xp, name)).parameters for xp in (ad, strict))
        assert {k for k, p in theirs.items() if p.kind != p.POSITIONAL_ONLY} <= set(ours), name
    assert (ad.__array_api_version__, len(FUNCTIONS)) == (strict.__array_api_version__, 135)
    constants = [(xp.e, xp.pi, xp.inf, xp.newaxis, str(xp.nan)) for xp in (ad, strict)]
    assert constants[0] == constants[1]


@pytest.mark.parametrize("name", [name for name in CALLS if name != "imag"])
def test_a_function_gives_the_references_results(name):
    hold_to_the_reference(name, getattr(ad, name), getattr(strict, name), CALLS[name])


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        *[("add", "add"), ("sub", "subtract"), ("truediv", "divide"), ("mod", "remainder")],
        *[("and_", "bitwise_and"), ("or_", "bitwise_or"), ("xor", "bitwise_xor"), ("lt", "less")],
        *[("lshift", "bitwise_left_shift"), ("rshift", "bitwise_right_shift"), ("eq", "equal")],
        *[("imul", "multiply"), ("ixor", "bitwise_xor"), ("irshift", "bitwise_right_shift")],
        *[("pos", "positive"), ("invert", "bitwise_invert"), ("matmul", "matmul")],
    ],
)
def test_an_operator_gives_the_references_results(symbol, name):
    hold_to_the_reference(name, *[getattr(operator, symbol)] * 2, CALLS[name])


def masking(d, x):
    return (x, d.array(x.shape[: d.integer(0, x.ndim)], bool)), {}


def test_a_mask_reads_and_writes_as_the_references_does():
    def written(x, mask):
        x[mask] = x[mask][::-1, ...]
        return x

    hold_to_the_reference("read", *[operator.getitem] * 2, masking)
    hold_to_the_reference("written", written, written, masking)


def test_dtypes_promote_and_are_described_as_the_references_are():
    kinds = ["bool", "signed integer", "unsigned integer", "integral", "real floating", "numeric"]
    for a in DTYPES:
        ours, theirs = getattr(ad, a), getattr(strict, a)
        for kind in [*kinds, "complex floating", ("bool", "real floating")]:
            assert ad.isdtype(ours, kind) == strict.isdtype(theirs, kind)
        info = {"f": "finfo", "i": "iinfo", "u": "iinfo"}.get(a[0])
        if info:
            found, expected = getattr(ad, info)(ad.zeros(1, ours)), getattr(strict, info)(theirs)
            assert found._asdict() == vars(expected) | {"dtype": ours}
        for b in DTYPES:
            try:
                expected = strict.result_type(theirs, getattr(strict, b))
            except TypeError:
                continue
            assert getattr(strict, ad.result_type(ours, b)) == expected
            assert ad.can_cast(ours, b) == strict.can_cast(theirs, getattr(strict, b))
    ours, theirs = ad.__array_namespace_info__(), strict.__array_namespace_info__()
    for kind in [None, *kinds]:
        real = {name for name in theirs.dtypes(kind=kind) if "complex" not in name}
        assert set(ours.dtypes(kind=kind, device=DEVICE)) == real
    assert ours.capabilities().keys() == theirs.capabilities().keys()
    assert ad.zeros(0, device=DEVICE).device in ours.devices()
    assert ad.zeros(1).dtype == ours.default_dtypes()["real floating"]


def test_where_the_standard_is_silent_dtypes_promote_as_torchs_do(torch):
    names = ["bool", "uint8", "int8", "int64", "float16", "bfloat16", "float32", "float64"]
    draw = Draw(0, names)
    for name in ["add", "multiply", "divide", "less", "maximum", "atan2"] * 40:
        a, b = (torch.tensor([1, 0, 3]).to(getattr(torch, draw.dtype())) for _ in "ab")
        b = draw.pick(b, b, *([2, 0.5, True] * (name not in ("maximum", "atan2"))))
        expected = getattr(torch, name)(a, b)
        given = (ad.asarray(x, device=DEVICE) if torch.is_tensor(x) else x for x in (a, b))
        found = torch.from_dlpack(getattr(ad, name)(*given).to("cpu"))
        torch.testing.assert_close(found, expected, equal_nan=True)


def test_what_is_complex_is_refused_by_name():
    x = ad.ones(2, device=DEVICE)
    for attempt in [
        lambda: x.astype(complex),
        lambda: ad.zeros(1, np.complex64),
        lambda: ad.imag(x),
    ]:
        with refused(TypeError, "complex"):
            attempt()
    with refused(TypeError, "not complex"):
        ad.add(x, 1j)
    with pytest.raises(AttributeError, match="no complex dtypes"):
        _ = ad.complex64
