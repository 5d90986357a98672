"""Pickle's protocol 5, whose buffers may travel outside the pickle."""

import os
import pickle
import sys

import anydevice as ad
import numpy as np
import pytest
from support import MEMORY, python, refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")
WEIGHT = np.random.default_rng(0).normal(size=(70, 64)).astype("f4")
VIEWS = {
    "whole": lambda x: x,
    "rows": lambda x: x[1:],
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1],
    "broadcast": lambda x: ad.broadcast_to(x[0], (5, 3)),
    "a row of a broadcast": lambda x: ad.broadcast_to(x[0], (5, 3))[2],
    "no axes": lambda x: x[1, 2],
    "empty": lambda x: x[:0],
}


def apart(value):
    buffers = []
    return pickle.dumps(value, 5, buffer_callback=buffers.append), buffers


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("dtype", ["bool", "uint16", "float8_e5m2", "bfloat16", "float64"])
def test_a_tensor_comes_back_and_can_be_written(view, dtype):
    x = view(ad.arange(6, device=DEVICE).reshape(2, 3).astype(dtype))
    text, buffers = apart(x)
    assert [buffer.raw().nbytes for buffer in buffers] == [x.nbytes]
    copies = [pickle.loads(pickle.dumps(x, protocol)) for protocol in (2, 4, 5)]
    copies.append(pickle.loads(text, buffers=[bytearray(buffers[0])]))
    before = x.tolist()
    for y in copies:
        assert (y.tolist(), y.shape, y.dtype, y.device) == (before, x.shape, x.dtype, x.device)
        y[...] = 0
    assert x.tolist() == before


def test_buffers_outside_the_pickle_are_the_tensors_memory():
    text, buffers = apart(x := ad.zeros(10**5))
    pickle.loads(text, buffers=buffers)[7] = 3
    assert (len(text) < 300, x[7].item()) == (True, 3)


def test_a_buffer_is_kept_in_place_and_a_read_only_one_is_not_written():
    text, [buffer] = apart(ad.arange(4))
    y = pickle.loads(text, buffers=[received := bytearray(buffer)])
    with pytest.raises(BufferError):
        received.clear()
    del y
    received.clear()
    # This one is at an odd address, as a part of a message may be.
    y = pickle.loads(text, buffers=[memoryview(b"?" + bytes(buffer))[1:]])
    with refused(ValueError, "read-only"):
        y += 1
    assert (y + 1).tolist() == [1, 2, 3, 4]


def test_a_buffer_of_another_size_or_with_gaps_is_refused():
    for value in ad.arange(4), ad.quantize(WEIGHT, "q8_0"):
        text, [buffer] = apart(value)
        for wrong in b"", bytes(buffer) + b"?":
            with refused(ValueError, "bytes"):
                pickle.loads(text, buffers=[wrong])
        with pytest.raises(TypeError, match="contiguous"):
            pickle.loads(text, buffers=[memoryview(bytes(buffer) * 2)[::2]])


@pytest.mark.parametrize("format", ["q4_0", "q8_0"])
def test_a_quantized_tensor_travels_as_its_blocks(format):
    weight = ad.quantize(WEIGHT, format).to(DEVICE)
    text, buffers = apart(weight)
    assert (len(text) < 300, [bytes(buffer) for buffer in buffers]) == (True, [weight.tobytes()])
    for back in pickle.loads(text, buffers=buffers), pickle.loads(pickle.dumps(weight, 5)):
        assert (back.tobytes(), back.shape, back.device) == (
            bytes(buffers[0]),
            (70, 64),
            weight.device,
        )


@pytest.mark.skipif(sys.platform != "linux" or DEVICE != "cpu", reason="caps Linux's memory")
@pytest.mark.parametrize(
    ("value", "copies"),
    [("ad.ones(1 << 24)", 0), ("ad.quantize(ad.ones((1 << 14, 1 << 12)), 'q8_0')", 2)],
    ids=["dense", "quantized"],
)
def test_a_round_trip_needs_no_spare_copy(value, copies):
    # A quantized tensor is unpacked into its buffer, and packed from that.
    code = f"""
        import pickle
        ad.set_num_threads(1)
        x, buffers = {value}, []
        ad.empty_cache("cpu")
        cap({copies} * x.nbytes + (48 << 20))
        text = pickle.dumps(x, 5, buffer_callback=buffers.append)
        print(pickle.loads(text, buffers=buffers).nbytes == x.nbytes)
    """
    assert python(MEMORY + code) == "True"
