"""What NumPy's users expect beyond the standard, and other libraries on our tensors."""

import os

import anydevice as ad
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import python, refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")
X = np.random.default_rng(0).normal(size=(3, 1, 4)).astype("f4")


def there(values, dtype=None):
    return ad.asarray(values, dtype, DEVICE)


def back(tensor):
    return tensor.to("cpu").numpy()


@pytest.mark.parametrize(
    "expression",
    [
        *(
            f"x.{name}({axis})"
            for name in ("sum", "prod", "mean", "min", "argmax")
            for axis in ("", 0)
        ),
        "x.std(ddof=1) + x.var((0, 2), keepdims=True)",
        "(x > 0).any(-1) ^ (x > 0).all()",
        "x.flatten()",
        "x.transpose() + x.transpose(2, 1, 0) * x.transpose((2, 1, 0))",
        "x.squeeze() + x.squeeze(1)",
        "(x * 3).astype(int) % 3 + x.astype(float) + x.astype(bool)",
        "x * (x > 0)",
        "(x == x[0]).mean()",
        "(x > 0) + (x < -1)",
        "(x * 9).astype(int) / 2 + 0.25",
        "x + [1, 2, 3, 4] - ([[[1]], [[2]], [[3]]] * x)",
        "x @ [1, 2, 3, 4] + [1, 2, 3] @ x[:, 0, :1]",
        "x == [0, 1, x[0, 0, 2].item(), 3]",
        "x[x > 0]",
        "x[:, 0, [True, False, True, True]]",
        "x[[True, False, True], :, [3, 0]]",
        "x[1, ..., x[0, 0] > 0]",
        "x[None, x[:, :, 0] > 0, 1:]",
    ],
)
def test_a_habit_gives_numpys_answer(expression):
    found, expected = eval(expression, {"x": there(X)}), eval(expression, {"x": X})
    assert (found.shape, back(found).dtype.kind) == (expected.shape, expected.dtype.kind)
    assert_allclose(back(found), expected, rtol=1e-5, atol=1e-6)


def test_in_asks_whether_any_element_is_equal():
    x = there([[1, 2], [3, 4]])
    assert [value in x for value in (3, 2.0, 2.5, 5, None, "3")] == [True, True] + [False] * 4


@pytest.mark.parametrize("others", [[], [4, -1], [4, 2**40, -1], [4.0, np.nan, -1, *range(9, 99)]])
def test_isin_can_be_inverted(others):
    x = np.array([[1, -1], [3, 4]])
    assert_array_equal(back(ad.isin(there(x), there(others), invert=True)), ~np.isin(x, others))


def test_where_of_a_condition_alone_gives_its_positions():
    assert_array_equal([back(part) for part in ad.where(there(X) > 0)], np.where(X > 0))
    with pytest.raises(TypeError, match="both a and b"):
        ad.where(there(X) > 0, 1)


def test_numpys_functions_still_give_numpys_results():
    x = ad.asarray([[2**24 + 1, 0], [0, 0]])
    assert (type(np.sum(x)), np.mean(x), np.max(x, initial=2**30)) == (
        np.int64,
        2**22 + 0.25,
        2**30,
    )
    assert type(np.concatenate([x, x])) is type(np.transpose(x)) is np.ndarray
    assert np.shape(there([[1, 2]], "bfloat16")) == (1, 2)


def test_integers_compare_with_a_float_by_its_exact_value():
    values = [-(2**62), -1, 0, 2**24, 2**24 + 1, 2**63 - 1]
    for number in [2.0**24, 2**24 + 0.5, -0.5, 2.0**63, np.inf, -np.inf, np.nan]:
        for symbol in ["<", "<=", "==", "!=", ">=", ">"]:
            holds = eval(f"lambda a, b: a {symbol} b")
            assert holds(there(values), number).tolist() == [holds(x, number) for x in values]
        assert ad.less(number, there(values)).tolist() == [number < x for x in values]
        assert ad.less_equal(number, there(values)).tolist() == [number <= x for x in values]


