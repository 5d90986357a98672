"""Edges, against other libraries. The op table, which `cargo test` runs, covers the layouts."""

import anydevice as ad
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import refused

INF, NAN = np.inf, np.nan
X = np.arange(12, dtype=np.float32).reshape(3, 4)


def test_softmax_after_a_long_run_of_minus_infinity_is_finite():
    x = np.full((2, 5000), -INF, np.float32)
    x[0, -2:] = 1
    result = ad.softmax(x).numpy()
    assert_array_equal(result[0], [0] * 4998 + [0.5, 0.5])
    assert np.isnan(result[1]).all()


@pytest.mark.parametrize("position", [0, 7, 8, 4095, 99_999])
def test_a_nan_anywhere_wins_a_maximum(position):
    x = np.ones(100_000, np.float32)
    x[position] = NAN
    assert np.isnan([float(ad.max(x)), float(ad.min(x))]).all()
    assert int(ad.argmax(x)) == int(ad.top_k(x, 1)[1]) == position


def test_a_product_over_nothing_is_zero_whatever_the_strides():
    # Under UBSan, this also finds any step back from the address that empty tensors have.
    reversed_rows = ad.zeros((100, 0))[::-1]
    assert_array_equal(reversed_rows @ ad.zeros((0, 20)), np.zeros((100, 20)))


def test_integers_wrap_and_sum_in_int64():
    x = np.full(40, 2**31 - 1, np.int32)
    assert_array_equal(ad.add(x, 1), x + np.int32(1), strict=True)
    assert_array_equal(ad.multiply(x, x), x * x, strict=True)
    assert ad.sum(x).tolist() == 40 * (2**31 - 1)
    assert ad.add(np.array([2**62 + 1]), 2**62).tolist() == [-(2**63) + 1]


def test_a_long_float32_sum_keeps_its_digits():
    x = np.full((3_000_000, 8), 0.1, np.float32)
    assert_allclose(float(ad.mean(x)), 0.1, rtol=2e-6)
    assert_allclose(ad.mean(x, axis=0), 0.1, rtol=2e-6)


def test_a_number_is_not_rounded_to_half_precision_first():
    assert ad.multiply(np.float16([2**-10]), 2**20).tolist() == [1024]


def test_floats_saturate_to_integers():
    x = np.array([NAN, INF, -INF, 1e30, -1.9, 2.0**31], np.float32)
    assert ad.asarray(x, "int32").tolist() == [0, 2**31 - 1, -(2**31), 2**31 - 1, -1, 2**31 - 1]
    assert ad.asarray(x, "uint8").tolist() == [0, 255, 0, 255, 0, 255]


def test_any_non_zero_byte_is_true():
    flags = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert ad.asarray(flags, "int32").tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("shape", [(2500, 2501), (6_500_003,)])
