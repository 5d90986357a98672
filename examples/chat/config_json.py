"""Reads transformers' config.json. A setting that the model's code would not honour is refused."""

from typing import Any

from rope import Rope
from settings import ONLY_THESE, Recurrence, Settings, all_but_last, context_length
from table import Table

GEMMA = {
    "head_dim": 256,
    "num_key_value_heads": 4,
    "query_pre_attn_scalar": 256,
    "sliding_window": 4096,
    "tie_word_embeddings": True,
}
# Each model_type with GGUF's name for it, and transformers' values for keys that are absent.
ARCHITECTURES: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("llama", {}),
    "qwen2": ("qwen2", {"num_key_value_heads": 32}),
    "qwen3": ("qwen3", {"num_key_value_heads": 32, "head_dim": 128}),
    "qwen3_moe": ("qwen3moe", {"num_key_value_heads": 4}),
    "qwen3_5_text": ("qwen35", {"num_key_value_heads": 4, "head_dim": 256}),
    "gemma2": ("gemma2", GEMMA | {"attn_logit_softcapping": 50, "final_logit_softcapping": 30}),
    "gemma3_text": ("gemma3", GEMMA | {"rope_theta": 1_000_000}),
}
ACTIVATIONS = {"silu": "silu", "swish": "silu", "relu": "relu", "gelu": "gelu"}
# The other keys that change transformers' result, each with the value that does not.
NEUTRAL = {
    "attention_bias": False,
    "attention_chunk_size": None,
    "auto_map": None,
    "is_causal": True,
    "mlp_bias": False,
    "per_layer_config": None,
    "quantization_config": None,
    "use_bidirectional_attention": False,
    "use_sliding_window": False,
}
FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"


def text_model(config: Table) -> Table | None:
    """Qwen3.5 comes with a model of images, and has its text model's settings one level down."""
    if config.get("model_type", str) != "qwen3_5":
        return None
    config.require(NEUTRAL)
    inner = config.inner("text_config")
    tied = config.get("tie_word_embeddings", bool, False)
    return Table(inner.origin, inner.values | {"tie_word_embeddings": tied}).with_defaults(
        {"model_type": "qwen3_5_text", "eos_token_id": config.values.get("eos_token_id")}
    )


