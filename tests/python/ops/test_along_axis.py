"""`take_along_axis` and `put_along_axis`, beyond the op table.

CHAINS_DEVICE sets the device.
"""

import os

import anydevice as ad
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")
each_place = pytest.mark.parametrize("where", sorted({"cpu", DEVICE}))


def place(values, dtype=None):
    return ad.asarray(values, dtype, DEVICE)


@each_place
@pytest.mark.parametrize(("shape", "axis"), [((3, 1, 9), 2), ((1, 7, 1), 1), ((2, 4, 5), 0)])
def test_they_are_numpys(where, shape, axis):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 99, (3, 4, 5))
    indices = rng.integers(-x.shape[axis], x.shape[axis], shape)
    given, target = ad.asarray(indices, device=where), place(x.copy())
    taken = np.take_along_axis(x, indices, axis)
    assert ad.take_along_axis(target, given, axis=axis).tolist() == taken.tolist()
    values = rng.integers(100, 999, taken.shape)
    ad.put_along_axis(target, given, place(values), axis=axis)
    for at in range(shape[axis]):
        np.put_along_axis(x, indices.take([at], axis), values.take([at], axis), axis)
    assert target.tolist() == x.tolist()


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("width", [1, 40])
def test_of_many_repeats_the_last_counts_with_any_threads(threads, width):
    ad.set_num_threads(threads)
    count = 200_000 // width if DEVICE == "cpu" else 5000 // width
    indices = np.random.default_rng(1).integers(-300, 300, (count, 1))
    target, expected = ad.zeros((300, width), "int64", DEVICE), np.zeros(300, int)
    ad.put_along_axis(target, place(indices), place(np.arange(count)[:, None]), axis=0)
    np.maximum.at(expected, indices[:, 0], np.arange(count))
    assert_array_equal(target.tolist(), np.repeat(expected[:, None], width, 1))


@each_place
def test_bad_indices_are_refused_and_nothing_is_written(where):
    x = place([[1, 2, 3], [4, 5, 6]])
    many = np.zeros((2, 3000), int)
    many[1, -1] = -4
    for indices, error, text in [
        ([[0], [3]], IndexError, "index 3 is out of range for axis 1, whose size is 3"),
        (many, IndexError, "index -4 is out of range"),
        ([0, 1], ValueError, "they need as many axes"),
        ([[0], [1], [2]], ValueError, "must broadcast on all but axis 1"),
        ([[0.0]], TypeError, "indices must be int32 or int64"),
    ]:
        given = ad.asarray(indices, "float32" if error is TypeError else None, where)
        with refused(error, text):
            ad.take_along_axis(x, given)
        with refused(error, text):
            ad.put_along_axis(x, given, 0)
    with refused(ValueError, "must broadcast to (1, 3) on all but axis 1"):
        ad.put_along_axis(x[:1], [[0], [1]], 0)
    assert x.tolist() == [[1, 2, 3], [4, 5, 6]]
