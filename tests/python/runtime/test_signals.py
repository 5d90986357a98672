"""Ctrl-C arrives as KeyboardInterrupt, soon, and is never lost or turned into another error."""

import json
import random
import signal
import struct
import time

import anydevice as ad
import numpy as np
import pytest
from support import python

X = ad.zeros((2, 2))


class HandlerError(Exception):
    """What a program's own signal handler raises, such as a time-out."""


def interrupted_in(method, exception):
    def interrupt(*_, **__):
        raise exception

    return type("Interrupted", (), {method: interrupt})()


def test_a_signal_ends_a_loop_of_replays_and_the_function_still_works():
    def interrupt(*_):
        raise KeyboardInterrupt

    step, x = ad.record(lambda x: ad.sum(x @ x)), ad.ones((200, 200))
    earlier = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            for _ in range(10**6):
                step(x)
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert step(x).item() == 200**3


@pytest.mark.parametrize("exception", [KeyboardInterrupt, HandlerError])
@pytest.mark.parametrize(
    ("method", "call"),
    [
        ("__str__", X.astype),
        ("__getattr__", X.astype),
        ("__getattr__", X.to),
        ("__getattr__", ad.exp),
        ("__getattr__", ad.select),
        ("__index__", X.reshape),
        ("__index__", X.__getitem__),
        ("__index__", X.__add__),
        ("__float__", X.__add__),
        ("__index__", lambda value: ad.asarray([value])),
        ("__index__", lambda value: ad.sum(X, axis=value)),
        ("__index__", lambda value: ad.DeviceConfig(threads=value)),
        ("__getattr__", lambda value: ad.DeviceConfig(device=value)),
        ("__str__", lambda value: ad.select(min_memory=value)),
    ],
)
def test_an_exception_from_an_arguments_own_code_is_not_hidden(method, call, exception):
    with pytest.raises(exception):
        call(interrupted_in(method, exception))


def test_nor_is_an_interrupt_where_we_explain_other_exceptions():
    with pytest.raises(KeyboardInterrupt):
        ad.exp(interrupted_in("__dlpack__", KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        X[interrupted_in("__index__", KeyboardInterrupt) :]


@pytest.fixture
def interrupt_after():
    """Runs SIGINT's handler after so many seconds, by a precise timer."""
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, usual)


def assert_every_interrupt_arrives(job, interrupt_after):
    job()
    delays = random.Random(0)
    for _ in range(150):
        with pytest.raises(KeyboardInterrupt):
            interrupt_after(delays.uniform(2e-4, 1e-3))
            end = time.monotonic() + 5
            while time.monotonic() < end:
                job()


@pytest.mark.parametrize(
    "job",
    [
        lambda: X.astype(np.float64),
        lambda: X.astype(np.dtype("int8")),
        lambda: repr(ad.DeviceConfig(threads=2, max_memory={0: 1e9})),
        lambda: repr(ad.select("cpu", min_memory=1).candidates),
        lambda: ad.add(np.ones(2), np.float32(1)),
    ],
    ids=["type", "dtype", "config", "select", "numpy"],
)
def test_an_interrupt_at_any_moment_arrives(job, interrupt_after):
    assert_every_interrupt_arrives(job, interrupt_after)


def test_an_interrupt_arrives_from_an_op_on_torch_tensors(torch, interrupt_after):
    x = torch.ones(2)
    assert_every_interrupt_arrives(lambda: ad.abs(ad.from_dlpack(x), out=x), interrupt_after)


def test_an_interrupt_stops_asarray_of_a_long_sequence(interrupt_after):
    class Counting(list):
        reads = 0

        def __getitem__(self, position):
            self.reads += 1
            return range(10**7)

    rows = Counting([None] * 2)
    with pytest.raises(KeyboardInterrupt):
        interrupt_after(0.01)
        ad.asarray(rows)
    # Once for the shape, and once for the first row's values.
    assert rows.reads <= 2


@pytest.mark.parametrize("count", [1, 128])
def test_an_interrupt_stops_a_load_between_tensors_and_inside_one(tmp_path, count):
    total = 2**31
    size = total // count
    entry = {"dtype": "U8", "shape": [size]}
    tensors = {str(i): {**entry, "data_offsets": [i * size, (i + 1) * size]} for i in range(count)}
    header = json.dumps(tensors).encode()
    with open(path := tmp_path / "sparse.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(8 + len(header) + total)
    code = """
        import signal, sys, anydevice as ad
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            ad.load_safetensors(sys.argv[1])
        except KeyboardInterrupt:
            print(open("/proc/self/io").read().split()[1])
    """
    assert int(python(code, path)) < total / 2
