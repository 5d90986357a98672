"""Stream a language model's answer to a prompt."""

import argparse
import math
import secrets
import sys
from functools import partial
from pathlib import Path

import answers
import anydevice as ad
import checkpoint
import locate
from families import DECODERS
from sampler import Sampler
from text import Text, printable


def checked(text: Text, known: int, turns: list[str]) -> list[int]:
    if max(tokens := text.tokens(turns)) >= known:
        raise ValueError(f"the tokenizer gives token {max(tokens)}, but the model has only {known}")
    return tokens


def run(arguments: argparse.Namespace) -> None:
    config = ad.DeviceConfig(device=arguments.device)
    if arguments.config:
        config = ad.DeviceConfig.from_file(arguments.config)
    config.apply()
    path = locate.model(arguments.model)
    text = Text(checkpoint.describe(path), checkpoint.folder_of(path), arguments.tokenizer)
    model, chooser, stream = checkpoint.load(path, config), text.chooser, text.stream
    embedding, head = model.weights["token_embd.weight"], model.weights["output.weight"]
    tokens_of = partial(checked, text, embedding.shape[0])
    prompts = [tokens_of([prompt]) for prompt in arguments.prompts]
    capacity = arguments.context if arguments.turns else max(map(len, prompts)) + arguments.tokens
    decoder = DECODERS[model.settings.architecture](model, capacity, len(prompts))
    if arguments.temperature:
        decoder.logits_device = head.device
        generator = ad.Generator(arguments.seed, head.device)
        chooser.sampler = Sampler(
            generator, arguments.temperature, arguments.top_k, arguments.top_p
        )
    devices = dict.fromkeys(map(str, [embedding.device, *decoder.devices]))
    print(f"running on {', '.join(devices)}", file=sys.stderr)
    if len(prompts) > 1:
        batch = answers.of_batch(decoder, chooser, prompts, arguments.tokens)
        for number, answer in enumerate(batch, 1):
            print(f"[{number}] ", end="")
            stream(iter(answer))
        return
    conversation, turns = answers.Conversation(decoder, chooser), list(arguments.prompts)
    turns.append(stream(conversation.answer(prompts[0], arguments.tokens)))
    for line in sys.stdin if arguments.turns else []:
        if line := line.strip():
            turns.append(line)
            turns.append(stream(conversation.answer(tokens_of(turns), arguments.tokens)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="+", metavar="prompt", help="several run as one batch")
    parser.add_argument(
        "--model",
        default=locate.DEFAULT,
        help="GGUF, safetensors or a hub name (default: %(default)s)",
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
