import pickle
import random

import anydevice as ad
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import refused

X = np.arange(120, dtype=np.float32).reshape(4, 5, 6)


def random_key(rng, shape):
    def end():
        return rng.choice([None, rng.randint(-8, 8), 10**30])

    key = [
        rng.randrange(-size, size)
        if size and rng.random() < 0.2
        else slice(end(), end(), rng.choice([None, 2, -1, -3, 10**30]))
        if rng.random() < 0.5
        else slice(None)
        for size in shape[: rng.randint(0, len(shape))]
    ]
    for extra in (None, ...):
        if rng.random() < 0.3:
            key.insert(0 if extra is None else len(key), extra)
    return tuple(key)


def test_indexing_permuting_and_reshaping_follow_numpy():
    rng = random.Random(0)
    for _ in range(2000):
        key = random_key(rng, X.shape)
        array, tensor = X[key], ad.from_dlpack(X)[key]
        axes = rng.sample(range(array.ndim), array.ndim)
        array, tensor = array.transpose(axes), tensor.permute(axes)
        assert (tensor.shape, tensor.tolist()) == (array.shape, array.tolist())
        if array.ndim and array.size:
            first = rng.choice([n for n in range(1, array.size + 1) if array.size % n == 0])
            reshaped = tensor.reshape(first, 1, -1).numpy()
            assert_array_equal(reshaped, array.reshape(first, 1, -1))
            assert np.shares_memory(reshaped, X) == np.shares_memory(array.reshape(first, -1), X)


@pytest.mark.parametrize(
    ("key", "builtin", "text"),
    [
        (4, IndexError, "index 4 is out of range for axis 0 of shape (4, 5, 6)"),
        ((0, 0, 0, 0), IndexError, "4 indices are too many"),
        ((..., ...), IndexError, "one ellipsis"),
        (slice(None, None, 0), ValueError, "zero"),
        (0.5, TypeError, "or an array of integers, not float"),
        (True, TypeError, "not bool"),
    ],
)
def test_a_bad_index_is_refused(key, builtin, text):
    with refused(builtin, text):
        ad.from_dlpack(X)[key]


@pytest.mark.parametrize(
    "values",
    [
        True,
        3,
        0.5,
        [],
        [[], []],
        [[1, 2], (3, 4)],
        [1, 2.5],
        range(3),
        [np.True_],
        [np.int64(2**53 + 1)],
        [2**63 + 1],
        [np.uint64(2**63)],
    ],
)
def test_asarray_reads_python_values_as_numpy_does(values):
    assert_array_equal(ad.asarray(values).numpy(), np.asarray(values), strict=True)


def test_asarray_converts_each_number_by_itself():
    assert ad.asarray([2**53 + 1, -1.5, -(2.0**63)], "int64").tolist() == [2**53 + 1, -1, -(2**63)]
    assert ad.asarray([ml_dtypes.bfloat16(2), -0.9, 255.9], "uint8").tolist() == [2, 0, 255]
    assert ad.asarray([0.5, 0, 2**70], "bool").tolist() == [True, False, True]


def test_asarray_copies_only_to_convert():
    assert np.shares_memory(ad.asarray(X, np.float32, "cpu").numpy(), X)
    assert ad.asarray(X, X.astype("int8").dtype).dtype == "int8"


def test_asarray_refuses_what_it_cannot_hold():
    with refused(ValueError, "ragged"):
        ad.asarray([[1, 2], [3]])
    for values in ([300], [300, 1.0]):
        with refused(OverflowError, "300 is out of range for uint8"):
            ad.asarray(values, "uint8")
    for arguments in ([[2**64]], [[2**64, 1.0], "int64"]):
        with refused(OverflowError, "64 bits"):
            ad.asarray(*arguments)
    for value in ("1", ad.zeros(1), np.complex64(1)):
        with refused(TypeError, f"must be a number, not {type(value).__name__}"):
            ad.asarray([value])
    endless = []
    endless.append(endless)
    with refused(ValueError, "limit of 16"):
        ad.asarray(endless)


def test_operators_are_the_ops_with_numbers_on_either_side_and_arrays_on_the_right():
    a, t = X[0] + 1, ad.from_dlpack(X[0] + 1)
    ours = (2 - t) * a / np.float32(4) + abs(-t) + np.float32(3) / t
    assert isinstance(np.float32(3) / t, ad.Tensor)
    assert_array_equal(ours, (2 - a) * a / 4 + a + 3 / a)
    assert_array_equal(t @ a.T, a @ a.T)
    for other in ("1", np.complex64(1j)):
        with pytest.raises(TypeError):
            ad.multiply(t, other)
    with pytest.raises(TypeError):
        t + "1"


def test_augmented_assignment_writes_in_place_whichever_library_is_on_the_left():
    array = first = np.float32([2, 4])
    t = ad.from_dlpack(array)
    t += 1
    t *= t
    t -= np.float32([1, 5])
    t /= 4
    array += ad.asarray([1, 1], "float32")
    t[1:] += 1
    assert (array is first, first.tolist()) == (True, [3, 7])
    with refused(ValueError, "out has shape (2,), but the result has (3, 2)"):
        t += ad.zeros((3, 2))


def test_a_torch_tensor_is_never_quietly_replaced_by_ours(torch):
    theirs = torch.ones(2)
    with pytest.raises(TypeError):
        theirs += ad.zeros(2)


@pytest.mark.parametrize("dtype", ad.DType)
def test_a_view_pickles_as_its_own_values(dtype):
    view = ad.asarray(X, dtype)[1, ::-2]
    restored = pickle.loads(pickle.dumps(view))
    assert (restored.dtype, restored.device) == (dtype, ad.Device("cpu"))
    assert restored.tolist() == view.tolist()


def test_an_error_pickles():
    with pytest.raises(ad.Error) as caught:
        ad.Device("cdua")
    restored = pickle.loads(pickle.dumps(caught.value))
    assert (type(restored), restored.args) == (caught.type, caught.value.args)
    assert restored.kind == "invalid_argument"


def test_a_tensor_acts_as_a_python_value():
    t = ad.asarray([[1, 2], [3, 4]], "int32")
    assert repr(t[0]) == "Tensor([1, 2], shape=(2,), dtype=int32, device=cpu)"
    assert [row.tolist() for row in t] == [[1, 2], [3, 4]]
    assert (len(t), int(t[1, 0]), float(t[:1, 1]), bool(t[0, 0] - 1)) == (2, 3, 2.0, False)
    with refused(ValueError, "bool() needs one element"):
        bool(t)
    with refused(TypeError, "NumPy has no bfloat16"):
        t.astype("bfloat16").numpy()
