"""The kernels on arrays that touch guard pages. test_sanitizers.py runs these again.

CHAINS sets the number of seeds, and CHAINS_DEVICE the device.
"""

import os
import signal
import sys
import threading

import anydevice as ad
import chains
import numpy as np
import pytest
from guarded import guarded, numpy_dtype, read
from support import HELPERS, run

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")


@pytest.mark.parametrize("budget", [300, 5000, 100_000])
def test_random_chains_of_views_casts_and_ops_agree_with_numpy(budget):
    taken = set()
    for seed in range(int(os.environ.get("CHAINS", 200)) // (1 if budget < 100_000 else 4)):
        try:
            taken.update(chains.Chain(seed, DEVICE, budget).run(12))
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
    assert len(taken) == len(chains.STEPS)


@pytest.mark.parametrize("at_start", [False, True])
@pytest.mark.parametrize("dtype", chains.FLOATS)
def test_every_length_of_tail_stays_inside_its_array(dtype, at_start):
    def results(place, length):
        def ramp(*shape):
            values = np.arange(np.prod(shape)).reshape(shape) % 7 - 3
            return ad.from_dlpack(place(values.astype(numpy_dtype(dtype))))

        x, row, heads = ramp(3, length), ramp(length), ramp(1, 1, length, length)
        found = [getattr(ad, name)(x, out=ramp(3, length)) for name in ("tanh", "softmax")]
        found += [x.astype(to) for to in ad.DType] + [x.permute(1, 0).contiguous()]
        found += [f(x, axis=axis) for f in (ad.sum, ad.max, ad.argmax) for axis in (0, 1)]
        found += [x * row, ad.layer_norm(x, row, row), ad.top_k(row, 1)[1]]
        found += [x > row, ad.where(x > 0, x, row), ad.clip(x, row, 2), x**row, x % row]
        found += [f(x, axis=axis) for f in (ad.cumulative_sum, ad.sort) for axis in (0, 1)]
        found += [ad.take(x, np.array([2, 0]), out=ramp(2, length))]
        for rows in (1, 7):
            out = ramp(rows, length)
            found += [ad.linear(ramp(rows, length), heads[0, 0], row, out=out)]
            found += [ramp(rows, length) @ heads]
        found += [ad.attention(heads, heads, heads, row, out=ramp(1, 1, length, length))]
        return [read(tensor).tobytes() for tensor in found]

    for length in range(1, 70):
        assert results(lambda a: guarded(a, at_start), length) == results(np.copy, length), length


def test_a_read_past_a_guarded_array_is_fatal():
    code = (
        "import numpy as np, anydevice as ad, guarded; x = guarded.guarded(np.ones(5));"
        "ad.sum(np.lib.stride_tricks.as_strided(x, [6]))"
    )
    result = run(sys.executable, "-c", code, cwd=HELPERS, status=None)
    assert -result.returncode in (signal.SIGSEGV, signal.SIGBUS) or "SEGV" in result.stderr


def test_arrays_that_another_thread_rewrites_give_results_in_range():
    x, indices = guarded(np.zeros((40, 3000), np.float32)), guarded(np.zeros(50_000, np.int64))
    done = threading.Event()

    def rewrite():
        noise = np.random.default_rng(0).standard_normal(x.shape)
        while not done.is_set():
            for value, index in [(noise, 2**40), (np.nan, 1), (-np.inf, 1), (-noise, -2)]:
                x[...], indices[-1000:] = value, index

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        for _ in range(150):
            for positions in (
                ad.argmax(x, axis=1),
                ad.top_k(x, 9)[1],
                ad.top_k(x, 500)[1],
                ad.argsort(x[:4]),
            ):
                assert 0 <= positions.numpy().min() <= positions.numpy().max() < 3000
            try:
                assert ad.take(x[-1], indices).shape == indices.shape
            except IndexError as error:
                assert str(2**40) in str(error)
    finally:
        done.set()
        writer.join()
