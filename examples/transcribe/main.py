"""Print the speech of a WAV file as text, by Whisper: one line for each 30 seconds.

It needs huggingface_hub, soundfile, soxr, and a tokenizers before version 1.
"""

import argparse
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import anydevice as ad
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from spectrogram import Spectrogram
from tokenizers import Tokenizer
from whisper import Whisper

MODEL = "openai/whisper-tiny"


def settings(name: str) -> dict[str, Any]:
    return json.loads(Path(hf_hub_download(MODEL, f"{name}.json")).read_bytes())


def without(logits: ad.Tensor, tokens: Iterable[int]) -> ad.Tensor:
    logits[list(tokens)] = -math.inf
    return logits


def transcript(model: Whisper, rules: dict[str, Any]) -> Iterator[int]:
    """The likeliest language's likeliest tokens, under the rules of generation_config.json."""
    languages = list(rules["lang_to_id"].values())
    logits = model.logits(rules["decoder_start_token_id"], 0)
    language = languages[ad.argmax(logits[languages]).item()]
    start = [language, rules["task_to_id"]["transcribe"], rules["no_timestamps_token_id"]]
    for position, token in enumerate(start, 1):
        logits = model.logits(token, position)
    logits = without(logits, rules["begin_suppress_tokens"])
    for position in range(len(start) + 1, rules["max_length"]):
        token = ad.argmax(without(logits, rules["suppress_tokens"])).item()
        if token == rules["eos_token_id"]:
            return
        yield token
        logits = model.logits(token, position)


def run(sound: Path, device: str) -> None:
    with sound.open("rb") as file:
        channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
    chosen, preprocessor = ad.select(device).device, settings("preprocessor_config")
    samples = soxr.resample(channels.mean(axis=1), rate, preprocessor["sampling_rate"])
    weights = ad.load_safetensors(hf_hub_download(MODEL, "model.safetensors"), device=chosen)
    model, spectrogram = Whisper(weights, settings("config")), Spectrogram(preprocessor, chosen)
    words = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    rules = settings("generation_config")
    print(f"running on {chosen}", file=sys.stderr)
    for start in range(0, len(samples), spectrogram.samples):
        part = ad.from_dlpack(samples[start : start + spectrogram.samples]).to(chosen)
        model.listen(spectrogram.of(part))
        text = words.decode(list(transcript(model, rules)))
        # A model's text must not be able to command the terminal.
        print(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).strip(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sound", type=Path)
    parser.add_argument("--device", default="auto")
    try:
        run(**vars(parser.parse_args()))
    except (ad.Error, OSError, soundfile.SoundFileError) as error:
        sys.exit(f"transcribe: {error}")