def test_outputs_larger_than_the_caches_are_right(shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    out = np.zeros(x.size + 2, np.float32)
    ad.add(x, x[-1], out=out[1:-1].reshape(shape))
    assert_array_equal(out, np.pad((x + x[-1]).ravel(), 1))
    assert_allclose(
        ad.rms_norm(x, eps=0), x / np.sqrt(np.mean(x * x, -1, keepdims=True)), rtol=1e-5
    )
    assert_array_equal(ad.take(x, np.arange(len(x))[::-1]), x[::-1])


def test_edges_are_pytorchs(torch):
    f = torch.nn.functional
    x = torch.tensor([NAN, INF, -INF, 0.0, -0.0, 1.0, -1.0, 1e-42, 88.7, 89.0, -104.0, 3e38])
    for name in ["negative", "abs", "exp", "log", "sqrt", "tanh", "sigmoid", "relu", "silu"]:
        theirs = getattr(torch, name, None) or getattr(f, name)
        assert_allclose(getattr(ad, name)(x), theirs(x), rtol=1e-6, atol=1e-37, err_msg=name)
    for name in ["add", "subtract", "multiply", "divide", "maximum", "minimum"]:
        assert_array_equal(getattr(ad, name)(x[:, None], x), getattr(torch, name)(x[:, None], x))
    pairs, empty = torch.cartesian_prod(x, x), torch.zeros(0, 3)
    for name in ["softmax", "log_softmax"]:
        assert_allclose(getattr(ad, name)(pairs), getattr(torch, name)(pairs, -1), 1e-5, 1e-37)
    assert_array_equal(ad.argmax(pairs, axis=1), pairs.argmax(1))
    assert_array_equal(ad.top_k(x, 5)[0], x.topk(5)[0])
    assert_array_equal(ad.sum(empty, axis=0), empty.sum(0))
    assert_array_equal(ad.mean(empty, axis=0), empty.mean(0))


INTS = X.astype(np.int32)
REFUSALS = [
    (lambda o: ad.add(X, X[:2], out=o), ValueError, "add: cannot broadcast (3, 4) with (2, 4)"),
    (lambda o: ad.add(INTS, 2**31, out=o), OverflowError, "2147483648 is out of range for int32"),
    (lambda o: ad.add(INTS, 1, out=o), TypeError, "add: out is float32, but the result is int32"),
    (lambda o: ad.add(X, "1", out=o), TypeError, "add: an argument must be a real number"),
    (
        lambda o: ad.exp(X[0], out=o),
        ValueError,
        "exp: out has shape (3, 4), but the result has (4,)",
    ),
    (lambda o: ad.exp(o[::-1], out=o), ValueError, "exp: out overlaps the input"),
    (lambda o: ad.add(o, o[0], out=o), ValueError, "add: out overlaps the input of shape (4,)"),
    (
        lambda o: ad.exp(X, out=np.lib.stride_tricks.as_strided(o, strides=(4, 4))),
        ValueError,
        "exp: out overlaps itself",
    ),
    (lambda o: ad.gelu(X, approximate="erf", out=o), ValueError, 'not "erf"'),
    (lambda o: ad.sum(X, axis=2), IndexError, "sum: axis 2 is out of range for shape (3, 4)"),
    (lambda o: ad.sum(X, axis=(0, -2)), ValueError, "sum: axes (0, -2) name an axis twice"),
    (lambda o: ad.sum(X, axis=1.0), TypeError, "sum: axis must be an integer"),
    (lambda o: ad.sum(X, axis=True), TypeError, "sum: axis must be an integer, not bool"),
    (lambda o: ad.sum(X, axis=""), TypeError, "sum: axis must be an integer, not str"),
    (lambda o: ad.from_dlpack(X).permute({1, 0}), TypeError, "must be an integer, not set"),
    (lambda o: ad.softmax(X, axis=None), TypeError, "softmax: axis must be an integer, not None"),
    (lambda o: ad.asarray(X, "float"), TypeError, 'unknown dtype "float"'),
    (lambda o: ad.asarray(X, device="auto"), ValueError, "which select turns into a device"),
    (lambda o: ad.argmax(X, axis=(0, 1)), ValueError, "argmax: takes one axis"),
    (lambda o: ad.max(X[:0], axis=0), ValueError, "max: axis 0 of shape (0, 4) is empty"),
    (lambda o: ad.softmax(o, out=o), ValueError, "softmax: out overlaps the input"),
    (
        lambda o: ad.layer_norm(X, X[:, 0], out=o),
        ValueError,
        "weight has shape (3,), but must have (4,)",
    ),
    (lambda o: ad.rms_norm(X, eps=-1, out=o), ValueError, "rms_norm: eps must be"),
    (
        lambda o: ad.take(X, np.array([0, 1, -4]), out=o),
        IndexError,
        "take: index -4 is out of range",
    ),
    (lambda o: ad.take(X, X[0], out=o), TypeError, "take: indices must be int32 or int64"),
    (lambda o: ad.top_k(X, 5), ValueError, "top_k: k is 5"),
    (lambda o: ad.top_k(X, -1), ValueError, "top_k: k cannot be -1"),
    (
        lambda o: ad.matmul(X, X, out=o),
        ValueError,
        "matmul: cannot multiply (3, 4) by (3, 4): inner sizes 4 and 3 differ",
    ),
    (lambda o: ad.matmul(o[:, :3], X, out=o), ValueError, "matmul: out overlaps"),
    (
        lambda o: ad.linear(X, X.T, out=o),
        ValueError,
        "linear: x has shape (3, 4) and weight (4, 3)",
    ),
    (lambda o: ad.linear(X, X, activation="tanh"), ValueError, 'unknown activation "tanh"'),
    (lambda o: ad.zeros((2**32, 2**32)), OverflowError, "too large"),
    (
        lambda o: ad.exp(np.broadcast_to(X[0, 0], 2**55)),
        MemoryError,
        "exp: float32 (36028797018963968,): out of memory",
    ),
    (lambda o: ad.from_dlpack(X).to("xla"), RuntimeError, "no back end for xla"),
    (lambda o: ad.set_num_threads(0), ValueError, "1 to 1024"),
]


@pytest.mark.parametrize(("call", "builtin", "text"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_bad_input_is_named_and_out_is_untouched(call, builtin, text):
    out = X.copy()
    with refused(builtin, text):
        call(out)
    assert_array_equal(out, X)


def test_out_may_be_an_input_or_lie_between_its_elements():
    x = X.copy()
    tensor = ad.from_dlpack(x)
    assert ad.add(tensor, x, out=tensor) is tensor
    ad.negative(x[:, ::2], out=x[:, 1::2])
    assert_array_equal(x, np.stack([2 * X[:, ::2], -2 * X[:, ::2]], -1).reshape(3, 4))


@pytest.mark.parametrize("causal", [False, True])
def test_attention_is_pytorchs_with_zeros_for_a_fully_masked_row(torch, causal):
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 2, 700, 3, 24).mul(3).transpose(2, 3)
    mask = torch.rand(2, 1, 700, 700) < 0.5
    mask[0, 0, 5], mask[1, 0, :, :600] = False, False
    theirs = torch.nn.functional.scaled_dot_product_attention(
        q, k, v, mask.tril() if causal else mask
    )
    ours = ad.attention(q, k, v, mask, causal=causal).numpy()
    assert_allclose(ours, theirs, atol=1e-4)
    assert not ours[0, :, 5].any()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_grouped_attention_on_a_cache_is_pytorchs_with_a_lower_right_mask(torch, dtype):
    torch.manual_seed(0)
    q, k, v = (
        torch.randn(2, h, n, 8).to(getattr(torch, dtype)) for h, n in [(6, 3), *[(2, 9)] * 2]
    )
    bias = torch.randn(9)
    mask = bias.masked_fill(~torch.ones(3, 9, dtype=torch.bool).tril(6), -INF)
    attend = torch.nn.functional.scaled_dot_product_attention
    theirs = attend(q.float(), k.float(), v.float(), mask, enable_gqa=True).to(q.dtype)
    torch.testing.assert_close(torch.from_dlpack(ad.attention(q, k, v, bias, causal=True)), theirs)


def test_float32_parameters_beside_half_data_are_not_rounded_to_it():
    x, weight = np.float16([[-1, 1]]), np.float32([100_000, 100_000])
    assert ad.layer_norm(x, weight, np.float32([100_001, -99_998]), eps=0).tolist() == [[1, 2]]
    assert ad.rms_norm(x, weight / 1e9, eps=0).tolist() == np.float16([[-1e-4, 1e-4]]).tolist()
    with refused(TypeError, "cannot mix float16 and float64"):
        ad.rms_norm(x, np.ones(2))


def test_attention_needs_memory_linear_in_the_length():
    q = np.ones((1, 1, 8192, 4), np.float32)
    ad.DeviceConfig(max_memory={"cpu": f"{ad.get_num_threads() + 1}MiB"}).apply()
    assert_allclose(ad.attention(q, q, q), 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "builtin", "text"),
    [
        (
            {"k": X[None, None, :2]},
            ValueError,
            "shapes (1, 1, 3, 4), (1, 1, 2, 4) and (1, 1, 3, 4)",
        ),
        (dict.fromkeys("kv", np.stack([X, X])[None]), ValueError, "1 heads, which is no multiple"),
        ({"mask": X}, ValueError, "mask of shape (3, 4) to (1, 1, 3, 3)"),
        ({"mask": INTS[:, :3]}, TypeError, "must be bool or float32, not int32"),
        ({"scale": NAN}, ValueError, "scale must be finite"),
    ],
)
def test_attention_refuses_what_does_not_fit(change, builtin, text):
    with refused(builtin, text):
        ad.attention(**dict.fromkeys("qkv", X[None, None]) | change)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 1024, 1024), (3, 1031, 1101), (4, 2600, 5003)])
def test_a_few_rows_times_a_large_matrix_are_exact_on_any_number_of_threads(dtype, m, k, n):
    rng, usual = np.random.default_rng(0), ad.get_num_threads()
    a, b = rng.integers(-2, 3, (k, m)).T, rng.integers(-2, 3, (k, n + 2))
    expected = ad.asarray(a.astype(float) @ b[:, 2:].astype(float), dtype).tolist()
    a, b = ad.asarray(a.T, dtype).T, ad.asarray(b, dtype)[:, 2:]
    try:
        for threads in 1, 2, 7:
            ad.set_num_threads(threads)
            assert (a @ b).tolist() == expected
    finally:
        ad.set_num_threads(usual)
