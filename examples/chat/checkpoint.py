"""Reads either kind of file into one form, with GGUF's names for the weights."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anydevice as ad

NAMES = {
    "model.embed_tokens": "token_embd",
    "model.layers": "blk",
    "model.norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}
UNSUPPORTED = "this example runs only Llama models without biases, experts or scaled rope"


@dataclass
class Checkpoint:
    weights: dict[str, Any]
    layers: int
    heads: int
    key_heads: int
    eps: float
    rope_base: float
    interleaved: bool
    cache_dtype: str
    # The token that starts a text, if there is one, and those that end an answer.
    start_token: int | None
    end_tokens: list[int]
    chat_template: str | None

    def __post_init__(self) -> None:
        if any(name.endswith(".bias") or "_exps" in name for name in self.weights):
            raise ValueError(UNSUPPORTED)
        for name, weight in self.weights.items():
            if name.endswith("norm.weight"):
                self.weights[name] = weight.astype("float32")
        self.head_size = self.weights["blk.0.attn_q.weight"].shape[0] // self.heads
        pairs = self.head_size // 2
        self.frequencies = ad.asarray(
            [self.rope_base ** (-i / pairs) for i in range(pairs)], "float32"
        )
        if "rope_freqs.weight" in self.weights:
            self.frequencies /= self.weights["rope_freqs.weight"].to("cpu")


def load(path: Path, config: ad.DeviceConfig) -> Checkpoint:
    if path.suffix.lower() == ".gguf":
        return _from_gguf(ad.load_gguf(path, config))
    return _from_safetensors(ad.load_safetensors(path, config), folder_of(path))


def folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _from_gguf(file: ad.Gguf) -> Checkpoint:
    settings = file.metadata
    if (
        settings["general.architecture"] != "llama"
        or settings.get("llama.rope.scaling.type", "none") != "none"
    ):
        raise ValueError(UNSUPPORTED)
    heads = settings["llama.attention.head_count"]
    ends = [settings.get(f"tokenizer.ggml.{name}_token_id") for name in ("eos", "eot")]
    return Checkpoint(
        file.tensors,
        layers=settings["llama.block_count"],
        heads=heads,
        key_heads=settings.get("llama.attention.head_count_kv", heads),
        eps=settings["llama.attention.layer_norm_rms_epsilon"],
        rope_base=settings.get("llama.rope.freq_base", 10_000),
        interleaved=True,
        cache_dtype="float16",
        start_token=settings.get("tokenizer.ggml.bos_token_id"),
        end_tokens=[token for token in ends if token is not None],
        chat_template=settings.get("tokenizer.chat_template"),
    )


def _renamed(name: str) -> str:
    for theirs, ours in NAMES.items():
        name = name.replace(theirs, ours)
    return name


def _from_safetensors(weights: dict[str, ad.Tensor], folder: Path) -> Checkpoint:
    settings = json.loads((folder / "config.json").read_bytes())
    rope = settings.get("rope_parameters") or settings
    if (
        settings["model_type"] != "llama"
        or settings.get("rope_scaling")
        or rope.get("rope_type", "default") != "default"
    ):
        raise ValueError(UNSUPPORTED)
    template = None
    if (folder / "chat_template.jinja").exists():
        template = (folder / "chat_template.jinja").read_text("utf-8")
    elif (folder / "tokenizer_config.json").exists():
        template = json.loads((folder / "tokenizer_config.json").read_bytes()).get("chat_template")
    heads, ends = settings["num_attention_heads"], settings["eos_token_id"]
    return Checkpoint(
        {_renamed(name): weight for name, weight in weights.items()},
        layers=settings["num_hidden_layers"],
        heads=heads,
        key_heads=settings.get("num_key_value_heads", heads),
        eps=settings["rms_norm_eps"],
        rope_base=rope.get("rope_theta", 10_000),
        interleaved=False,
        cache_dtype="float32",
        start_token=settings.get("bos_token_id"),
        end_tokens=ends if isinstance(ends, list) else [ends],
        chat_template=template,
    )
