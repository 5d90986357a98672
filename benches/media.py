"""The recorded models of examples/classify and examples/transcribe, against ONNX Runtime."""

import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import anydevice as ad
import numpy as np
from huggingface_hub import hf_hub_download
from timing import Case

FOLDER = Path(sys.prefix) / "onnx"
WHISPER = "openai/whisper-tiny"

sys.path += [
    str(Path(__file__).parents[1] / "examples" / name) for name in ("classify", "transcribe")
]


def _weights(model: str) -> dict[str, ad.Tensor]:
    return ad.load_safetensors(hf_hub_download(model, "model.safetensors"))


def _resnet() -> Callable[[ad.Tensor], ad.Tensor]:
    from resnet import ResNet

    return ResNet(_weights("timm/resnet18.a1_in1k")).logits


def _whisper() -> Callable[[ad.Tensor], ad.Tensor]:
    from whisper import Whisper

    config = json.loads(Path(hf_hub_download(WHISPER, "config.json")).read_bytes())
    return Whisper(_weights(WHISPER), config).encode


def _torch_resnet() -> Any:
    """The same layers, with random weights."""
    from transformers import ResNetConfig, ResNetForImageClassification

    sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    return ResNetForImageClassification(ResNetConfig(layer_type="basic", **sizes))


def _torch_whisper() -> Any:
    from transformers import WhisperModel

    return WhisperModel.from_pretrained(WHISPER).encoder


# Each model's input, ours, and the module that is exported once for ONNX Runtime.
MODELS = {
    "ResNet-18": ((1, 3, 224, 224), _resnet, _torch_resnet),
    "Whisper's encoder": ((1, 80, 3000), _whisper, _torch_whisper),
}


def cases(threads: int) -> Iterator[Case]:
    import onnxruntime
    import torch

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    for name, (shape, ours, theirs) in MODELS.items():
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        if not (path := FOLDER / f"{name}.onnx").exists():
            FOLDER.mkdir(exist_ok=True)
            given = (torch.from_numpy(x),)
            torch.onnx.export(theirs().eval(), given, path, input_names=["x"], verbose=False)
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        jobs = {
            "anydevice": partial(ad.record(ours()), ad.asarray(x)),
            "onnxruntime": partial(session.run, None, {"x": x}),
        }
        yield Case("models", name, dict(jobs))
