"""Convolution, pooling, padding, resizing and group norms, against torch and NumPy.

CHAINS_DEVICE sets the device.
"""

import os

import anydevice as ad
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def place(values):
    return ad.asarray(values, device=DEVICE)


def host(tensor):
    return tensor.to("cpu").numpy()


def test_seeded_convolutions_match_torch(torch):
    rng = np.random.default_rng(0)
    for _ in range(60):
        axes, groups, read, filters = rng.integers(1, [3, 4, 4, 8]).tolist()
        kernel, stride, dilation, padding = rng.integers(1, 4, (4, axes)).tolist()
        x = normal(2, groups * read, *rng.integers(5, 24, axes).tolist())
        given = [x, normal(groups * filters, read, *kernel), normal(groups * filters)]
        options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        conv = getattr(torch.nn.functional, f"conv{axes}d")
        expected = conv(*map(torch.from_numpy, given), **options).numpy()
        assert_allclose(host(ad.conv(*map(place, given), **options)), expected, atol=2e-5)


def test_padding_may_differ_before_and_after():
    x, weight = normal(1, 2, 5, 6), place(normal(3, 2, 2, 3))
    padded = np.pad(x, [(0, 0), (0, 0), (2, 0), (1, 1)])
    found = ad.conv(place(x), weight, padding=[(2, 0), 1])
    assert_allclose(host(found), host(ad.conv(place(padded), weight)), atol=1e-6)


@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
@pytest.mark.parametrize("options", [{}, {"stride": (1, 3), "padding": (1, 0)}])
def test_pools_match_torch(torch, name, options):
    x = normal(2, 3, 9, 14) - 5
    x[0, 1, 4, 4] = np.nan
    expected = getattr(torch.nn.functional, f"{name}2d")(torch.from_numpy(x), (3, 2), **options)
    assert_allclose(host(getattr(ad, name)(place(x), (3, 2), **options)), expected, rtol=1e-6)


