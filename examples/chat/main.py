"""Stream a language model's answer to a prompt, taking the likeliest token each time."""

import argparse
import re
import sys
from pathlib import Path

import anydevice as ad
import checkpoint
from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from llama import Llama
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def download() -> Path:
    from huggingface_hub import hf_hub_download

    return [Path(hf_hub_download(MODEL, name)) for name in FILES][-1]


def encode(prompt: str, model: checkpoint.Checkpoint, tokenizer: Tokenizer) -> list[int]:
    if model.chat_template is None:
        return tokenizer.encode(prompt).ids
    start, end = (
        "" if token is None else tokenizer.id_to_token(token)
        for token in (model.start_token, next(iter(model.end_tokens), None))
    )
    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    text = jinja.from_string(model.chat_template).render(
        messages=[{"role": "user", "content": prompt}],
        add_generation_prompt=True,
        bos_token=start,
        eos_token=end,
    )
    return tokenizer.encode(text, add_special_tokens=False).ids


def run(
    prompt: str, model: Path | None, tokenizer: Path | None, config: ad.DeviceConfig, tokens: int
) -> None:
    config.apply()
    model = model or download()
    tokenizer = tokenizer or checkpoint.folder_of(model) / "tokenizer.json"
    words = Tokenizer.from_str(tokenizer.read_text("utf-8-sig"))
    loaded = checkpoint.load(model, config)
    given = encode(prompt, loaded, words)
    if not given:
        raise ValueError("the prompt has no tokens")
    llama = Llama(loaded, len(given) + tokens)
    devices = dict.fromkeys(map(str, [llama.embedding.device, *llama.devices]))
    print(f"running on {', '.join(devices)}", file=sys.stderr)
    stream = DecodeStream(skip_special_tokens=True)
    for _ in range(tokens):
        token = ad.argmax(llama.logits(given)).item()
        if token in loaded.end_tokens:
            break
        # A model's text must not be able to command the terminal.
        text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", stream.step(words, token) or "")
        print(text, end="", flush=True)
        given = [token]
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument(
        "--model", type=Path, help=f"a .gguf file, or safetensors (default: {MODEL})"
    )
    parser.add_argument("--tokenizer", type=Path, help="default: tokenizer.json beside the model")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--device", default="auto")
    where.add_argument("--config", type=Path, help="a device config, which may split the model")
    parser.add_argument("--tokens", type=int, default=256, help="the most to generate")
    given = parser.parse_args()
    try:
        config = ad.DeviceConfig(device=given.device, backends="builtin")
        if given.config:
            config = ad.DeviceConfig.from_file(given.config)
        run(given.prompt, given.model, given.tokenizer, config, given.tokens)
    except KeyError as error:
        sys.exit(f"chat: the model has no {error}")
    except (ad.Error, OSError, TemplateError, ValueError) as error:
        sys.exit(f"chat: {error}")
