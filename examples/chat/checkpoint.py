"""Reads either kind of file into one form, with GGUF's names for the weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anydevice as ad
import config_json
import gguf_keys
from settings import Settings
from table import Table

FLOATS = ("float32", "float16", "bfloat16")


@dataclass
class Checkpoint:
    settings: Settings
    # Has "output.weight" and "token_embd.weight" even where they are one tensor, and for each
    # layer "blk.N.rope_frequencies", with a frequency for each pair of a head's features.
    weights: dict[str, Any]
    # The GGUF file's metadata, or config.json.
    table: Table
    is_gguf: bool


def folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def load(path: Path, config: ad.DeviceConfig) -> Checkpoint:
    if is_gguf := _is_gguf(path):
        file = ad.load_gguf(path, config)
        table = Table(path.name, file.metadata)
        settings, stored = gguf_keys.read(table), dict(file.tensors)
    else:
        table = Table.read(folder_of(path) / "config.json")
        settings, stored = config_json.read(table), ad.load_safetensors(path, config)
    factors = stored.pop("rope_freqs.weight", None) if is_gguf else None
    weights = _arrange(stored, settings, is_gguf)
    pairs = settings.head_size // 2
    factors = 1 if factors is None else _checked("rope_freqs.weight", factors, (pairs,)).to("cpu")
    for layer in range(settings.layers):
        rope = settings.sliding_rope if settings.is_sliding(layer) else settings.rope
        frequencies = ad.asarray(rope.frequencies(pairs), "float32") / factors
        device = weights[f"blk.{layer}.attn_norm.weight"].device
        weights[f"blk.{layer}.rope_frequencies"] = frequencies.to(device)
    return Checkpoint(settings, weights, table, is_gguf)


def _is_gguf(path: Path) -> bool:
    if path.is_dir():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"GGUF" or path.suffix.lower() == ".gguf"


Names = tuple[str, str, tuple[int, ...]]


def _layer_weights(settings: Settings) -> Iterator[Names]:
    width, inner, head = settings.width, settings.inner_width, settings.head_size
    queries, keys = settings.heads * head, settings.key_heads * head
    yield "attn_norm.weight", "input_layernorm.weight", (width,)
    for part, rows in ("q", queries), ("k", keys), ("v", keys):
        yield f"attn_{part}.weight", f"self_attn.{part}_proj.weight", (rows, width)
        if settings.architecture == "qwen2":
            yield f"attn_{part}.bias", f"self_attn.{part}_proj.bias", (rows,)
        if settings.architecture in ("qwen3", "qwen3moe", "gemma3") and part != "v":
            yield f"attn_{part}_norm.weight", f"self_attn.{part}_norm.weight", (head,)
    yield "attn_output.weight", "self_attn.o_proj.weight", (width, queries)
    if settings.is_gemma:
        yield "post_attention_norm.weight", "post_attention_layernorm.weight", (width,)
        yield "ffn_norm.weight", "pre_feedforward_layernorm.weight", (width,)
        yield "post_ffw_norm.weight", "post_feedforward_layernorm.weight", (width,)
    else:
        yield "ffn_norm.weight", "post_attention_layernorm.weight", (width,)
    if experts := settings.experts:
        yield "ffn_gate_inp.weight", "mlp.gate.weight", (experts, width)
    for part, shape in ("gate", (inner, width)), ("up", (inner, width)), ("down", (width, inner)):
        if experts:
            yield f"ffn_{part}_exps.weight", f"mlp.experts.*.{part}_proj.weight", (experts, *shape)
        else:
            yield f"ffn_{part}.weight", f"mlp.{part}_proj.weight", shape


def _weights(settings: Settings, words: int) -> Iterator[Names]:
    """Each weight's name in GGUF, its name in transformers, and its shape."""
    yield "token_embd.weight", "model.embed_tokens.weight", (words, settings.width)
    yield "output.weight", "lm_head.weight", (words, settings.width)
    yield "output_norm.weight", "model.norm.weight", (settings.width,)
    for layer in range(settings.layers):
        for ours, theirs, shape in _layer_weights(settings):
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
    for ours, theirs, shape in _weights(settings, words):
        name = ours if is_gguf else theirs
        if "*" in name:
            stored[name] = _stacked(stored, name, shape)
        if name not in stored:
            hint = ", and tie_word_embeddings is not set" if name == head else ""
            raise ValueError(f"the model has no tensor {name}{hint}")
        weights[ours] = _checked(name, stored.pop(name), shape)
        # transformers stores the weight of each of Gemma's norms less one.
        if settings.is_gemma and not is_gguf and ours.endswith("norm.weight"):
            weights[ours] = weights[ours] + 1
    for name in sorted(stored):
        # Old checkpoints keep rope's frequencies, which transformers too computes afresh.
        if not name.endswith("rotary_emb.inv_freq"):
            raise ValueError(f"the model has a tensor {name}, which this example would not use")
    return weights


def _stacked(stored: dict[str, Any], pattern: str, shape: tuple[int, ...]) -> ad.Tensor:
    """transformers stores each expert by itself. This takes them out of `stored`."""
    experts = []
    for name in (pattern.replace("*", str(number)) for number in range(shape[0])):
        if name not in stored:
            raise ValueError(f"the model has no tensor {name}")
        experts.append(_checked(name, stored.pop(name), shape[1:]))
    return ad.stack(experts)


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
