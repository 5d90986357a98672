"""What an op on a Vulkan or Metal GPU costs the host, and what a model asks of the queue.

These do not depend on the GPU's speed, so a software driver can measure them.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import anydevice as ad
import model
from anydevice._native import _gpu_counters
from huggingface_hub import hf_hub_download
from timing import duration

# One full batch, so that its submission is counted.
OPS = 128


def _host_seconds(job: Callable[[], object], device: ad.Device) -> float:
    """This thread's processor time per op. A software driver computes on other threads."""
    samples = []
    job()
    for _ in range(60):
        start = time.thread_time()
        for _ in range(OPS):
            job()
        samples.append((time.thread_time() - start) / OPS)
    ad.synchronize(device)
    return statistics.median(samples)


def _minilm_counts(device: ad.Device) -> str:
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples/embed"))
    from bert import Bert

    hf_hub_download(model.MODEL, "config.json")
    weights = Path(hf_hub_download(model.MODEL, "model.safetensors"))
    bert = Bert(weights, ad.DeviceConfig(device=str(device)))
    ids, mask = model.tokens(1, 16)
    ad.synchronize(device)
    before = _gpu_counters(device)
    bert.embed(ad.asarray(ids), ad.asarray(mask, "bool")).tolist()
    counts = [now - earlier for now, earlier in zip(_gpu_counters(device), before, strict=True)]
    return "dispatches {}, submissions {}, waits {}".format(*counts)


def measure() -> Iterator[tuple[str, str]]:
    try:
        choice = ad.select("metal,vulkan")
    except ad.Error as error:
        yield "Vulkan or Metal", f"skipped: {error}"
        return
    device = choice.device
    yield "Vulkan or Metal device", choice.info.name
    x, row = ad.zeros((2, 8), device=device), ad.zeros(8, device=device)
    jobs = {
        "`add`": lambda: ad.add(x, x),
        "`layer_norm`": lambda: ad.layer_norm(x, row, row),
        "`linear`": lambda: ad.linear(x, x),
    }
    for name, job in jobs.items():
        yield f"Host time of a small {name} there", duration(_host_seconds(job, device))
    yield "A MiniLM pass of 1x16 tokens there", _minilm_counts(device)


if __name__ == "__main__":
    print(*(f"{name}: {figure}" for name, figure in measure()), sep="\n")
