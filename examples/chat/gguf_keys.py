"""Reads a GGUF file's metadata. A setting that the model's code would not honour is refused."""

from rope import Rope
from settings import ONLY_THESE, Recurrence, Settings, all_but_last, context_length
from table import Table

GEMMA = {"attention.sliding_window", "attention.sliding_window_pattern", "final_logit_softcapping"}
SSM = ("time_step_rank", "group_count", "state_size", "inner_size", "conv_kernel")
# A key under the architecture's name is refused unless one of these three has it.
ARCHITECTURES = {
    "llama": set(),
    "qwen2": set(),
    "qwen3": set(),
    "qwen3moe": {"expert_count", "expert_feed_forward_length", "expert_used_count"},
    "qwen35": {
        "attention.recurrent_layers",
        "full_attention_interval",
        "nextn_predict_layers",
        "rope.dimension_sections",
        *(f"ssm.{key}" for key in SSM),
    },
    "gemma2": GEMMA | {"attn_logit_softcapping"},
    "gemma3": GEMMA | {"rope.freq_base_swa"},
}
NEUTRAL = {
    "attention.causal": True,
    "attention.sliding_window": 0,
    "expert_count": 0,
    "expert_used_count": 0,
    "rope.scaling.attn_factor": 1,
}
KNOWN = {
    "attention.head_count",
    "attention.head_count_kv",
    "attention.key_length",
    "attention.layer_norm_rms_epsilon",
    "attention.value_length",
    "block_count",
    "context_length",
    "embedding_length",
    "feed_forward_length",
    "rope.dimension_count",
    "rope.freq_base",
    "rope.scale_linear",
    "rope.scaling.factor",
    "rope.scaling.type",
    # The rest change nothing in a model that is not refused for another key.
    "rope.scaling.finetuned",
    "rope.scaling.original_context_length",
    "tensor_data_layout",
    "vocab_size",
}
# No key gives the scale of Gemma's attention. llama.cpp knows each 27B model by its layers.
LAYERS_OF_27B = {"gemma2": 46, "gemma3": 62}


def read(metadata: Table) -> Settings:
    if (name := metadata.get("general.architecture", str)) not in ARCHITECTURES:
        raise metadata.refusal("general.architecture", ONLY_THESE)
    rope = Rope.from_gguf(metadata, name)
    for key in metadata.values:
        prefix, _, rest = key.partition(".")
        if prefix == name and rest not in KNOWN | ARCHITECTURES[name]:
            metadata.require({key: NEUTRAL.get(rest)})
    width = metadata.count(f"{name}.embedding_length")
    heads = metadata.count(f"{name}.attention.head_count")
    head_size = metadata.count(f"{name}.attention.key_length", width // heads)
    metadata.require({f"{name}.attention.value_length": head_size})
    if name != "qwen35":
        metadata.require({f"{name}.rope.dimension_count": head_size})
    is_mixture = name == "qwen3moe"
    settings = Settings(
        architecture=name,
        layers=metadata.count(f"{name}.block_count"),
        width=width,
        inner_width=metadata.count(f"{name}.{'expert_' * is_mixture}feed_forward_length"),
        heads=heads,
        key_heads=metadata.count(f"{name}.attention.head_count_kv", heads),
        head_size=head_size,
        turned=metadata.count(f"{name}.rope.dimension_count", head_size),
        eps=metadata.real(f"{name}.attention.layer_norm_rms_epsilon"),
        activation="silu",
        rope=rope,
        interleaved=name == "llama",
        context=context_length(metadata, f"{name}.context_length", rope),
        tied=True,
        cache_dtype="float16",
        experts=metadata.count(f"{name}.expert_count") if is_mixture else 0,
        chosen_experts=metadata.count(f"{name}.expert_used_count") if is_mixture else 0,
    )
    if settings.is_gemma:
        _add_gemma(settings, metadata)
    if name == "qwen35":
        _add_recurrence(settings, metadata)
    return settings


def _add_recurrence(settings: Settings, metadata: Table) -> None:
    # The last blocks guess further tokens ahead, and have no part in the next one.
    ahead, listed = "qwen35.nextn_predict_layers", "qwen35.attention.recurrent_layers"
    if not 0 <= (spare := metadata.get(ahead, int, 0)) < settings.layers:
        raise metadata.refusal(ahead, "it must be less than block_count")
    layers = metadata.get(listed, list)
    if layers is not None and len(layers) != settings.layers:
        raise metadata.refusal(listed, "it must have a value for each block")
    settings.layers -= spare
    heads, key_heads, size, inner, taps = (metadata.count(f"qwen35.ssm.{key}") for key in SSM)
    layers = layers or all_but_last(metadata, "qwen35.full_attention_interval", 4)
    settings.recurrence = Recurrence(layers, heads, key_heads, size, inner // heads, taps, True)


def _add_gemma(settings: Settings, metadata: Table) -> None:
    name, period = settings.architecture, 6
    if settings.layers == LAYERS_OF_27B[name]:
        settings.attention_scale = (settings.heads / settings.width) ** 0.5
    if name == "gemma2":
        settings.attention_cap = metadata.real("gemma2.attn_logit_softcapping", 50)
        settings.logit_cap = metadata.real("gemma2.final_logit_softcapping", 30)
        settings.window = metadata.count("gemma2.attention.sliding_window", 4096)
        settings.sliding_rope, period = settings.rope, 2
    else:
        settings.logit_cap = metadata.real_if_present("gemma3.final_logit_softcapping")
        settings.window = metadata.count("gemma3.attention.sliding_window")
        settings.sliding_rope = Rope(metadata.real("gemma3.rope.freq_base_swa", 10_000))
    settings.slides = all_but_last(metadata, f"{name}.attention.sliding_window_pattern", period)
