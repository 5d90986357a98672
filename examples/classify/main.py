"""Print the five likeliest ImageNet labels of an image, by ResNet-18.

It needs huggingface_hub and Pillow.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import anydevice as ad
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from resnet import ResNet

MODEL = "timm/resnet18.a1_in1k"
# timm's files have no labels, and this model has the same classes.
LABELS = "microsoft/resnet-50"


def config_of(model: str) -> dict[str, Any]:
    return json.loads(Path(hf_hub_download(model, "config.json")).read_bytes())


def pixels(path: Path, settings: dict[str, Any], device: ad.Device) -> ad.Tensor:
    """The middle of the image, scaled and normalized as timm does it."""
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    side = settings["input_size"][-1]
    shorter = int(side / settings["crop_pct"])
    size = [int(shorter * length / min(image.size)) for length in image.size]
    left, top = (round((length - side) / 2) for length in size)
    image = image.resize(size, Image.Resampling.BICUBIC).crop((left, top, left + side, top + side))
    x = ad.asarray(list(image.tobytes()), "float32", device).reshape(1, side, side, 3) / 255
    mean, deviation = (ad.asarray(settings[key], "float32", device) for key in ("mean", "std"))
    return ((x - mean) / deviation).permute(0, 3, 1, 2)


def run(image: Path, device: str) -> None:
    chosen = ad.select(device).device
    x = pixels(image, config_of(MODEL)["pretrained_cfg"], chosen)
    model = ResNet(ad.load_safetensors(hf_hub_download(MODEL, "model.safetensors"), device=chosen))
    print(f"running on {chosen}", file=sys.stderr)
    shares, classes = ad.top_k(ad.softmax(model.logits(x)[0]), 5)
    labels = config_of(LABELS)["id2label"]
    for share, number in zip(shares.tolist(), classes.tolist(), strict=True):
        print(f"{share:.4f} {labels[str(number)]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("--device", default="auto")
    try:
        run(**vars(parser.parse_args()))
    except (ad.Error, OSError, Image.DecompressionBombError) as error:
        sys.exit(f"classify: {error}")
