"""The CPU's loops for short axes and unusual layouts, on arrays that touch guard pages."""

import anydevice as ad
import numpy as np
import pytest
from guarded import guarded
from numpy.testing import assert_allclose, assert_array_equal
from support import refused


def normal(*shape, dtype="f4"):
    return guarded((np.random.default_rng(shape).standard_normal(shape) * 3).astype(dtype))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [1, 2, 7, 24, 25, 128, 129])
def test_short_rows_are_normalised_in_either_layout(length, dtype):
    weight, bias = normal(2, length, dtype=dtype)
    for x in normal(4099, length, dtype=dtype), normal(length, 4099, dtype=dtype).T:
        x[1], x[2] = 1000.1, np.finfo(dtype).max
        wide = x.astype(np.longdouble)
        shifted = wide - wide.max(1, keepdims=True)
        logs = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
        centred = shifted - shifted.mean(1, keepdims=True)
        normed = centred / np.sqrt((centred**2).mean(1, keepdims=True) + 1e-5) * weight + bias
        for found, expected in [
            (ad.softmax(x, out=np.empty_like(x)), np.exp(logs)),
            (ad.log_softmax(x, out=np.empty_like(x)), logs),
            (ad.layer_norm(x, weight, bias, out=np.empty_like(x)), normed),
        ]:
            assert_allclose(found.numpy(), expected, atol=300 * np.finfo(dtype).eps)


@pytest.mark.parametrize("channels", [2, 3, 32, 33])
def test_an_images_channels_are_reduced_apart(channels):
    x = normal(2, 131, 167, channels)
    assert_allclose(ad.mean(x, axis=(1, 2)).numpy(), x.mean((1, 2), dtype=float), atol=1e-6)
    assert_array_equal(ad.max(x - 100, axis=(1, 2)).numpy(), (x - 100).max((1, 2)))
    assert_array_equal(ad.sum(x > 0, axis=(0, 1, 2)).numpy(), (x > 0).sum((0, 1, 2)))


@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
def test_small_planes_and_shared_layouts_are_mapped(dtype):
    x, image = normal(3001, 2, 3, 4, dtype=dtype), normal(2, 37, 41, 67, dtype=dtype)
    for a, b in [
        (x, x[:, :1, :, ::-1]),
        (x.mT, x[:, :, :1, :1]),
        (x[:, ::-1, :, 1], x[0, :, :, 2]),
        (image.transpose(0, 3, 1, 2), image[::-1].transpose(0, 3, 1, 2)),
    ]:
        assert_array_equal(ad.subtract(a, b).numpy(), a - b)
        assert_array_equal(ad.where(a > 0, a, b).numpy(), np.where(a > 0, a, b))
        out = np.zeros((*a.shape[:-1], a.shape[-1] + 1), dtype)
        ad.maximum(a, b, out=out[..., 1:])
        assert_array_equal(out, np.insert(np.maximum(a, b), 0, 0, -1))


@pytest.mark.parametrize("index_dtype", ["i4", "i8"])
def test_rows_of_every_short_length_are_taken(index_dtype):
    indices = guarded(np.random.default_rng(0).integers(-9, 9, 1003).astype(index_dtype))
    for length in range(1, 67):
        x = normal(2, 9, length, dtype="i1")
        assert_array_equal(ad.take(x, indices, axis=1).numpy(), x[:, indices])
    out = np.zeros(1003, "f4")
    for bad in 9, -10, np.iinfo(index_dtype).min, np.iinfo(index_dtype).max:
        indices[-1] = bad
        with refused(IndexError, f"index {bad} is out of range"):
            ad.take(normal(9), indices, out=out)
    assert not out.any()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(("length", "k"), [(1, 1), (9, 9), (64, 8), (256, 1), (257, 3), (9000, 50)])
def test_ties_in_top_k_go_to_the_lowest_index(length, k, dtype):
    rng = np.random.default_rng(0)
    pools = [[-np.inf], [np.inf], [np.nan, -np.nan], [0.0, -0.0], [-np.inf] * 999 + [1, np.nan]]
    x = guarded(np.array([rng.choice(pool, length) for pool in [*pools, [-2, -1, np.inf]]], dtype))
    expected = np.lexsort([-np.nan_to_num(x, nan=0), ~np.isnan(x)])[:, :k]
    values, positions = ad.top_k(x, k)
    assert_array_equal(positions.numpy(), expected)
    assert_array_equal(values.numpy(), np.take_along_axis(x, expected, 1))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "i4", "u4"])
def test_many_rows_are_sorted_stably_at_every_size_of_network(dtype, descending):
    for length in [*range(1, 10), *(2**power + 1 for power in range(4, 15)), 1024]:
        bits = np.random.default_rng(length).integers(0, 2**32, (37, length), np.uint32)
        bits[:, 0], bits[::2, -1] = 2**31 - 1, 2**32 - 1
        x = guarded(bits.view(dtype))
        if dtype == "f4":
            x[np.isnan(x)] = np.inf
            x[20, ::2], x[20, 1::3], x[36, 0] = -0.0, 0.0, np.nan
        backward = np.sort(x[:, ::-1], kind="stable")[:, ::-1]
        expected = (backward if descending else np.sort(x, kind="stable")).tobytes()
        assert ad.sort(x, descending=descending).numpy().tobytes() == expected
        assert ad.sort(x.T, axis=0, descending=descending).numpy().T.tobytes() == expected


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("rows", [1, 3, 6, 16, 50])
def test_each_way_of_multiplying_is_the_same_on_any_number_of_threads(rows, dtype):
    def results(threads):
        ad.set_num_threads(threads)
        found = []
        for inner, columns in (4096, 256), (300, 200), (1030, 7):
            a, b = normal(rows, inner, dtype=dtype), normal(inner, columns, dtype=dtype)
            found += [ad.matmul(a, b), ad.linear(a, b.T.copy())]
        q, cache = normal(1, 2, rows, 32, dtype=dtype), normal(1, 1, 900, 32, dtype=dtype)
        return [x.numpy().tobytes() for x in [*found, ad.attention(q, cache, cache, causal=True)]]

    assert results(1) == results(2) == results(7)


@pytest.mark.parametrize("op", [ad.softmax, ad.log_softmax, ad.layer_norm, ad.rms_norm])
def test_a_short_rows_result_does_not_depend_on_how_many_there_are(op):
    x = normal(64, 16)
    assert_array_equal(op(x).numpy()[:3], op(x[:3]).numpy())
