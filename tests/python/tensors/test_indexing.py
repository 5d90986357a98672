"""Indexing by arrays, and assignment. CHAINS_DEVICE sets the device."""

import os
import random

import anydevice as ad
import numpy as np
import pytest
from guarded import read
from numpy.testing import assert_array_equal
from support import refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")
X = np.arange(120, dtype=np.float32).reshape(4, 5, 6)


def place(values, dtype=None):
    return ad.asarray(values, dtype, DEVICE, copy=True)


def random_key(rng):
    """A key for NumPy, and the same with its arrays as lists, host arrays and tensors."""
    shape = rng.choice([(), (3,), (2, 1), (0,)])
    key = []
    for size in X.shape[: rng.randint(1, 3)]:
        array = np.array([rng.randrange(-size, size) for _ in range(int(np.prod(shape)))], int)
        choices = [
            rng.randrange(-size, size),
            slice(None),
            slice(1, None, 2),
            slice(None, None, -1),
        ]
        key.append(rng.choice([*choices, array.reshape(shape), array.reshape(shape)]))
    for extra in (None, ...):
        if rng.random() < 0.3 and (extra is None or sum(part is not None for part in key) == 3):
            key.insert(rng.randint(0, len(key)), extra)
    forms = [place, np.ndarray.tolist, np.int8] if shape else [place]
    return tuple(key), tuple(
        rng.choice(forms)(part) if isinstance(part, np.ndarray) else part for part in key
    )


def test_keys_with_arrays_read_and_write_as_in_numpy():
    rng = random.Random(0)
    for _ in range(600):
        theirs, ours = random_key(rng)
        axes = rng.sample(range(3), 3)
        array = X.copy()
        tensor = place(X.transpose(axes).copy()).permute(np.argsort(axes).tolist())
        assert_array_equal(read(tensor[ours]), array[theirs], str(theirs), strict=True)
        shape = np.shape(array[theirs])[rng.randint(0, 2) :]
        value = -np.arange(np.prod(shape), dtype=int).reshape(shape)
        array[theirs] = value
        tensor[ours] = rng.choice([place(value), value.tolist()]) if value.size else place(value)
        assert_array_equal(read(tensor), array, str(theirs))


def test_a_key_reads_a_few_elements_of_a_vast_broadcast_view():
    assert ad.broadcast_to(place([7]), 2**33)[place([0, 5, -1])].tolist() == [7] * 3
    rows = ad.broadcast_to(ad.arange(10**6, device=DEVICE)[::-1], (10**6, 10**6))
    assert rows[[0, -1], [1, -3]].tolist() == [10**6 - 2, 2]
    with refused(ValueError, "overlaps itself"):
        rows[[0], [1]] = 0


