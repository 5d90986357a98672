"""Reads either kind of file into one form, with GGUF's names for the weights."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anydevice as ad
import config_json
import gguf_keys
import tensor_names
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
    # The modules of the language model, if the file has others too.
    modules: list[str] | None = None


def folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def describe(path: Path) -> Checkpoint:
    """A checkpoint without its weights."""
    if _is_gguf(path):
        table = Table(path.name, ad.load_gguf(path, only=[]).metadata)
        return Checkpoint(gguf_keys.read(table), {}, table, is_gguf=True)
    table = Table.read(folder_of(path) / "config.json")
    if text := config_json.text_model(table):
        settings = config_json.read(text)
        modules = ["model.language_model"] + ["lm_head"] * (not settings.tied)
        return Checkpoint(settings, {}, text, is_gguf=False, modules=modules)
    return Checkpoint(config_json.read(table), {}, table, is_gguf=False)


def load(path: Path, config: ad.DeviceConfig, share: list[str] | None = None) -> Checkpoint:
    """Loads the whole model, or only the modules of `share`."""
    model = describe(path)
    settings, only = model.settings, model.modules if share is None else share
    if model.is_gguf:
        stored = dict(ad.load_gguf(path, config, only=only).tensors)
        blocks = range(settings.layers, model.table.count(f"{settings.architecture}.block_count"))
        spare = tuple(f"blk.{number}." for number in blocks[: len(stored)])
        stored = {name: weight for name, weight in stored.items() if not name.startswith(spare)}
    else:
        stored = ad.load_safetensors(path, config, only=only)
        if model.modules:
            stored = {name.replace("language_model.", ""): own for name, own in stored.items()}
    factors = stored.pop("rope_freqs.weight", None) if model.is_gguf else None
    model.weights = weights = _arrange(stored, settings, model.is_gguf, share is None)
    pairs = (settings.turned or settings.head_size) // 2
    factors = 1 if factors is None else _checked("rope_freqs.weight", factors, (pairs,)).to("cpu")
    for layer in range(settings.layers):
        if (norm := weights.get(f"blk.{layer}.attn_norm.weight")) is not None:
            rope = settings.sliding_rope if settings.is_sliding(layer) else settings.rope
            frequencies = ad.asarray(rope.frequencies(pairs), "float32") / factors
            weights[f"blk.{layer}.rope_frequencies"] = frequencies.to(norm.device)
    return model


def _is_gguf(path: Path) -> bool:
    if path.is_dir():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"GGUF" or path.suffix.lower() == ".gguf"


def _module_of(name: str) -> str:
    """A tensor's block, or else its whole name."""
    return block[0] if (block := re.match(r".*?\.\d+\.", name)) else name


def _arrange(
    stored: dict[str, Any], settings: Settings, is_gguf: bool, is_whole: bool
) -> dict[str, Any]:
    """Renames the tensors, which in each module must be exactly those that the settings name."""
    embedding, head = "model.embed_tokens.weight", "lm_head.weight"
    if is_gguf:
        embedding, head = "token_embd.weight", "output.weight"
    if settings.tied and embedding in stored:
        stored.setdefault(head, stored[embedding])
    elif settings.tied and head in stored and not is_gguf:
        stored[embedding] = stored[head]
    words = next((size for n in (embedding, head) if n in stored for size in stored[n].shape), 0)
    weights, modules = {}, set(map(_module_of, stored))
    for ours, theirs, shape in tensor_names.of_model(settings, words, set(stored)):
        name = ours if is_gguf else theirs
        if not is_whole and _module_of(name) not in modules:
            continue
        if "*" in name:
            stored[name] = _stacked(stored, name, shape)
        if name not in stored:
            hint = ", and tie_word_embeddings is not set" if name == head else ""
            raise ValueError(f"the model has no tensor {name}{hint}")
        weight = _checked(name, stored.pop(name), shape)
        weights[ours] = weight if is_gguf else _as_in_gguf(ours, weight, settings)
    for name in sorted(stored):
        # Old checkpoints keep rope's frequencies, which transformers too computes afresh.
        if not name.endswith("rotary_emb.inv_freq"):
            raise ValueError(f"the model has a tensor {name}, which this example would not use")
    return weights


def _as_in_gguf(name: str, weight: ad.Tensor, settings: Settings) -> ad.Tensor:
    if name.endswith("ssm_a"):
        return -ad.exp(weight)
    # transformers stores the weights of these models' norms less one.
    is_centred = (settings.is_gemma or settings.recurrence) and "ssm_" not in name
    return weight + 1 if is_centred and name.endswith("norm.weight") else weight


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
