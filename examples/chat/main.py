"""Stream a language model's answer to a prompt."""

import argparse
import math
import re
import secrets
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import answers
import anydevice as ad
import checkpoint
import locate
import prompt
from chooser import Chooser
from families import DECODERS
from sampler import Sampler
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def printable(text: str) -> str:
    """A model's text must not be able to command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def stream(tokens: Iterator[int], words: Tokenizer) -> str:
    """Prints an answer as it comes, and gives its text."""
    decoder, text = DecodeStream(skip_special_tokens=True), ""
    try:
        for token in tokens:
            text += (piece := decoder.step(words, token) or "")
            print(printable(piece), end="", flush=True)
    finally:
        print(flush=True)
    return text


def checked(encode: Callable[[list[str]], list[int]], known: int, turns: list[str]) -> list[int]:
    if not (tokens := encode(turns)):
        raise ValueError("the prompt has no tokens")
    if max(tokens) >= known:
        raise ValueError(f"the tokenizer gives token {max(tokens)}, but the model has only {known}")
    return tokens


def run(arguments: argparse.Namespace) -> None:
    config = ad.DeviceConfig(device=arguments.device)
    if arguments.config:
        config = ad.DeviceConfig.from_file(arguments.config)
    config.apply()
    path = locate.model(arguments.model)
    folder = checkpoint.folder_of(path)
    tokenizer = arguments.tokenizer or folder / "tokenizer.json"
    words = prompt.read_tokenizer(tokenizer)
    model = checkpoint.load(path, config)
    if model.is_gguf:
        chooser = Chooser.for_gguf(model.table, words)
        encode = partial(prompt.for_gguf, words=words, metadata=model.table)
    else:
        chooser = Chooser.for_safetensors(model.table, folder)
        encode = partial(prompt.for_safetensors, words=words, folders=[folder, tokenizer.parent])
    tokens_of = partial(checked, encode, model.weights["token_embd.weight"].shape[0])
    prompts = [tokens_of([text]) for text in arguments.prompts]
    capacity = arguments.context if arguments.turns else max(map(len, prompts)) + arguments.tokens
    decoder = DECODERS[model.settings.architecture](model, capacity, len(prompts))
    if arguments.temperature:
        decoder.logits_device = decoder.head.device
        generator = ad.Generator(arguments.seed, decoder.head.device)
        chooser.sampler = Sampler(
            generator, arguments.temperature, arguments.top_k, arguments.top_p
        )
    devices = dict.fromkeys(map(str, [decoder.embedding.device, *decoder.devices]))
    print(f"running on {', '.join(devices)}", file=sys.stderr)
    if len(prompts) > 1:
        batch = answers.of_batch(decoder, chooser, prompts, arguments.tokens)
        for number, answer in enumerate(batch, 1):
            print(f"[{number}] ", end="")
            stream(iter(answer), words)
        return
    conversation, turns = answers.Conversation(decoder, chooser), list(arguments.prompts)
    turns.append(stream(conversation.answer(prompts[0], arguments.tokens), words))
    for line in sys.stdin if arguments.turns else []:
        if line := line.strip():
            turns.append(line)
            turns.append(stream(conversation.answer(tokens_of(turns), arguments.tokens), words))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="+", metavar="prompt", help="several run as one batch")
    parser.add_argument(
        "--model", default=MODEL, help=f"a GGUF file, safetensors or a hub name (default: {MODEL})"
    )
    parser.add_argument("--tokenizer", type=Path, help="default: tokenizer.json beside the model")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--device", default="auto")
    where.add_argument("--config", type=Path, help="a device config, which may split the model")
    parser.add_argument("--tokens", type=int, default=256, help="the most to generate")
    parser.add_argument("--turns", action="store_true", help="answer each line of the input too")
    parser.add_argument("--context", type=int, default=4096, help="the most tokens, with --turns")
    sampling = parser.add_argument_group("sampling")
    sampling.add_argument("--temperature", type=float, default=0, help="0 takes the likeliest")
    sampling.add_argument("--top-k", type=int, default=50)
    sampling.add_argument("--top-p", type=float, default=1)
    sampling.add_argument("--seed", type=int, default=secrets.randbits(64))
    given = parser.parse_intermixed_args()
    if given.tokens < 0:
        parser.error("--tokens must not be negative")
    if given.context < 1 or given.top_k < 1 or not 0 < given.top_p <= 1:
        parser.error("--context, --top-k and --top-p must be positive, and --top-p at most 1")
    if given.temperature != 0 and not 1e-6 <= given.temperature < math.inf:
        parser.error("--temperature must be 0, or a finite number from 0.000001")
    if given.turns and len(given.prompts) > 1:
        parser.error("--turns takes one prompt")
    try:
        run(given)
    except (ad.Error, OSError, ValueError) as error:
        sys.exit(printable(f"chat: {error}"))
