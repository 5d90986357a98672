"""SmolLM2-135M in examples/chat and in llama.cpp, from the same GGUF files.

As a script it answers a prompt in one of them, and prints the process's peak memory.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import anydevice as ad
import gguf_files
import numpy as np
from timing import Case

PROMPT = 128
FAR = 2048
GENERATED = 16
TOKENS = np.random.default_rng(0).integers(100, 40_000, 4096 + GENERATED).tolist()
QUESTIONS = [
    "Explain how a refrigerator works.",
    "Write a Python function that merges two sorted lists.",
    "Tell a short story about a lighthouse keeper.",
    "What were the main causes of the French Revolution?",
]


class Ours:
    def __init__(self, path: Path, threads: int, capacity: int, sequences: int = 1) -> None:
        import checkpoint
        from llama import Llama

        ad.set_num_threads(threads)
        self.model = Llama(
            checkpoint.load(path, ad.DeviceConfig(device="cpu")), capacity, sequences
        )

    def logits(self, position: int, tokens: list[int]) -> Any:
        self.model.lengths[0] = position
        return self.model.logits(tokens).numpy()


class Theirs:
    def __init__(self, path: Path, threads: int, capacity: int, flash: bool = True) -> None:
        from llama_cpp import Llama

        options = {"n_threads": threads, "n_threads_batch": threads, "flash_attn": flash}
        self.model = Llama(str(path), n_ctx=capacity, verbose=False, **options)

    def logits(self, position: int, tokens: list[int]) -> Any:
        from llama_cpp import llama_get_logits_ith

        self.model.n_tokens = position
        self.model.eval(tokens)
        return np.ctypeslib.as_array(
            llama_get_logits_ith(self.model.ctx, -1), [self.model.n_vocab()]
        )


ENGINES = {
    "anydevice": Ours,
    "llama.cpp": Theirs,
    "llama.cpp, no flash": partial(Theirs, flash=False),
}


def generate(engine: Ours | Theirs, position: int) -> None:
    for at in range(position, position + GENERATED):
        engine.logits(at, [TOKENS[at]]).argmax()


def name_of(kind: str, position: int) -> str:
    work = f"{GENERATED} tokens from position {position}" if position else f"prompt of {PROMPT}"
    return f"{kind}, {work}"


def cases(threads: int, wanted: Callable[[str], object]) -> Iterator[Case]:
    """`wanted(name)` says whether a case will be run, since each takes long to prepare."""
    for kind, positions in {"F16": [0, PROMPT, FAR], "BF16": [0, PROMPT], "Q4_0": [FAR]}.items():
        for position in positions:
            name = name_of(kind, position)
            if not wanted(f"SmolLM2 {name}"):
                continue
            jobs = {}
            for label, make in ENGINES.items():
                engine = make(gguf_files.path_of(kind), threads, max(position, PROMPT) + GENERATED)
                jobs[label] = partial(engine.logits, 0, TOKENS[:PROMPT])
                if position:
                    engine.logits(0, TOKENS[:position])
                    jobs[label] = partial(generate, engine, position)
            yield Case("SmolLM2", name, jobs)


def _log_shares(engine: Ours | Theirs, prompt: list[int], answer: list[int]) -> Any:
    rows = [engine.logits(0, prompt).astype(float)]
    rows += [
        engine.logits(at, [token]).astype(float) for at, token in enumerate(answer, len(prompt))
    ]
    return ad.log_softmax(np.stack(rows)).numpy()


def divergences(threads: int) -> Iterator[tuple[str, str]]:
    """The mean KL divergence from float32, along 128 tokens of each of that model's own answers."""
    from tokenizers import Tokenizer

    words = Tokenizer.from_file(str(gguf_files.original() / "tokenizer.json"))
    exact = Ours(gguf_files.original(), threads, 256)
    texts = []
    for question in QUESTIONS:
        prompt = words.encode(
            f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
        ).ids
        answer = [int(exact.logits(0, prompt).argmax())]
        for at in range(len(prompt), len(prompt) + 126):
            answer.append(int(exact.logits(at, answer[-1:]).argmax()))
        texts.append((prompt, answer))
    truth = np.concatenate([_log_shares(exact, *text) for text in texts])
    for kind in gguf_files.KINDS[:3]:
        means = []
        for make in Ours, Theirs:
            engine = make(gguf_files.path_of(kind), threads, 256)
            found = np.concatenate([_log_shares(engine, *text) for text in texts])
            means.append((np.exp(truth) * (truth - found)).sum(1).mean())
        figure = f"{means[0]:.5f}, which is {means[0] / means[1]:.2f} times llama.cpp's"
        yield f"SmolLM2 {kind}, mean KL divergence from float32", figure


if __name__ == "__main__":
    name, model, kind, threads = sys.argv[1:]
    engine = ENGINES[name](gguf_files.path_of(kind, model), int(threads), 256)
    engine.logits(0, TOKENS[:PROMPT])
    generate(engine, PROMPT)
    print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
