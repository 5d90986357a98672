"""Reads either kind of file into one form, with GGUF's names for the weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anydevice as ad
from settings import Settings, from_config, from_gguf
from table import Table

FLOATS = ("float32", "float16", "bfloat16")


@dataclass
class Checkpoint:
    settings: Settings
    # Has "output.weight" and "token_embd.weight" even where they are one tensor.
    weights: dict[str, Any]
    # Rope has one frequency for each pair of a head's features.
    frequencies: ad.Tensor
    # The GGUF file's metadata, or config.json.
    table: Table
    is_gguf: bool


def folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def load(path: Path, config: ad.DeviceConfig) -> Checkpoint:
    if is_gguf := _is_gguf(path):
        file = ad.load_gguf(path, config)
        table = Table(path.name, file.metadata)
        settings, stored = from_gguf(table), dict(file.tensors)
    else:
        table = Table.read(folder_of(path) / "config.json")
        settings, stored = from_config(table), ad.load_safetensors(path, config)
    factors = stored.pop("rope_freqs.weight", None) if is_gguf else None
    weights = _arrange(stored, settings, is_gguf)
    pairs = settings.head_size // 2
    plain = [settings.rope_base ** (-i / pairs) / settings.rope_scale for i in range(pairs)]
    frequencies = ad.asarray(plain, "float32")
    if factors is not None:
        frequencies /= _checked("rope_freqs.weight", factors, (pairs,)).to("cpu")
    return Checkpoint(settings, weights, frequencies, table, is_gguf)


def _is_gguf(path: Path) -> bool:
    if path.is_dir():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"GGUF" or path.suffix.lower() == ".gguf"


def _modules(settings: Settings, words: int) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Each module's name in GGUF, its name in transformers, and the shape of its weight."""
    width, inner = settings.width, settings.inner_width
    queries, keys = settings.heads * settings.head_size, settings.key_heads * settings.head_size
    yield "token_embd", "model.embed_tokens", (words, width)
    yield "output", "lm_head", (words, width)
    yield "output_norm", "model.norm", (width,)
    for layer in range(settings.layers):
        for ours, theirs, shape in [
            ("attn_norm", "input_layernorm", (width,)),
            ("attn_q", "self_attn.q_proj", (queries, width)),
            ("attn_k", "self_attn.k_proj", (keys, width)),
            ("attn_v", "self_attn.v_proj", (keys, width)),
            ("attn_output", "self_attn.o_proj", (width, queries)),
            ("ffn_norm", "post_attention_layernorm", (width,)),
            ("ffn_gate", "mlp.gate_proj", (inner, width)),
            ("ffn_up", "mlp.up_proj", (inner, width)),
            ("ffn_down", "mlp.down_proj", (width, inner)),
        ]:
            yield f"blk.{layer}.{ours}", f"model.layers.{layer}.{theirs}", shape


def _arrange(stored: dict[str, Any], settings: Settings, is_gguf: bool) -> dict[str, Any]:
    """Renames the tensors, which must be exactly those that the settings call for."""
    embedding, head = "model.embed_tokens.weight", "lm_head.weight"
    if is_gguf:
        embedding, head = "token_embd.weight", "output.weight"
    if settings.tied and embedding in stored:
        stored.setdefault(head, stored[embedding])
    elif settings.tied and head in stored and not is_gguf:
        stored[embedding] = stored[head]
    words = next(iter(stored[embedding].shape), 0) if embedding in stored else 0
    weights = {}
    for ours, theirs, shape in _modules(settings, words):
        name = f"{ours if is_gguf else theirs}.weight"
        if name not in stored:
            hint = ", and tie_word_embeddings is not set" if name == head else ""
            raise ValueError(f"the model has no tensor {name}{hint}")
        weights[f"{ours}.weight"] = _checked(name, stored.pop(name), shape)
    for name in sorted(stored):
        # Old checkpoints keep rope's frequencies, which transformers too computes afresh.
        if not name.endswith("rotary_emb.inv_freq"):
            raise ValueError(f"the model has a tensor {name}, which this example would not use")
    return weights


def _checked(name: str, weight: Any, shape: tuple[int, ...]) -> Any:
    """Checks a tensor's shape and type, and makes a vector float32."""
    if weight.shape != shape:
        found, wanted = list(weight.shape), list(shape)
        raise ValueError(f"the tensor {name} has shape {found}, but the settings give {wanted}")
    if isinstance(weight, ad.QuantizedTensor):
        return weight.dequantize() if len(shape) == 1 else weight
    if weight.dtype not in FLOATS:
        raise ValueError(f"the tensor {name} is {weight.dtype}, which this example does not run")
    return weight.astype("float32") if len(shape) == 1 else weight