def test_a_batched_write_to_a_cache_makes_no_copy_of_it():
    cache = ad.zeros((4, 2, 4096, 8), device=DEVICE)
    ad.DeviceConfig(max_memory={str(cache.device): cache.nbytes * 3 // 2}).apply()
    cache[range(4), :, [5, 9, 9, 0]] = place(np.arange(4, dtype=np.float32)[:, None, None])
    assert ad.sum(cache[:, :, 9], axis=(1, 2)).tolist() == [0, 16, 32, 0]


def test_the_last_of_repeated_indices_counts():
    indices = np.random.default_rng(0).integers(-50, 50, 20_000)
    for dtype in ("uint8", "float64"):
        values, tensor = np.arange(len(indices)).astype(dtype), ad.zeros(50, dtype, DEVICE)
        tensor[place(indices)] = place(values)
        last = dict(zip((indices % 50).tolist(), values.tolist(), strict=True))
        assert tensor.tolist() == [last[position] for position in range(50)]


def test_a_value_that_overlaps_its_target_is_read_first():
    t = place([0, 1, 2, 3, 4])
    t[1:] = t[:-1]
    assert t.tolist() == [0, 0, 1, 2, 3]
    t[...] = t[::-1]
    assert t.tolist() == [3, 2, 1, 0, 0]
    t[t[:4]] = t[1:]
    assert t.tolist() == [0, 0, 1, 2, 0]
    t[[0, 3]] += 5
    assert t.tolist() == [5, 0, 1, 7, 0]
    flags = t > 0
    flags[flags[::-1]] = False
    assert flags.tolist() == [True, False, False, True, False]


def test_assignment_casts_as_numpy_does():
    t, flags = ad.zeros(4, "uint8", DEVICE), ad.zeros(3, "bool", DEVICE)
    t[0], t[1], t[2:] = 2.7, True, place([[3.9, 200.0]])
    flags[0], flags[1] = 5, -0.0
    assert (t.tolist(), flags.tolist()) == ([2, 1, 3, 200], [True, False, False])
    for value, text in [(256, "256 is out of range for uint8"), (2**70, "does not fit in 64 bits")]:
        with refused(OverflowError, text):
            t[0] = value


def test_a_mask_can_be_assigned_one_value_or_one_for_each_true_element():
    array, tensor = X.copy(), place(X)
    array[X % 7 == 0], tensor[tensor % 7 == 0] = -np.inf, -np.inf
    rows = [True, False, True, False, False]
    array[1:, rows], tensor[1:, np.array(rows)] = np.arange(6), place(np.arange(6))
    array[0, rows], tensor[0, rows] = array[1, :2], tensor[1, :2]
    assert_array_equal(read(tensor), array)
    with refused(ValueError, "cannot broadcast (3, 6) to (2, 6)"):
        tensor[0, rows] = tensor[1, :3]
    with refused(IndexError, "a mask of shape (5,) does not fit axes of shape (4,)"):
        tensor[rows] = 0


@pytest.mark.parametrize(
    ("key", "value", "builtin", "text"),
    [
        ([0, 4], 1, IndexError, "index 4 is out of range for axis 0, whose size is 4"),
        (([0, 1], [0, -6]), 1, IndexError, "index -6 is out of range for axis 1, whose size is 5"),
        (np.array([2**64 - 1], np.uint64), 1, IndexError, f"index {2**64 - 1} is out of range"),
        (([0, 1], [0, 1, 2]), 1, ValueError, "cannot broadcast (2,) with (3,)"),
        ([0.5], 1, TypeError, "or other integers, not float64"),
        (0, [1, 2], ValueError, "item assignment: cannot broadcast (2,) to (5, 6)"),
        ([0], [1, 2], ValueError, "item assignment: cannot broadcast (2,) to (1, 5, 6)"),
        (0, "1", TypeError, "item assignment: an argument must be a real number"),
    ],
)
def test_a_refused_assignment_changes_nothing(key, value, builtin, text):
    tensor = place(X)
    with refused(builtin, text):
        tensor[key] = value
    assert_array_equal(read(tensor), X)
    if value == 1:
        with refused(builtin, text):
            tensor[place(key) if isinstance(key, np.ndarray) else key]


def test_what_cannot_be_written_is_refused():
    frozen = X.copy()
    frozen.flags.writeable = False
    for key in (0, [0], [True] * 4):
        with refused(ValueError, "read-only"):
            ad.from_dlpack(frozen)[key] = 1
    with refused(ValueError, "overlaps itself"):
        ad.broadcast_to(place(X[0]), X.shape)[...] = 1


@pytest.mark.skipif(DEVICE == "cpu", reason="needs a second device")
def test_an_array_on_another_device_is_not_moved():
    for key in (0, [0], [True] * 4):
        with refused(ValueError, "the value is on cpu, but the tensor on"):
            place(X)[key] = X[0]


@pytest.mark.parametrize("key", [0, [0], [True, False]])
def test_autograd_hears_of_an_assignment(torch, key):
    x = torch.ones(2, requires_grad=True)
    y = x.exp()
    with torch.no_grad():
        ad.from_dlpack(y)[key] = 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(np.nan, "int32"), (-np.inf, "int64"), (2.0**63, "int64"), (256.0, "uint8"), (-1.0, "uint8")],
)
def test_a_float_that_an_integer_dtype_cannot_hold_is_refused(value, dtype):
    t = ad.ones(2, dtype, DEVICE)
    keys = [0, slice(None), [0], t > 0]
    writes = [lambda key=key: t.__setitem__(key, value) for key in keys]
    writes += [lambda: t.__setitem__(..., [1, value]), lambda: ad.full_like(t, value)]
    for write in [*writes, lambda: ad.asarray([value], dtype, DEVICE)]:
        with refused(OverflowError, f"is out of range for {dtype}"):
            write()
    t[0] = 255.9
    assert t.tolist() == [255, 1]


def test_no_part_of_a_broadcast_can_be_written():
    source = ad.zeros(3, device=DEVICE)
    repeated = ad.broadcast_to(source, (2, 3))
    for part in (repeated[0], repeated[:1].reshape(3), repeated.T[:, 1], repeated[0][::-1]):
        writes = [lambda t: t.__setitem__(0, 1), lambda t: t.__setitem__([0], 1)]
        for write in [*writes, lambda t: t.__iadd__(1), lambda t: ad.exp(t, out=t)]:
            with refused(ValueError, "is part of a broadcast tensor"):
                write(part)
    assert source.tolist() == [0, 0, 0]
    ad.broadcast_to(source, (1, 3))[0] = 2
    copy = repeated.copy()
    copy[0] = 1
    assert copy.tolist() == [[1, 1, 1], [2, 2, 2]]
