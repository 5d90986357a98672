"""What a GPU's speed depends on, counted without one: a token's launches and submissions, and the
instructions of the commonest product. As a script, it counts one token on the given device."""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from anydevice._native import _gpu_counters
from timing import duration

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "tests/python/helpers"), str(ROOT / "tests/hardware")]
TOOLS = Path(sys.prefix, "cuda-tools/nvidia/cu13/bin")


def _token(device: str, counters: Callable[[], tuple[float, ...]]) -> list[float]:
    """What the counters gain in one replayed token."""
    from gpu_check.llamas import LLAMA_8B, random_llama

    model = random_llama(LLAMA_8B, "q4_0", device, capacity=4096, distinct=1)
    for _ in range(3):
        model.logits([1])
    before = counters()
    model.logits([1])
    return [now - earlier for now, earlier in zip(counters(), before, strict=True)]


def _on_standin() -> str:
    driver = ctypes.CDLL("libcuda.so.1")
    driver.standin_skip_work()
    [calls] = _token("cuda:0", lambda: (driver.standin_calls(),))
    return f"{driver.standin_last_graph_size()} launches in one graph, and {calls} driver calls"


def _on_vulkan() -> str:
    driver = ctypes.CDLL(os.environ["DISGUISE"])
    driver.standin_vulkan_skip_work()
    dispatches, submissions, waits, barriers, seconds = _token(
        "vulkan:0",
        lambda: (*_gpu_counters("vulkan:0"), driver.standin_vulkan_barriers(), time.thread_time()),
    )
    return (
        f"{dispatches} dispatches, {barriers} of them after a barrier; submissions {submissions}, "
        f"waits {waits}; {duration(seconds)} of host time"
    )


def _output(*command: Any, variables: dict[str, Any] | None = None) -> str:
    own = os.environ | (variables or {})
    env = {name: str(value) for name, value in own.items() if value is not None}
    return subprocess.check_output(command, env=env, text=True).strip()


def _per_weight(listing: str, jump: str, dot: str, instruction: str) -> float:
    """Counts the shortest loop that has the dot products, as if it took all its branches.

    A turn of it has 256 weights for each thread.
    """
    loops = [
        listing[listing.find(f"\n{found[1]}:") : found.end()]
        for found in re.finditer(jump, listing)
    ]
    loop = min((text for text in loops if dot in text), key=len)
    return len(re.findall(instruction, loop)) / 256


def _nvidias_instructions(folder: Path) -> float:
    ptx, cubin = ROOT / "cpp/backend/cuda/ptx/quantized_dots.ptx", folder / "dots.cubin"
    _output(TOOLS / "ptxas", "--gpu-name=sm_90", "--entry=quantized_dots_Q4_K", "-o", cubin, ptx)
    listing = _output(TOOLS / "nvdisasm", "--print-code", cubin)
    return _per_weight(listing, r"BRA .*`\((\S+)\)", "IDP.4A", r"/\*[0-9a-f]{4,}\*/")


def _amds_instructions() -> float:
    import vulkan
    from support import program

    tests, env = program("anydevice", "lib"), vulkan.machine("radv", RADV_FORCE_FAMILY="navi21")
    listing = _output(tests, "--ignored", "--nocapture", "amds_listing", variables=env)
    # NVIDIA's waits are bits of other instructions, so AMD's are not counted either.
    return _per_weight(listing, r"s_c?branch\w* (BB\d+)", "v_dot4", r"\n\t(?!s_waitcnt)[a-z]+_")


def measure() -> Iterator[tuple[str, str]]:
    import standin
    import vulkan

    with tempfile.TemporaryDirectory() as folder:
        machines = {
            "CUDA": standin.running_machine("H,80,90,1,wide"),
            "Vulkan": vulkan.disguised(Path(folder)) | {"GALLIVM_PERF": "nopt"},
        }
        for name, env in machines.items():
            figure = _output(sys.executable, __file__, name, variables=env)
            yield f"A replayed token of an 8B Llama on {name}", figure
        nvidia = _nvidias_instructions(Path(folder))
    yield (
        "Instructions a weight in a one-row Q4_K product",
        f"{nvidia:.2f} on sm_90, {_amds_instructions():.2f} on Navi 21",
    )


if __name__ == "__main__":
    print({"CUDA": _on_standin, "Vulkan": _on_vulkan}[sys.argv[1]]())
