"""Attention's lengths, window, cap and sinks, beyond the op table.

CHAINS_DEVICE sets the device.
"""

import os

import anydevice as ad
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")
each_place = pytest.mark.parametrize("where", sorted({"cpu", DEVICE}))


def place(values, dtype=None):
    return ad.asarray(values, dtype, DEVICE)


@each_place
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("queries", [1, 20])
def test_keys_past_a_length_have_no_effect_whatever_they_hold(where, dtype, queries):
    rng, lengths = np.random.default_rng(2), [0, 21, 290]
    q, k, v = (rng.normal(size=(3, 1, count, 8)) for count in (queries, 300, 300))
    for sequence, length in enumerate(lengths):
        k[sequence, :, length:], v[sequence, :, length:] = np.inf, np.nan
    q, k, v = (place(array, dtype) for array in (q, k, v))
    found = ad.attention(q, k, v, lengths=ad.asarray(lengths, device=where), causal=True)
    for at, length in enumerate(lengths):
        own = [q[at : at + 1], k[at : at + 1, :, :length], v[at : at + 1, :, :length]]
        assert_allclose(found[at].tolist(), ad.attention(*own, causal=True)[0].tolist(), atol=3e-3)


def test_bad_lengths_are_refused():
    x = ad.zeros((2, 1, 3, 4), device=DEVICE)
    for lengths, error, text in [
        ([1, 4], IndexError, "attention: length 4 is out of range for 3 keys"),
        ([-1], IndexError, "length -1 is out of range"),
        ([1, 1, 1], ValueError, "lengths has shape (3,), but must broadcast to (2,)"),
        (place([1], "float32"), TypeError, "lengths must be int32 or int64"),
        (2, TypeError, "attention: lengths"),
    ]:
        with refused(error, text):
            ad.attention(x, x, x, lengths=lengths)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("queries", [1, 3, 70])
def test_a_window_is_its_mask_and_a_nan_outside_it_has_no_effect(dtype, queries):
    rng = np.random.default_rng(3)
    q, k, v = (rng.normal(size=(1, 2, count, 8)) for count in (queries, 300, 300))
    v[:, :, 299 - queries - 19] = np.nan
    q, k, v = (place(array, dtype) for array in (q, k, v))
    ahead = np.arange(300) - np.arange(300 - queries, 300)[:, None]
    found = np.array(ad.attention(q, k, v, window=(20, 1)).tolist())
    expected = ad.attention(q, k, v, place((ahead >= -20) & (ahead <= 1))).tolist()
    assert_allclose(found, expected, atol=3e-3)
    assert np.isnan(found).any(axis=(0, 1, 3)).tolist() == [True] + [False] * (queries - 1)


def test_a_sink_takes_its_share_and_a_cap_bounds_any_score():
    q, k = place([[[[1e30]]] * 3], "float32"), place([[[[1], [-1]]] * 3], "float32")
    sinks = place([-np.inf, 2, 1e30], "float32")
    found = ad.attention(q, k, k, softcap=2, sinks=sinks).reshape(-1).tolist()
    high, low = np.exp([2, -2])
    assert_allclose(found, [np.tanh(2), (high - low) / (2 * high + low), 0], rtol=1e-5)


def test_bad_windows_caps_and_sinks_are_refused():
    x = ad.zeros((1, 2, 3, 4), device=DEVICE)
    for options, error, text in [
        ({"window": 4}, TypeError, "a pair (left, right)"),
        ({"window": (-1, 0)}, ValueError, "a side of the window"),
        ({"softcap": 0}, ValueError, "softcap must be positive"),
        ({"softcap": 1e300}, ValueError, "that float32 can divide"),
        ({"sinks": x[0, 0, 0]}, ValueError, "must have (2,), one for each head"),
        ({"sinks": place([1, 2])}, TypeError, "sinks must be float32"),
    ]:
        with refused(error, text):
            ad.attention(x, x, x, **options)
