"""Stream a language model's answer to a prompt, taking the likeliest token each time."""

import argparse
import re
import sys
from pathlib import Path

import anydevice as ad
import checkpoint
import locate
import prompt
from greedy import Greedy
from llama import Llama
from tokenizers.decoders import DecodeStream

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def printable(text: str) -> str:
    """A model's text must not be able to command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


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
        greedy = Greedy.for_gguf(model.table, words)
        tokens = prompt.for_gguf(arguments.prompt, words, model.table)
    else:
        greedy = Greedy.for_safetensors(model.table, folder)
        tokens = prompt.for_safetensors(arguments.prompt, words, [folder, tokenizer.parent])
    if not tokens:
        raise ValueError("the prompt has no tokens")
    llama = Llama(model, len(tokens) + arguments.tokens)
    if max(tokens) >= (known := llama.embedding.shape[0]):
        raise ValueError(f"the tokenizer gives token {max(tokens)}, but the model has only {known}")
    devices = dict.fromkeys(map(str, [llama.embedding.device, *llama.devices]))
    print(f"running on {', '.join(devices)}", file=sys.stderr)
    stream = DecodeStream(skip_special_tokens=True)
    try:
        for _ in range(arguments.tokens):
            token = greedy.choose(llama.logits(tokens[llama.length :]), tokens)
            if token in greedy.end_tokens:
                break
            print(printable(stream.step(words, token) or ""), end="", flush=True)
            tokens.append(token)
    finally:
        print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument(
        "--model", default=MODEL, help=f"a GGUF file, safetensors or a hub name (default: {MODEL})"
    )
    parser.add_argument("--tokenizer", type=Path, help="default: tokenizer.json beside the model")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--device", default="auto")
    where.add_argument("--config", type=Path, help="a device config, which may split the model")
    parser.add_argument("--tokens", type=int, default=256, help="the most to generate")
    given = parser.parse_args()
    if given.tokens < 0:
        parser.error("--tokens must not be negative")
    try:
        run(given)
    except (ad.Error, OSError, ValueError) as error:
        sys.exit(printable(f"chat: {error}"))