def read(config: Table) -> Settings:
    if (kind := config.get("model_type", str)) not in ARCHITECTURES:
        raise config.refusal("model_type", ONLY_THESE)
    architecture, defaults = ARCHITECTURES[kind]
    classes = config.get("architectures", list, [])
    if any(str(name).lower().replace("_", "") != f"{architecture}forcausallm" for name in classes):
        raise config.refusal("architectures", "this example runs only causal language models")
    config = config.with_defaults(defaults)
    config.require(NEUTRAL)
    width, heads = config.count("hidden_size"), config.count("num_attention_heads")
    head_size = config.count("head_dim", width // heads)
    rope, sliding_rope = _ropes(config, architecture)
    settings = Settings(
        architecture=architecture,
        layers=config.count("num_hidden_layers"),
        width=width,
        heads=heads,
        key_heads=config.count("num_key_value_heads", heads),
        head_size=head_size,
        turned=int(head_size * _turned_share(config, architecture)),
        eps=config.real("rms_norm_eps", 1e-6),
        activation="gelu",
        rope=rope,
        sliding_rope=sliding_rope,
        interleaved=False,
        context=context_length(config, "max_position_embeddings", rope),
        tied=config.get("tie_word_embeddings", bool, False),
        cache_dtype="float32",
        **_feed_forward(config, architecture),
    )
    (_add_gemma if settings.is_gemma else _add_llama)(settings, config)
    return settings


def _feed_forward(config: Table, architecture: str) -> dict[str, Any]:
    if architecture != "qwen3moe":
        config.require({"num_local_experts": 0})
        return {"inner_width": config.count("intermediate_size")}
    config.require({"decoder_sparse_step": 1, "mlp_only_layers": []})
    return {
        "inner_width": config.count("moe_intermediate_size", 768),
        "experts": config.count("num_local_experts", config.count("num_experts", 128)),
        "chosen_experts": config.count("num_experts_per_tok", 8),
        "normalizes_shares": config.get("norm_topk_prob", bool, False),
    }


def _add_llama(settings: Settings, config: Table) -> None:
    if (activation := config.get("hidden_act", str, "silu")) not in ACTIVATIONS:
        raise config.refusal("hidden_act", "this example runs only silu, relu and gelu")
    settings.activation = ACTIVATIONS[activation]
    # Qwen's files give a window, which counts only with use_sliding_window.
    if settings.architecture == "llama":
        config.require({"sliding_window": None})
    if settings.architecture == "qwen35":
        settings.recurrence = Recurrence(
            layers=_layers_of(LINEAR, config) or all_but_last(config, "full_attention_interval", 4),
            heads=config.count("linear_num_value_heads", 32),
            key_heads=config.count("linear_num_key_heads", 16),
            key_size=config.count("linear_key_head_dim", 128),
            value_size=config.count("linear_value_head_dim", 128),
            taps=config.count("linear_conv_kernel_dim", 4),
            tiled=False,
        )
    elif any(kind != FULL for kind in config.get("layer_types", list, [])):
        raise config.refusal("layer_types")


def _add_gemma(settings: Settings, config: Table) -> None:
    config.require({"hidden_activation": "gelu_pytorch_tanh"})
    settings.attention_scale = config.real("query_pre_attn_scalar") ** -0.5
    settings.logit_cap = config.real_if_present("final_logit_softcapping")
    settings.window = config.count("sliding_window")
    if settings.architecture == "gemma2":
        settings.attention_cap = config.real_if_present("attn_logit_softcapping")
        settings.slides = [True, False]
    else:
        config.require({"attn_logit_softcapping": None})
        settings.slides = all_but_last(config, "sliding_window_pattern", 6)
    settings.slides = _layers_of(SLIDING, config) or settings.slides


def _layers_of(wanted: str, config: Table) -> list[bool] | None:
    """Whether each layer is of this kind, if the config lists them."""
    if (kinds := config.get("layer_types", list)) is None:
        return None
    if len(kinds) != config.count("num_hidden_layers") or any(
        k not in (FULL, wanted) for k in kinds
    ):
        raise config.refusal("layer_types", f"each layer must have {FULL} or {wanted}")
    return [kind == wanted for kind in kinds]


def _turned_share(config: Table, architecture: str) -> float:
    key = "partial_rotary_factor"
    if architecture == "qwen35":
        return _rope_table(config).real(key, config.real(key, 0.25))
    config.require({key: 1})
    return 1


def _rope_table(config: Table) -> Table:
    older = config.inner("rope_scaling")
    return older if older.values else config.inner("rope_parameters")


def _ropes(config: Table, architecture: str) -> tuple[Rope, Rope]:
    """Gives the rope of the full layers, and that of the sliding ones."""
    older, newer = config.inner("rope_scaling"), config.inner("rope_parameters")
    base = config.real("rope_theta", 10_000)
    if architecture != "gemma3":
        table = _rope_table(config)
        if architecture == "qwen35":
            # The sections tell an image's axes apart, and a text's token has one position in all.
            table = table.without("partial_rotary_factor", "mrope_section", "mrope_interleaved")
        rope = Rope.from_config(table, base)
        return rope, rope
    newer.require(dict.fromkeys(sorted(newer.values.keys() - {FULL, SLIDING})))
    full = newer.inner(FULL)
    if older.values:
        full = older.with_defaults(full.values)
    sliding_base = config.real("rope_local_base_freq", 10_000)
    return Rope.from_config(full, base), Rope.from_config(newer.inner(SLIDING), sliding_base)