@pytest.mark.parametrize("widths", [0, 2, (1, 2), [(2, 0)], [(0, 2), (3, 1)]], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
def test_pad_matches_numpy(widths, dtype):
    x = (normal(4, 3) * 2).astype("int32").astype(dtype).T
    assert_array_equal(host(ad.pad(place(x), widths)), np.pad(x, widths), strict=True)
    assert_array_equal(
        host(ad.pad(place(x), widths, value=1)), np.pad(x, widths, constant_values=1)
    )
    assert_array_equal(host(ad.pad(place(x), widths, mode="reflect")), np.pad(x, widths, "reflect"))


@pytest.mark.parametrize("size", [(1, 1), (7, 9), (3, 20), (14, 4)])
def test_resize_matches_torch(torch, size):
    x = normal(2, 3, 7, 9)
    for ours, theirs in ("nearest", "nearest"), ("linear", "bilinear"):
        expected = torch.nn.functional.interpolate(torch.from_numpy(x), size, mode=theirs)
        assert_allclose(host(ad.resize(place(x), size, mode=ours)), expected, atol=1e-5)


def test_an_infinity_reaches_only_the_results_that_have_a_share_of_it():
    x = place(np.array([[[1, np.inf, 2]]], np.float32))
    assert ad.resize(x, 3, mode="linear").tolist() == x.tolist()
    assert ad.resize(x, 6, mode="linear").tolist() == [[[1, *[np.inf] * 4, 2]]]


def test_resizing_an_empty_batch_needs_no_memory():
    ad.DeviceConfig(max_memory={"cpu": "64MB"}).apply()
    assert ad.resize(normal(0, 1, 2), 2**31 - 1).shape == (0, 1, 2**31 - 1)


@pytest.mark.parametrize("shape", [(3, 6), (2, 6, 5), (2, 6, 4, 3), (0, 6, 2)])
def test_group_norm_matches_torch(torch, shape):
    given = [normal(*shape), normal(6), normal(7)[1:]]
    x, weight, bias = map(torch.from_numpy, given)
    expected = torch.nn.functional.group_norm(x, 2, weight, bias, 0.1)
    x, weight, bias = map(place, given)
    assert_allclose(host(ad.group_norm(x, 2, weight, bias, eps=0.1)), expected, atol=1e-5)


def test_they_replay_with_new_values():
    weight, scale = place(normal(4, 3, 3, 3)), place(normal(4))

    def model(x):
        x = ad.conv(ad.pad(x, [(0, 0), (0, 0), (1, 1), (2, 0)], mode="reflect"), weight)
        x = ad.resize(ad.max_pool(ad.group_norm(x, 2, scale), 2), 7, mode="linear")
        return ad.avg_pool(ad.pad(ad.resize(x, 9), 1, value=2), 3)

    recorded = ad.record(model)
    for number in range(5):
        x = place(normal(1, 3, 8, 8) + number * normal(8))
        assert_allclose(host(recorded(x)), host(model(x)), atol=1e-5)


def test_the_threads_do_not_change_a_convolution():
    x, weight, results = normal(1, 64, 9, 9), normal(400, 64, 3, 3), []
    for threads in 1, 5:
        ad.set_num_threads(threads)
        results.append(ad.conv(x, weight).numpy())
    assert_array_equal(*results)


X, WEIGHT = normal(1, 4, 5, 5), normal(6, 4, 3, 3)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: ad.conv(X[0], WEIGHT), "both must have three axes, or both four"),
        (lambda: ad.conv(X[0, 0], WEIGHT[0, 0]), "conv: x has shape (5, 5)"),
        (lambda: ad.conv(X, WEIGHT, groups=2), "need 2 x 4 channels"),
        (lambda: ad.conv(X, WEIGHT, groups=0), "6 filters cannot form 0 equal groups"),
        (lambda: ad.conv(X, WEIGHT, X[0, 0, 0]), "bias"),
        (lambda: ad.conv(X, WEIGHT, stride=0), "stride must be at least 1"),
        (lambda: ad.conv(X, WEIGHT, stride=(1, 1, 1)), "stride has 3 values"),
        (lambda: ad.conv(X, WEIGHT, dilation=2**62), "but axis 2 has 5 with its padding"),
        (lambda: ad.conv(X, WEIGHT, padding=2**62), "axis 2 is longer than 2147483647"),
        (lambda: ad.conv(X, WEIGHT[:, :, :0]), "the kernel must be at least 1"),
        (lambda: ad.conv(X[:, :0], WEIGHT[:, :0]), "only its batch may be empty"),
        (lambda: ad.max_pool(X, 2, padding=2), "a padding of 2 must be less than the kernel's 2"),
        (lambda: ad.max_pool(X, 2**30, padding=2**29), "at most 2147483647 positions"),
        (lambda: ad.avg_pool(X, 6), "the window spans 6"),
        (lambda: ad.pad(X, 4, mode="reflect"), "cannot reflect 4 values of axis 0"),
        (lambda: ad.pad(X, [(1, 1)] * 2), "there are widths for 2 axes"),
        (lambda: ad.pad(X, 1, mode="edge"), "use constant or reflect"),
        (lambda: ad.resize(X, 0), "cannot go from 5 to 0"),
        (lambda: ad.resize(X, 3, mode="cubic"), "use nearest or linear"),
        (lambda: ad.group_norm(X, 3), "4 channels cannot form 3 equal groups"),
        (lambda: ad.group_norm(X, 2, X[0, 0, 0]), "weight has shape (5,), but must have (4,)"),
    ],
)
def test_a_bad_argument_is_named(call, text):
    with refused(ValueError, text):
        call()


def test_a_stride_past_the_input_gives_one_result():
    assert_array_equal(ad.conv(X, WEIGHT, stride=2**62), ad.conv(X, WEIGHT, stride=3))


@pytest.mark.parametrize("groups", [1, 2])
def test_an_infinite_weight_times_the_padding_is_nan(groups):
    weight = np.ones((2, 2 // groups, 3), "float32")
    weight[..., 0] = np.inf
    x, weight = ad.ones((1, 2, 40), device=DEVICE), ad.asarray(weight, device=DEVICE)
    found = ad.conv(x, weight, padding=1, groups=groups).to("cpu").numpy()
    assert np.isnan(found[..., 0]).all() and (found[..., 1:] == np.inf).all()
