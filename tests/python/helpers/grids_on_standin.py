"""Runs gpu-check's large grids on the stand-in driver, and prints how any result differs.

Arguments choose among the families. torch cannot use the stand-in, so its side of each case
stays on the CPU.
"""

import sys

import anydevice as ad
import torch
from producer import Producer, contents
from support import ROOT

sys.path.insert(0, str(ROOT / "tests/hardware"))
from gpu_check import compare, grids

# The stand-in has one multiprocessor.
BLOCKS = grids.blocks_of_work(1)


def to_the_gpu(x, keep):
    """A copy of x with the same strides. `keep` holds the memory of one whose rows overlap."""
    if x.is_contiguous():
        return ad.from_dlpack(x).to("cuda")
    keep.append(ad.from_dlpack(x.new_empty(0).set_(x.untyped_storage())).to("cuda"))
    keep.append(keep[-1].__dlpack__(max_version=(1, 0)))
    view = contents(keep[-1]).tensor
    return ad.from_dlpack(Producer(view.data, x.shape, x.stride(), device_type=2))


torch.manual_seed(0)
for family in [getattr(grids, name) for name in sys.argv[1:]] or grids.FAMILIES:
    for case in family(BLOCKS, "cpu"):
        keep = []
        results = compare.as_tuple(case.ours(*(to_the_gpu(x, keep) for x in case.inputs)))
        print(case.mismatch(tuple(result.to("cpu") for result in results)) or f"{case.name}: same")
