"""Sample one token for each random number, with top-k, top-p and a repetition penalty."""

import argparse
import sys
from pathlib import Path
from typing import Any

import anydevice as ad
from sampler import Sampler


def run(chances: list[float], file: Path | None, device: str | None, **settings: Any) -> None:
    sampler = Sampler(**settings)
    if not all(0 <= chance <= 1 for chance in chances):
        raise ValueError("each random number must be from 0 to 1")
    device = device or str(ad.select("auto").device)
    if file is None:
        logits = ad.sin(ad.arange(1000.0, device=device)) * 4
    elif "logits" in (tensors := ad.load_safetensors(file)):
        logits = tensors["logits"].reshape(-1).to(device)
    else:
        raise ValueError(f"{file} has no tensor named logits")
    history: list[int] = []
    for chance in chances:
        history.append(sampler.sample(logits, history, chance).item())
    print(*history)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chances", type=float, nargs="+", help="random numbers from 0 to 1")
    parser.add_argument("--file", type=Path, help="a safetensors file with logits [made-up ones]")
    parser.add_argument("--device", help="where to run [the best device]")
    for name, default in vars(Sampler()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    try:
        run(**vars(parser.parse_args()))
    except (ad.Error, OSError, ValueError) as error:
        sys.exit(f"sample: {error}")
