"""What replaying a recorded step gains over its eager ops, and what it asks of a GPU's driver.

As a script with a device it prints one Llama's counts there, and otherwise all the figures.
"""

import ctypes
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import anydevice as ad
import gguf_files
import language_model
from anydevice._native import _gpu_counters
from timing import duration, race

# With this many slots, attention is divided into parts, which takes a second launch.
CAPACITY = 512


def _llama(device: str, layers: int | None = None) -> Any:
    import checkpoint
    from llama import Llama

    model = Llama(
        checkpoint.load(gguf_files.path_of("Q4_0"), ad.DeviceConfig(device=device)), CAPACITY
    )
    for each_layers in model.layers, model.caches, model.devices:
        del each_layers[layers or len(each_layers) :]
    return model


def _generation(threads: int) -> Iterator[tuple[str, str]]:
    path, start = gguf_files.path_of("Q4_0"), language_model.PROMPT
    engines = {name: language_model.Ours(path, threads, CAPACITY) for name in ("eager", "replayed")}
    engines["eager"].model.step = engines["eager"].model.step.__wrapped__
    for engine in engines.values():
        engine.logits(0, language_model.TOKENS[:start])
    jobs = {
        name: partial(language_model.generate, engine, start) for name, engine in engines.items()
    }
    times = race(jobs, 9, 0.1)
    shares = []
    for _ in range(15):
        with ad.profile() as profile:
            jobs["replayed"]()
        shares.append(1 - sum(row.seconds for row in profile.rows) / profile.elapsed)
    rate = language_model.GENERATED / times["replayed"]
    yield (
        "SmolLM2 Q4_0, replayed",
        f"{rate:.0f} tokens a second, {times['eager'] / times['replayed']:.2f} times eager; "
        f"{statistics.median(shares):.1%} outside kernels, with the profile's own time",
    )


def _tiny_ops() -> Iterator[tuple[str, str]]:
    y = ad.ones(8)

    def fusible(x: ad.Tensor) -> ad.Tensor:
        for _ in range(100):
            x = ad.relu(x * 0.5 + y)
        return x

    def unfusible(x: ad.Tensor) -> ad.Tensor:
        for _ in range(100):
            x = ad.softmax(ad.rms_norm(x) + y)
        return x

    for name, chain in ("elementwise ops", fusible), ("ops that do not fuse", unfusible):
        recorded = ad.record(chain)
        recorded(y), recorded(y)
        times = race({"eager": partial(chain, y), "replayed": partial(recorded, y)}, 20, 0)
        ratio = times["eager"] / times["replayed"]
        yield (
            f"300 tiny {name}, replayed",
            f"{duration(times['replayed'])}, {ratio:.1f} times eager",
        )


def _counted(model: Any, counters: Callable[[], tuple[int, ...]]) -> list[int]:
    """What the counters gain in one replayed token."""
    for _ in range(3):
        model.logits([1])
    before = counters()
    ad.argmax(model.logits([1])).item()
    return [now - earlier for now, earlier in zip(counters(), before, strict=True)]


def _on_standin() -> Iterator[tuple[str, str]]:
    """Its kernels are slow, and the counts for more layers follow from those for two and three."""
    driver, launches = ctypes.CDLL("libcuda.so.1"), []
    for layers in 2, 3:
        [calls] = _counted(_llama("cuda", layers), lambda: (driver.standin_calls(),))
        launches.append(driver.standin_last_graph_size())
    yield (
        "A replayed token on the CUDA stand-in",
        f"{launches[1] - launches[0]} launches a layer, {calls} driver calls in all",
    )


def _on_vulkan() -> Iterator[tuple[str, str]]:
    counters, model = partial(_gpu_counters, "vulkan"), _llama("vulkan")
    dispatches, submissions, waits = _counted(model, counters)
    each = (dispatches - _counted(_llama("vulkan", 1), counters)[0]) / (len(model.layers) - 1)
    # A software driver computes on other threads.
    samples = []
    for _ in range(9):
        start = time.thread_time()
        model.logits([1])
        samples.append(time.thread_time() - start)
    yield (
        "A replayed SmolLM2 token on Vulkan",
        f"{each:g} dispatches a layer, submissions {submissions}, waits {waits}; "
        f"{duration(statistics.median(samples))} of host time",
    )


def _in_own_process(device: str, variables: dict[str, Any]) -> Iterator[tuple[str, str]]:
    env = {
        name: str(value) for name, value in (os.environ | variables).items() if value is not None
    }
    for line in subprocess.check_output(
        [sys.executable, __file__, device], env=env, text=True
    ).splitlines():
        name, _, figure = line.partition(": ")
        yield name, figure


def measure(threads: int) -> Iterator[tuple[str, str]]:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests/python/helpers"))
    import standin
    import vulkan

    yield from _generation(threads)
    yield from _tiny_ops()
    yield from _in_own_process("cuda", standin.running_machine("H,16,90,1,wide"))
    yield from _in_own_process("vulkan", vulkan.machine(GALLIVM_PERF=None))


if __name__ == "__main__":
    parts = {"cuda": _on_standin, "vulkan": _on_vulkan}
    figures = parts[sys.argv[1]]() if sys.argv[1:] else measure(ad.get_num_threads())
    for name, figure in figures:
        print(f"{name}: {figure}", flush=True)
