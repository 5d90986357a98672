"""The weights that a model's settings call for."""

from collections.abc import Container, Iterator

from settings import Recurrence, Settings

# A weight's name in GGUF, its name in transformers, and its shape.
Names = tuple[str, str, tuple[int, ...]]
# Newer GGUF files of Qwen3.5 hold each of these pairs as one matrix.
JOINED = {"attn_qkv_gate": ("attn_qkv", "attn_gate"), "ssm_beta_alpha": ("ssm_beta", "ssm_alpha")}


def of_model(settings: Settings, words: int, stored: Container[str]) -> Iterator[Names]:
    yield "token_embd.weight", "model.embed_tokens.weight", (words, settings.width)
    yield "output.weight", "lm_head.weight", (words, settings.width)
    yield "output_norm.weight", "model.norm.weight", (settings.width,)
    for layer in range(settings.layers):
        weights = {f"blk.{layer}.{ours}": rest for ours, *rest in _layer(settings, layer)}
        for joined, parts in JOINED.items():
            names = [f"blk.{layer}.{name}.weight" for name in (joined, *parts)]
            if names[0] in stored and names[1] in weights:
                rows = sum(weights.pop(name)[1][0] for name in names[1:])
                yield names[0], "", (rows, settings.width)
        for ours, (theirs, shape) in weights.items():
            yield ours, f"model.layers.{layer}.{theirs}", shape


def _layer(settings: Settings, layer: int) -> Iterator[Names]:
    width, inner = settings.width, settings.inner_width
    yield "attn_norm.weight", "input_layernorm.weight", (width,)
    recurrence = settings.recurrence_of(layer)
    yield from _recurrence(recurrence, width) if recurrence else _attention(settings)
    second_norm = "post_attention_norm" if settings.is_gemma or settings.recurrence else "ffn_norm"
    yield f"{second_norm}.weight", "post_attention_layernorm.weight", (width,)
    if settings.is_gemma:
        yield "ffn_norm.weight", "pre_feedforward_layernorm.weight", (width,)
        yield "post_ffw_norm.weight", "post_feedforward_layernorm.weight", (width,)
    if experts := settings.experts:
        yield "ffn_gate_inp.weight", "mlp.gate.weight", (experts, width)
    for part, shape in ("gate", (inner, width)), ("up", (inner, width)), ("down", (width, inner)):
        if experts:
            yield f"ffn_{part}_exps.weight", f"mlp.experts.*.{part}_proj.weight", (experts, *shape)
        else:
            yield f"ffn_{part}.weight", f"mlp.{part}_proj.weight", shape


def _attention(settings: Settings) -> Iterator[Names]:
    width, head = settings.width, settings.head_size
    queries, keys = settings.heads * head, settings.key_heads * head
    # In Qwen3.5 each head's query is followed by its gate.
    gates = queries if settings.architecture == "qwen35" else 0
    for part, rows in ("q", queries + gates), ("k", keys), ("v", keys):
        yield f"attn_{part}.weight", f"self_attn.{part}_proj.weight", (rows, width)
        if settings.architecture == "qwen2":
            yield f"attn_{part}.bias", f"self_attn.{part}_proj.bias", (rows,)
        if settings.architecture in ("qwen3", "qwen3moe", "qwen35", "gemma3") and part != "v":
            yield f"attn_{part}_norm.weight", f"self_attn.{part}_norm.weight", (head,)
    yield "attn_output.weight", "self_attn.o_proj.weight", (width, queries)


def _recurrence(sizes: Recurrence, width: int) -> Iterator[Names]:
    values = sizes.heads * sizes.value_size
    yield "attn_qkv.weight", "linear_attn.in_proj_qkv.weight", (sizes.channels, width)
    yield "attn_gate.weight", "linear_attn.in_proj_z.weight", (values, width)
    yield "ssm_beta.weight", "linear_attn.in_proj_b.weight", (sizes.heads, width)
    yield "ssm_alpha.weight", "linear_attn.in_proj_a.weight", (sizes.heads, width)
    # Only transformers keeps the filters' axis of one input channel.
    filters = (sizes.channels, sizes.taps) if sizes.tiled else (sizes.channels, 1, sizes.taps)
    yield "ssm_conv1d.weight", "linear_attn.conv1d.weight", filters
    yield "ssm_dt.bias", "linear_attn.dt_bias", (sizes.heads,)
    yield "ssm_a", "linear_attn.A_log", (sizes.heads,)
    yield "ssm_norm.weight", "linear_attn.norm.weight", (sizes.value_size,)
    yield "ssm_out.weight", "linear_attn.out_proj.weight", (width, values)
