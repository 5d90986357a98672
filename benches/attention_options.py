"""What a window and each sequence's own length save in attention."""

from collections.abc import Iterator
from functools import partial

import anydevice as ad
import numpy as np
from timing import race

KEYS = 4096


def _normal(*shape: int) -> ad.Tensor:
    return ad.asarray(np.random.default_rng(0).normal(size=shape), "float32")


def measure() -> Iterator[tuple[str, str]]:
    x = _normal(1, 8, KEYS, 64)
    causal = partial(ad.attention, x, x, x, causal=True)
    times = race({"causal": causal, "window": partial(causal, window=(255, 0))}, 5)
    yield (
        "`attention` with a window of 256 over 4,096 keys",
        f"{times['window'] / times['causal']:.2f} of causal's time",
    )

    lengths = [KEYS, *range(100, 240, 20)]
    q, k, v = _normal(8, 32, 1, 64), *(_normal(8, 8, KEYS, 64).astype("float16") for _ in "kv")
    requests = [
        (q[at, None], k[at, None, :, :n], v[at, None, :, :n]) for at, n in enumerate(lengths)
    ]
    jobs = {
        "batch": partial(ad.attention, q, k, v, lengths=ad.asarray(lengths)),
        "apart": lambda: [ad.attention(*request) for request in requests],
    }
    times = race(jobs, 9)
    yield (
        "`attention` of 8 requests, one of them long",
        f"{times['batch'] / times['apart']:.2f} of their time one by one",
    )


if __name__ == "__main__":
    print(*(f"{name}: {figure}" for name, figure in measure()), sep="\n")