def test_an_augmented_assignment_keeps_its_dtype_and_refuses_another_kind():
    x, counts = there([1, 2], "float16"), there([1, 2], "int8")
    x += there([0.5, 0.25], "float32")
    counts //= there([300, -300])
    assert (x.dtype, x.tolist(), counts.tolist()) == ("float16", [1.5, 2.25], [0, -1])
    with refused(TypeError, "float32"):
        counts *= 0.5


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "uint64"])
def test_top_k_of_integers_keeps_every_bit_and_the_first_of_equals(dtype):
    ends = [0, 1] if dtype == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    choices = np.array([*ends, ends[1] - 1, ends[0] + 1], dtype)
    for size, k in (9, 9), (700, 3), (5000, 200):
        x = np.random.default_rng(0).choice(choices, (2, size), p=[0.97, 0.01, 0.01, 0.01])
        order = [sorted(range(size), key=lambda i: -int(row[i]))[:k] for row in x]
        values, positions = ad.top_k(there(x), k)
        assert positions.tolist() == order
        assert_array_equal(back(values), np.take_along_axis(x, np.array(order), 1), strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_product_of_factors_that_are_not_powers_of_two(dtype):
    rows = np.resize(np.array([-1.9, 1 / 1.9], dtype), (4, 4000))
    rows[1:, 7] = np.inf, 0, np.nan
    expected = np.prod(rows, axis=1, dtype="float64")
    for factors, axis in (rows, 1), (rows.T.copy(), 0):
        found = back(ad.prod(there(factors, dtype), axis=axis))
        np.testing.assert_allclose(found, expected, rtol=4000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_product_does_not_overflow_on_its_way(dtype):
    rows = np.resize([1024.0, 1 / 1024], (20, 20_000))
    for factors, axis in (rows, None), (rows, 1), (rows.T.copy(), 0):
        assert (back(ad.prod(there(factors, dtype), axis=axis)) == 1).all()
    counting = there(np.arange(3000), dtype)
    assert float(ad.prod(counting)) == 0 and not ad.cumulative_prod(counting).any()
    wide = [2.0**-100, 2.0**100, 2.0**100, 2.0**-100] * 500
    assert_array_equal(back(ad.cumulative_prod(there(wide, dtype))), np.cumprod(wide))


def test_powers_of_ten_and_of_two_have_whole_logarithms():
    for dtype, most in ("float32", 37), ("float64", 307):
        powers = list(range(-most, most + 1))
        assert ad.log10(there([float(f"1e{n}") for n in powers], dtype)).tolist() == powers
        assert ad.log2(there([2.0**n for n in powers], dtype)).tolist() == powers


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_the_next_half_is_one_step_of_its_own_dtype_away(dtype):
    a = np.arange(2**16, dtype="u2").view(dtype)[:, None]
    b = np.array([-np.inf, -0.0, 1, np.inf, np.nan], dtype)
    found = ad.nextafter(there(a), there(b)).astype("float32")
    with np.errstate(all="ignore"):
        assert_array_equal(back(found), np.nextafter(a, b).astype("f4"))


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_the_narrow_floats_have_their_limits(name):
    ours, theirs = ad.finfo(name), ml_dtypes.finfo(getattr(ml_dtypes, name, name))
    assert ours[:5] == tuple(float(getattr(theirs, field)) for field in ours._fields[:5])


@pytest.mark.parametrize(
    "call", ["ad.nonzero(x)", "x[x > 0]", "ad.unique_values(x)", "ad.repeat(x, x)"]
)
def test_a_shape_that_depends_on_values_is_refused_in_a_recording(call):
    with refused(ValueError, "shape depends on values, so it cannot be recorded"):
        ad.record(eval(f"lambda x: {call}", {"ad": ad}))(there([1, 0]))


def test_the_functions_that_are_made_of_others_replay():
    def step(x):
        line = ad.sort(x[0])
        parts = ad.tril(x), ad.roll(x, 1), ad.searchsorted(line, x), ad.isin(x, line), x * [1, 2, 3]
        return sum(parts) + ad.cumulative_prod(x, axis=0) + ad.eye(3, device=DEVICE) * x.std()

    recorded = ad.record(step)
    for seed in range(4):
        x = there(np.random.default_rng(seed).normal(size=(3, 3)), "float32")
        assert_allclose(back(recorded(x)), back(step(x)), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        ("x.astype('uint64') + x", TypeError, "cannot mix uint64 and int64"),
        ("x << -1", ValueError, "cannot shift by -1"),
        ("(x / 2) & 1", TypeError, "needs an integer dtype, not float32"),
        ("x.astype('uint8') + [300]", OverflowError, "300 is out of range for uint8"),
        (
            "x[ad.asarray([True])]",
            IndexError,
            "a mask of shape (1,) does not fit axes of shape (2,)",
        ),
        ("ad.repeat(x, [1, -1])", ValueError, "each count must be from 0 to"),
        ("ad.repeat(x, [2**62, 2**62])", ValueError, "each count must be from 0 to"),
        ("ad.repeat(x, 2**62)", OverflowError, "too large"),
        ("ad.tile(x, (2**62, 2**62))", OverflowError, "too large"),
        ("ad.tril(x)", ValueError, "tril: needs at least two axes"),
        ("ad.tensordot(x, x[:1], axes=1)", ValueError, "sizes (2,) cannot pair with (1,)"),
        ("ad.vecdot(x, x[:1])", ValueError, "the inner sizes differ"),
        ("ad.reshape(ad.stack([x, x]).T, (4,), copy=False)", ValueError, "copy is False"),
        ("ad.linspace(0, ad.inf, 3)", ValueError, "needs a finite distance"),
        ("x.max(dtype=int)", ValueError, "max: takes no dtype"),
        ("x.__array_namespace__(api_version='2031.12')", ValueError, "up to 2025.12"),
    ],
)
def test_a_mistake_is_named(call, kind, text):
    with refused(kind, text):
        eval(call, {"ad": ad, "x": there([1, 2])})


def test_einops_runs_on_our_tensors():
    import einops
    import einops.array_api as standard

    x = np.random.default_rng(0).normal(size=(2, 6, 4)).astype("f4")
    for function, arguments, sizes in [
        ("rearrange", ["b (h d) n -> b h n d"], {"h": 2}),
        ("repeat", ["b c n -> b (c r) n 2"], {"r": 3}),
        *(("reduce", ["b (c r) n -> n c", how], {"r": 2}) for how in ("mean", "max", "prod")),
    ]:
        found = getattr(standard, function)(there(x), *arguments, **sizes)
        assert_allclose(back(found), getattr(einops, function)(x, *arguments, **sizes), rtol=1e-5)
    packed, shapes = standard.pack([there(x), there(x[:, 0])], "b * n")
    assert_array_equal(back(standard.unpack(packed, shapes, "b * n")[1]), x[:, 0])


SCIKIT_LEARN = """
    import sys, anydevice as ad, numpy as np, sklearn
    from sklearn import metrics, preprocessing
    from sklearn.metrics import pairwise
    rng = np.random.default_rng(0)
    table, real, guess = rng.normal(3, 2, (40, 5)), *rng.uniform(1, 9, (2, 40))
    labels, predicted = rng.integers(0, 3, (2, 40))
    shares = rng.dirichlet([1, 1, 1], 40)
    holed = np.where(rng.random(table.shape) < 0.1, np.nan, table)
    def scaled(name):
        return lambda x: (scaler := getattr(preprocessing, name)()).fit(x).transform(x)
    jobs = [(scaled(name), holed) for name in ("StandardScaler", "MinMaxScaler", "MaxAbsScaler")]
    jobs += [(scaled(name), table) for name in ("Normalizer", "Binarizer", "PolynomialFeatures")]
    for name in ["r2_score", "mean_absolute_error", "mean_squared_error", "max_error",
                 "d2_tweedie_score", "root_mean_squared_log_error", "explained_variance_score",
                 "mean_poisson_deviance"]:
        jobs.append((getattr(metrics, name), real, guess))
    for name in ["accuracy_score", "zero_one_loss", "hamming_loss", "confusion_matrix",
                 "multilabel_confusion_matrix"]:
        jobs.append((getattr(metrics, name), labels, predicted))
    jobs += [(lambda a, b: metrics.f1_score(a, b, average="macro"), labels, predicted)]
    jobs += [(metrics.log_loss, labels, shares)]
    jobs += [(lambda *a: metrics.roc_curve(*a)[1], labels % 2, guess)]
    for name in ["cosine_similarity", "euclidean_distances", "rbf_kernel"]:
        jobs.append((getattr(pairwise, name), table, table[:7] + 1))
    for function, *arrays in jobs:
        expected = function(*arrays)
        with sklearn.config_context(array_api_dispatch=True):
            found = function(*(ad.asarray(x, device=sys.argv[1], copy=True) for x in arrays))
        if np.ndim(expected):
            assert found.device == ad.zeros(0, device=sys.argv[1]).device, function
            found = found.to("cpu")
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12, err_msg=str(function))
    print(len(jobs))
"""


def test_scikit_learns_metrics_and_scalers_give_numpys_results():
    pytest.importorskip("sklearn", reason="scikit-learn comes with --peers")
    assert python(SCIKIT_LEARN, DEVICE, env={"SCIPY_ARRAY_API": 1}) == "25"


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float32", "float64"])
def test_a_long_row_sorts_stably_and_keeps_the_signs_of_zeros(dtype):
    plain = (np.random.default_rng(0).normal(size=(2, 70_001)) * 90).astype(int).astype(dtype)
    ties = np.where(plain % 7 == 0, np.resize([-0.0, np.nan, 0, -np.nan], plain.shape), plain)
    for x in [plain, ties.astype(dtype)] if "float" in dtype else [plain]:
        order = np.argsort(x[:, ::-1], stable=True)
        assert_array_equal(back(ad.argsort(there(x)[:, ::-1])), order)
        expected = np.take_along_axis(x[:, ::-1], order, 1)
        found = back(ad.sort(there(x)[:, ::-1]))
        assert_array_equal(found, expected)
        assert found[found == 0].tobytes() == expected[found == 0].tobytes()
        assert_array_equal(back(ad.sort(there(x), descending=True)), expected[:, ::-1])
