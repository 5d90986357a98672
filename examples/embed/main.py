"""Print a sentence embedding from all-MiniLM-L6-v2 for each sentence, as a line of JSON.

It needs huggingface_hub, and a tokenizers before version 1.
"""

import argparse
import json
import sys
from pathlib import Path

import anydevice as ad
from bert import Bert
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# What the model was trained on.
MOST_TOKENS = 256


def download() -> Path:
    files = [
        hf_hub_download(MODEL, name)
        for name in ("config.json", "tokenizer.json", "model.safetensors")
    ]
    return Path(files[-1])


def run(sentences: list[str], config: Path, model: Path | None) -> None:
    devices = ad.DeviceConfig.from_file(config)
    devices.apply()
    model = model or download()
    bert = Bert(model, devices)
    tokenizer = Tokenizer.from_file(str(model.with_name("tokenizer.json")))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    tokens = tokenizer.encode_batch(sentences)
    ids, mask = (
        ad.asarray([t.ids for t in tokens]),
        ad.asarray([t.attention_mask for t in tokens], "bool"),
    )
    print(f"embedding on {bert.device}", file=sys.stderr)
    for embedding in bert.embed(ids, mask).tolist():
        print(json.dumps(embedding))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--config", type=Path, default=Path(__file__).with_name("devices.toml"))
    parser.add_argument("--model", type=Path, help="weights, beside config.json and tokenizer.json")
    try:
        run(**vars(parser.parse_args()))
    except (ad.Error, OSError) as error:
        sys.exit(f"embed: {error}")
