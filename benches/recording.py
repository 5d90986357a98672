"""What replaying a recorded step gains over its eager ops."""

import statistics
from collections.abc import Iterator
from functools import partial

import anydevice as ad
import gguf_files
import language_model
from timing import duration, race

CAPACITY = 512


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


def measure(threads: int) -> Iterator[tuple[str, str]]:
    yield from _generation(threads)
    yield from _tiny_ops()
