"""A language model's speed beside the machine's limits and llama.cpp, all measured in turn."""

from collections.abc import Iterator
from functools import partial

import anydevice as ad
import gguf_files
import limits
from language_model import GENERATED, PROMPT, TOKENS, Ours, Theirs, generate
from timing import Job, race

KINDS = ["Q4_K_M", "Q4_0", "Q8_0"]
LONG_PROMPT = 512
FAR = 4096
ROUNDS = 5


def _weight_bytes(engine: Ours) -> int:
    """The embedding is the head too, and so is read once."""
    layers = engine.model.layers
    return int(
        engine.model.weights["output.weight"].nbytes
        + sum(w.nbytes for layer in layers for w in layer.values())
    )


def _fill_caches(engine: Ours) -> int:
    """Stands in for a long prompt, and gives the caches' size."""
    parts = [part for cache in engine.model.caches for part in cache]
    for part in parts:
        part[...] = ad.Generator(0).normal(part.shape).astype(part.dtype)
    return sum(part.nbytes for part in parts)


def _speed(times: dict[str, float], tokens: int, limit: str) -> str:
    ours = times["anydevice"]
    peers = [seconds for name, seconds in times.items() if name.startswith("llama.cpp")]
    against = f", {min(peers) / ours:.2f} times llama.cpp" if peers else ""
    return f"{tokens / ours:.{0 if tokens > 100 * ours else 1}f} tokens a second{against}, {limit}"


def _generation(jobs: dict[str, Job], size: int, threads: int) -> str:
    times = race(jobs | limits.reads(size, threads, GENERATED), ROUNDS, 0.05)
    read = limits.plain_read(times)
    share, rate = read / times["anydevice"], GENERATED * size / read
    return _speed(times, GENERATED, f"{share:.0%} of a plain read ({rate / 1e9:.0f} GB/s)")


def _prompt(engines: dict[str, Ours | Theirs], ours: Ours, threads: int) -> str:
    jobs: dict[str, Job] = {
        name: partial(engine.logits, 0, TOKENS[:LONG_PROMPT]) for name, engine in engines.items()
    }
    jobs["peak"], operations = limits.peak("bytes", threads)
    times = race(jobs, 2, 0.05)
    matrices = [w.shape for layer in ours.model.layers for w in layer.values() if len(w.shape) > 1]
    rate = 2 * LONG_PROMPT * sum(rows * columns for rows, columns in matrices) / times["anydevice"]
    return _speed(times, LONG_PROMPT, f"{rate * times['peak'] / operations:.0%} of the 8-bit peak")


def _batch(threads: int) -> str:
    path, lengths = gguf_files.path_of("Q4_K_M", "1B"), list(range(32, 288, 32))
    one, eight = Ours(path, threads, 512), Ours(path, threads, 512, len(lengths))
    for engine in one, eight:
        _fill_caches(engine)

    def together() -> None:
        eight.model.lengths = list(lengths)
        for at in range(GENERATED):
            eight.model.logits_of_each(TOKENS[at : at + 8]).numpy().argmax(1)

    times = race({"one": partial(generate, one, PROMPT), "anydevice": together}, ROUNDS, 0)
    return _speed(times, 8 * GENERATED, f"{8 * times['one'] / times['anydevice']:.1f} times one's")


def measure(threads: int) -> Iterator[tuple[str, str]]:
    for model, kind in [(model, kind) for model in ("1B", "SmolLM2") for kind in KINDS]:
        path = gguf_files.path_of(kind, model)
        ours = Ours(path, threads, LONG_PROMPT)
        engines: dict[str, Ours | Theirs] = {
            "anydevice": ours,
            "llama.cpp": Theirs(path, threads, LONG_PROMPT),
        }
        yield f"{model} {kind}, prompt of {LONG_PROMPT}", _prompt(engines, ours, threads)
        engines["llama.cpp, no flash"] = Theirs(path, threads, LONG_PROMPT, flash=False)
        for engine in engines.values():
            engine.logits(0, TOKENS[:PROMPT])
        jobs: dict[str, Job] = {name: partial(generate, e, PROMPT) for name, e in engines.items()}
        yield f"{model} {kind}, generation", _generation(jobs, _weight_bytes(ours), threads)
    far = Ours(gguf_files.path_of("Q4_K_M", "1B"), threads, FAR + GENERATED)
    size = _weight_bytes(far) + _fill_caches(far)
    figure = _generation({"anydevice": partial(generate, far, FAR)}, size, threads)
    yield f"1B Q4_K_M, generation at position {FAR:,}", figure
    yield "1B Q4_K_M, 8 sequences of 32 to 256 tokens", _batch(threads)
