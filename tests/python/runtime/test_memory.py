"""Budgets, scratch memory and the cache of freed buffers. tests/budget.rs has the model test."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

import anydevice as ad
import numpy as np
import pytest
from support import python, refused

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MIB = 2**20

RESIDENT = """
        import mmap, random, resource, anydevice as ad
        def resident():
            with open("/proc/self/statm") as figures:
                return int(figures.read().split()[1]) * mmap.PAGESIZE >> 20
        before = resident()
"""


def test_threads_whose_tensors_fit_together_are_never_refused():
    x = np.ones(2**18, np.float32)
    ad.DeviceConfig(max_memory={"cpu": 8 * x.nbytes}).apply()

    def work(seed):
        sizes = random.Random(seed)
        return all(len(ad.add(x[: sizes.randint(2**14, 2**18)], 1)) for _ in range(1500))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


@pytest.mark.parametrize(
    ("op", "result_bytes"),
    [
        (lambda x: ad.take(x[:9].astype(np.uint8), np.zeros(len(x), np.int32)), 4 * MIB),
        (ad.softmax, 8 * MIB),
        (lambda x: ad.matmul(x, x), 2),
        (ad.layer_norm, 8 * MIB),
    ],
    ids=["take", "softmax", "matmul", "layer_norm"],
)
def test_scratch_memory_does_not_grow_with_a_long_axis(op, result_bytes):
    ad.DeviceConfig(threads=2, max_memory={"cpu": result_bytes + MIB}).apply()
    assert op(np.zeros(4 * MIB, np.float16)).numpy().nbytes == result_bytes


@linux
def test_a_freed_buffer_is_used_again_until_the_cache_is_emptied():
    code = """
        def page_faults():
            start = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            for _ in range(20):
                ad.zeros(2**20, "uint8")
                empty()
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - start
        ad.set_num_threads(1)
        ad.zeros(2**20, "uint8")
        for empty in (lambda: None, lambda: ad.empty_cache("cpu")):
            print(page_faults() * mmap.PAGESIZE >> 20)
    """
    reused, fresh = map(int, python(RESIDENT + code).split())
    assert (reused, fresh >= 15) == (0, True)


@linux
@pytest.mark.parametrize(("least", "most", "kept"), [(40 << 10, 1900 << 10, 560), (1, 30_000, 900)])
def test_memory_goes_back_after_a_burst(least, most, kept):
    code = f"""
        random.seed(0)
        count = (1600 << 20) // {most}
        tensors = [ad.zeros(random.randint({least}, {most}), "uint8") for _ in range(count)]
        survivor = ad.zeros(100_000, "uint8")
        random.shuffle(tensors)
        tensors.clear()
        print(resident() - before)
        ad.empty_cache("cpu")
        print(resident() - before)
    """
    after_burst, after_emptying = map(int, python(RESIDENT + code).split())
    assert after_burst < kept
    assert after_emptying < 40


@linux
def test_the_cache_stays_within_what_a_budget_leaves():
    code = """
        ad.DeviceConfig(max_memory={"cpu": "100MiB"}).apply()
        for mebibytes in (60, 70, 80, 30, 20):
            ad.zeros(mebibytes << 20, "uint8")
        held = [ad.zeros(20_000, "uint8") for _ in range(4500)]
        print(resident() - before)
    """
    assert int(python(RESIDENT + code)) < 110


def test_empty_cache_keeps_tensors_and_budgets():
    ad.DeviceConfig(max_memory={"cpu": 10 * MIB}).apply()
    held = ad.zeros(MIB)
    held += 1
    ad.empty_cache("cpu")
    assert float(ad.mean(held)) == 1
    with refused(MemoryError, "max_memory is 10.0 MiB"):
        ad.zeros(2 * MIB)
    with refused(RuntimeError, "empty_cache: xla is not available"):
        ad.empty_cache("xla")
