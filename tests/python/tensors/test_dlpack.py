import threading

import anydevice as ad
import numpy as np
import pytest
from guarded import NOT_IN_NUMPY
from numpy.testing import assert_array_equal
from producer import Producer, contents
from support import python, refused

VALUES = np.arange(12, dtype=np.float32)
ADDRESS = VALUES.ctypes.data


class Legacy:
    """An array from before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("wrap", [lambda array: array, Legacy])
@pytest.mark.parametrize("dtype", [dtype for dtype in ad.DType if dtype not in NOT_IN_NUMPY])
def test_numpy_arrays_go_both_ways_without_a_copy(dtype, wrap):
    array = VALUES.astype(str(dtype)).reshape(3, 4)[::2, ::-1]
    tensor = ad.from_dlpack(wrap(array))
    back = np.from_dlpack(wrap(tensor))
    assert (tensor.dtype, tensor.shape, tensor.tolist()) == (dtype, (2, 4), array.tolist())
    assert (back.ctypes.data, back.strides) == (array.ctypes.data, array.strides)


@pytest.mark.parametrize("dtype", ad.DType)
def test_torch_tensors_go_both_ways_without_a_copy(torch, dtype):
    theirs = torch.arange(12).to(getattr(torch, dtype)).reshape(3, 4).T[1:]
    back = torch.from_dlpack(ad.from_dlpack(theirs))
    assert (back.data_ptr(), back.stride()) == (theirs.data_ptr(), theirs.stride())
    assert ad.from_dlpack(theirs).tolist() == theirs.tolist()


@pytest.mark.peers
def test_a_tensor_outlives_torchs_swap_of_its_memory():
    code = """
        import torch, anydevice as ad
        x, out = torch.ones(2**24), torch.empty(2**24)
        kept = [ad.from_dlpack(x), ad.negative(x, out=out)]
        x.data = out.data = torch.empty(0)
        print([float(ad.mean(tensor)) for tensor in kept])
    """
    assert python(code) == "[1.0, -1.0]"


@pytest.mark.peers
@pytest.mark.parametrize("setup", ["pass", "torch.Tensor.__dlpack_c_exchange_api__ = None"])
def test_a_torch_tensor_that_is_not_plain_memory_is_refused(setup):
    code = f"""
        import torch, anydevice as ad
        {setup}
        def attempt(x):
            try:
                print(ad.sum(x))
            except BufferError as error:
                print(error)
            return torch.ones(1)
        torch.func.functionalize(lambda x: attempt(x[8:]))(torch.ones(30))
        for size in (0, 116):
            x = torch.ones(30)[8:]
            x.untyped_storage().resize_(size)
            attempt(x)
        attempt(torch.tensor([1 + 2j]).conj().imag)
    """
    lines = python(code).splitlines()
    assert ["does not hold its elements" in line for line in lines] == [True, True, True, False]
    assert "resolve_neg" in lines[-1]


def test_a_torch_mask_of_one_element_is_no_integer_index(torch):
    assert ad.zeros(1)[torch.tensor([False])].shape == (0,)


def test_reversed_columns_give_the_right_values():
    x = VALUES.reshape(3, 4)[:, ::-1]
    assert_array_equal(ad.add(x, x[0]), x + x[0])


def test_a_read_only_map_is_readable_but_no_output_and_stays_read_only(tmp_path):
    VALUES.tofile(tmp_path / "values")
    mapped = np.memmap(tmp_path / "values", np.float32, "r")
    tensor = ad.from_dlpack(mapped)
    assert float(ad.sum(tensor)) == 66
    with refused(ValueError, "exp: out is read-only"):
        ad.exp(VALUES, out=mapped)
    assert not tensor[2:].numpy().flags.writeable
    with refused(BufferError, "read-only"):
        tensor.__dlpack__()
    assert np.from_dlpack(tensor, copy=True).flags.writeable


def test_a_byte_offset_is_honoured_and_survives_export():
    tensor = ad.from_dlpack(Producer(ADDRESS, [2, 2], byte_offset=20))
    assert tensor.tolist() == [[5, 6], [7, 8]]
    capsule = tensor[1].__dlpack__(max_version=(1, 0))
    exported = contents(capsule).tensor
    assert exported.data + exported.byte_offset == ADDRESS + 28


def test_misaligned_elements_can_be_read_and_written():
    shifted = np.frombuffer(bytearray(b"\0" + VALUES.tobytes()), np.float32, offset=1)
    assert_array_equal(ad.add(shifted[::-2], 1), VALUES[::-2] + 1)
    ad.add(VALUES, 1, out=shifted)
    assert_array_equal(shifted, VALUES + 1)


def test_a_large_misaligned_output_is_right():
    out = np.frombuffer(bytearray(2**25 + 2), np.float32, offset=2)
    ad.add(np.broadcast_to(np.float32(1), out.shape).copy(), 1, out=out)
    assert (out == 2).all()


def test_null_data_and_a_null_deleter_are_allowed_where_dlpack_allows_them():
    empty = ad.from_dlpack(Producer(None, [0, 3], deleter=False))
    assert ad.sum(empty, axis=0).tolist() == [0, 0, 0]


def test_the_deleter_runs_once_on_the_thread_that_drops_the_last_view():
    producer = Producer(ADDRESS, [12])
    views = [ad.from_dlpack(producer)[3:]]
    assert producer.deleted == 0
    thread = threading.Thread(target=views.clear)
    thread.start()
    thread.join()
    assert producer.deleted == 1


@pytest.mark.parametrize("max_version", [None, (1, 3)])
def test_a_capsule_releases_its_tensor_whether_or_not_it_is_consumed(max_version):
    producer = Producer(ADDRESS, [12])
    tensor = ad.from_dlpack(producer)
    unused, used = (tensor.__dlpack__(max_version=max_version) for _ in range(2))
    assert ad.from_dlpack(used).tolist() == VALUES.tolist()
    with refused(BufferError, "not yet used"):
        ad.from_dlpack(used)
    tensor = used = None
    assert producer.deleted == 0
    del unused
    assert producer.deleted == 1


@pytest.mark.parametrize(
    ("fields", "builtin", "text"),
    [
        ({"major": 2}, BufferError, "DLPack 2.0"),
        ({"code": 5, "bits": 64}, TypeError, "dtype complex64 is not supported"),
        ({"lanes": 4}, TypeError, "4 lanes"),
        ({"device_type": 10}, RuntimeError, "hip:0 is not available"),
        ({"device_type": 99}, BufferError, "unknown DLPack device"),
        ({"device_type": 2, "device_id": 256}, ValueError, "0 to 127"),
        ({"ndim": -1}, ValueError, "-1 axes"),
        ({"shape": [1] * 17}, ValueError, "the limit is 16"),
        ({"shape": [-3]}, ValueError, "negative size"),
        ({"shape": [2**32, 2**32]}, OverflowError, "too large"),
        ({"strides": [-(2**63)]}, OverflowError, "too large"),
        ({"data": None}, BufferError, "no valid address"),
        ({"byte_offset": 2**64 - 4}, BufferError, "no valid address"),
    ],
)
def test_a_bad_array_is_refused_and_released(fields, builtin, text):
    producer = Producer(**{"data": ADDRESS, "shape": [12], **fields})
    with refused(builtin, text):
        ad.from_dlpack(producer)
    assert producer.deleted == 1


@pytest.mark.parametrize("asked", [{"stream": 5}, {"dl_device": (10, 0)}])
def test_an_export_that_cannot_be_made_is_a_buffer_error(asked):
    with refused(BufferError, "__dlpack__"):
        ad.zeros(2).__dlpack__(**asked)


def test_a_broadcast_is_read_only_in_both_directions(torch):
    assert not ad.broadcast_to(ad.zeros(3), (2, 3))[0].numpy().flags.writeable
    with refused(ValueError, "is part of a broadcast tensor"):
        ad.asarray(torch.zeros(3).expand(2, 3))[0] = 1
