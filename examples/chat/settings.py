"""The model's sizes and constants. A setting that llama.py would not honour is refused."""

import sys
from dataclasses import dataclass

from table import Table

ACTIVATIONS = {"silu": "silu", "swish": "silu", "relu": "relu", "gelu": "gelu"}
ONLY_LLAMA = "this example runs only Llama models"

# The other keys of config.json that change transformers' result, each with the value that does not.
CONFIG_NEUTRAL = {
    "attention_bias": False,
    "attention_chunk_size": None,
    "auto_map": None,
    "is_causal": True,
    "layer_types": None,
    "mlp_bias": False,
    "num_local_experts": 0,
    "partial_rotary_factor": 1,
    "per_layer_config": None,
    "quantization_config": None,
    "sliding_window": None,
}
# A GGUF key under "llama." is refused unless one of these two has it.
GGUF_NEUTRAL = {
    "llama.attention.causal": True,
    "llama.attention.sliding_window": 0,
    "llama.expert_count": 0,
    "llama.expert_used_count": 0,
    "llama.rope.scaling.attn_factor": 1,
}
GGUF_KNOWN = {
    "llama.attention.head_count",
    "llama.attention.head_count_kv",
    "llama.attention.key_length",
    "llama.attention.layer_norm_rms_epsilon",
    "llama.attention.value_length",
    "llama.block_count",
    "llama.context_length",
    "llama.embedding_length",
    "llama.feed_forward_length",
    "llama.rope.dimension_count",
    "llama.rope.freq_base",
    "llama.rope.scale_linear",
    "llama.rope.scaling.factor",
    "llama.rope.scaling.type",
    # The rest change nothing in a model that is not refused for another key.
    "llama.rope.scaling.finetuned",
    "llama.rope.scaling.original_context_length",
    "llama.tensor_data_layout",
    "llama.vocab_size",
}


@dataclass
class Settings:
    layers: int
    width: int
    inner_width: int
    heads: int
    key_heads: int
    head_size: int
    eps: float
    activation: str
    rope_base: float
    # Linear rope scaling divides each position by this.
    rope_scale: float
    interleaved: bool
    # The most tokens in a text.
    context: int
    # Whether the embedding and the head may stand in for each other.
    tied: bool
    cache_dtype: str

    def __post_init__(self) -> None:
        if self.heads % self.key_heads:
            raise ValueError(f"{self.heads} heads cannot share {self.key_heads} key heads evenly")
        if self.head_size % 2 or not self.head_size:
            raise ValueError(f"rope cannot pair the {self.head_size} features of a head")


def from_config(config: Table) -> Settings:
    """Reads transformers' config.json."""
    if config.get("model_type", str) != "llama":
        raise config.refusal("model_type", ONLY_LLAMA)
    if any(str(n).lower() != "llamaforcausallm" for n in config.get("architectures", list, [])):
        raise config.refusal("architectures", "this example runs only LlamaForCausalLM")
    config.require(CONFIG_NEUTRAL)
    activation = ACTIVATIONS.get(config.get("hidden_act", str, "silu"))
    if activation is None:
        raise config.refusal("hidden_act", "this example runs only silu, relu and gelu")
    rope_base, rope_scale = _rope_of_config(config)
    width, heads = config.count("hidden_size"), config.count("num_attention_heads")
    return Settings(
        layers=config.count("num_hidden_layers"),
        width=width,
        inner_width=config.count("intermediate_size"),
        heads=heads,
        key_heads=config.count("num_key_value_heads", heads),
        head_size=config.count("head_dim", width // heads),
        eps=config.real("rms_norm_eps", 1e-6),
        activation=activation,
        rope_base=rope_base,
        rope_scale=rope_scale,
        interleaved=False,
        context=_context(config, "max_position_embeddings", rope_scale),
        tied=config.get("tie_word_embeddings", bool, False),
        cache_dtype="float32",
    )


def _context(table: Table, key: str, rope_scale: float) -> int:
    """Linear scaling stretches the stated context length. A model that states none has no limit."""
    return int(min(table.count(key, sys.maxsize) * max(rope_scale, 1), sys.maxsize))


def _rope_of_config(config: Table) -> tuple[float, float]:
    """Gives rope's base and its linear scale."""
    name = "rope_scaling" if config.get("rope_scaling", dict) else "rope_parameters"
    rope = Table(f"{name} in {config.origin}", config.get(name, dict, {}))
    kind_key = "rope_type" if "rope_type" in rope.values else "type"
    kind = rope.get(kind_key, str, "default")
    if kind not in ("default", "linear"):
        raise rope.refusal(kind_key, "this example runs only default and linear rope")
    known = {"rope_type", "type", "rope_theta", "factor", "partial_rotary_factor"}
    rope.require(dict.fromkeys(sorted(rope.values.keys() - known)) | {"partial_rotary_factor": 1})
    if kind == "default":
        rope.require({"factor": 1})
    base = rope.real("rope_theta", config.real("rope_theta", 10_000))
    return base, rope.real("factor") if kind == "linear" else 1


def from_gguf(metadata: Table) -> Settings:
    if metadata.get("general.architecture", str) != "llama":
        raise metadata.refusal("general.architecture", ONLY_LLAMA)
    rope_scale = _rope_scale_of_gguf(metadata)
    others = [key for key in metadata.values if key.startswith("llama.") and key not in GGUF_KNOWN]
    metadata.require(dict.fromkeys(others) | GGUF_NEUTRAL)
    width = metadata.count("llama.embedding_length")
    heads = metadata.count("llama.attention.head_count")
    head_size = metadata.count("llama.attention.key_length", width // heads)
    metadata.require(
        {"llama.attention.value_length": head_size, "llama.rope.dimension_count": head_size}
    )
    return Settings(
        layers=metadata.count("llama.block_count"),
        width=width,
        inner_width=metadata.count("llama.feed_forward_length"),
        heads=heads,
        key_heads=metadata.count("llama.attention.head_count_kv", heads),
        head_size=head_size,
        eps=metadata.real("llama.attention.layer_norm_rms_epsilon"),
        activation="silu",
        rope_base=metadata.real("llama.rope.freq_base", 10_000),
        rope_scale=rope_scale,
        interleaved=True,
        context=_context(metadata, "llama.context_length", rope_scale),
        tied=True,
        cache_dtype="float16",
    )


def _rope_scale_of_gguf(metadata: Table) -> float:
    """As in llama.cpp, a factor without a type is linear, and a factor of 0 means none."""
    kind = metadata.get("llama.rope.scaling.type", str, "linear")
    if kind not in ("none", "linear"):
        raise metadata.refusal("llama.rope.scaling.type", "this example runs only none and linear")
    key = "llama.rope.scaling.factor"
    if key not in metadata.values:
        key = "llama.rope.scale_linear"
    return 1 if kind == "none" or metadata.values.get(key) == 0 else metadata.real(key, 1)
