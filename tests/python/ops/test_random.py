"""`Generator`, whose bits the op table checks. CHAINS_DEVICE sets the device."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import anydevice as ad
import numpy as np
import pytest
from support import refused

DEVICE = os.environ.get("CHAINS_DEVICE", "cpu")


def values(tensor):
    return tensor.to("cpu").astype("float64").numpy()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_uniform_values_fill_their_range_evenly_and_stay_below_one(dtype):
    drawn = values(ad.Generator(1, DEVICE).uniform(64_000, dtype))
    assert drawn.min() >= 0 and drawn.max() < 1
    assert abs(np.histogram(drawn, 16, (0, 1))[0] - 4000).max() < 250


def test_normal_values_have_the_normal_distribution():
    drawn = values(ad.Generator(2**64 - 1, DEVICE).normal((200, 250)))
    for bound in -3, -1, 0, 0.5, 2:
        assert abs((drawn < bound).mean() - (1 + math.erf(bound / math.sqrt(2))) / 2) < 0.008


def test_each_replay_draws_what_the_cpu_draws_eagerly():
    generator, eager = ad.Generator(5, DEVICE), ad.Generator(5)
    draw = ad.record(lambda: ad.stack([generator.uniform(5), generator.uniform(5)]))
    rows = [tuple(row) for _ in range(5) for row in draw().tolist()]
    assert rows == [tuple(eager.uniform(5).tolist()) for _ in rows] and len(set(rows)) == 10


def test_threads_that_share_a_generator_get_different_draws():
    generator = ad.Generator(3, DEVICE)
    with ThreadPoolExecutor(4) as pool:
        drawn = pool.map(lambda _: tuple(generator.uniform(4).tolist()), range(200))
    assert len(set(drawn)) == 200


def test_a_bad_argument_is_named():
    for seed in -1, 2**64, 1.5:
        with refused(TypeError, "seed"):
            ad.Generator(seed)
    with refused(TypeError, "int32"):
        ad.Generator(0).uniform(3, "int32")
