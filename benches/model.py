"""all-MiniLM-L6-v2 in anydevice, ONNX Runtime and PyTorch.

As a script it runs the large batch in one of them, and prints the process's peak memory.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

Encoder = Callable[[Any, Any], Any]
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SHAPES = [(32, 128), (1, 16)]


def _pool(hidden: Any, mask: Any) -> Any:
    total = (mask[:, None].astype(np.float32) @ hidden)[:, 0]
    return total / np.linalg.norm(total, axis=-1, keepdims=True)


def _anydevice(threads: int) -> Encoder:
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples/embed"))
    import anydevice as ad
    from bert import Bert

    ad.set_num_threads(threads)
    hf_hub_download(MODEL, "config.json")
    bert = Bert(Path(hf_hub_download(MODEL, "model.safetensors")), ad.DeviceConfig(device="cpu"))
    embed = ad.record(bert.embed)
    return lambda ids, mask: embed(ad.asarray(ids), ad.asarray(mask, "bool")).numpy()


def _onnxruntime(threads: int) -> Encoder:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def encode(ids: Any, mask: Any) -> Any:
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        return _pool(session.run(None, feed)[0], mask)

    return encode


def _torch(threads: int) -> Encoder:
    import torch
    from transformers import AutoModel, logging

    torch.set_num_threads(threads)
    logging.disable_progress_bar()
    model = AutoModel.from_pretrained(MODEL).eval()

    def encode(ids: Any, mask: Any) -> Any:
        with torch.inference_mode():
            return _pool(model(torch.from_numpy(ids), torch.from_numpy(mask))[0].numpy(), mask)

    return encode


ENCODERS = {"anydevice": _anydevice, "onnxruntime": _onnxruntime, "torch": _torch}


def tokens(batch: int, length: int) -> tuple[Any, Any]:
    """Random ids and their mask. Every second sentence ends with padding."""
    mask = np.ones((batch, length), np.int64)
    mask[1::2, -length // 4 :] = 0
    return np.random.default_rng(0).integers(1000, 30000, (batch, length)), mask


if __name__ == "__main__":
    encoder = ENCODERS[sys.argv[1]](int(sys.argv[2]))
    for _ in range(3):
        encoder(*tokens(*SHAPES[0]))
    # getrusage would include the peak of the parent that this was forked from.
    print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
