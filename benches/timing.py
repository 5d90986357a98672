"""Times several implementations of one job against each other."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

Job = Callable[[], object]

TURN_SECONDS = 0.03


@dataclass
class Case:
    group: str
    name: str
    jobs: dict[str, Job]


def _turn(job: Job) -> float:
    """The median seconds per call over one turn, after a call that warms up."""
    job()
    start = time.perf_counter()
    job()
    # Calls are timed in batches of about 100 us, so that the clock's own cost doesn't count.
    batch = range(max(1, int(1e-4 / (time.perf_counter() - start))))
    samples: list[float] = []
    end = time.perf_counter() + TURN_SECONDS
    while time.perf_counter() < end or len(samples) < 2:
        start = time.perf_counter()
        for _ in batch:
            job()
        samples.append((time.perf_counter() - start) / len(batch))
    return statistics.median(samples)


def race(jobs: Mapping[str, Job], rounds: int = 3, pause: float = 0.06) -> dict[str, float]:
    """Each job's seconds per call, in its best of several turns taken in rotation.

    Before each turn, `pause` lets the last job's threads stop spinning. OpenMP's take tens of
    milliseconds, and OpenBLAS's over a hundred.
    """
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        for name, job in jobs.items():
            time.sleep(pause)
            best[name] = min(best[name], _turn(job))
    return best


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.0f} ns"
