"""A tiny random model of each architecture that examples/chat runs, made by transformers."""

import json
from itertools import product
from operator import methodcaller

import gguf
import models
import numpy as np
from model_folders import WORDS, write_files

SIZES = {
    "vocab_size": WORDS,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500.0,
}
LLAMA3 = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
GEMMA = {"sliding_window": 5, "query_pre_attn_scalar": 32}
# Each config.json, as the models' makers wrote theirs.
CONFIGS = {
    "llama": {"rope_scaling": {"rope_type": "llama3", "factor": 8.0} | LLAMA3},
    "qwen2": {"head_dim": 16, "sliding_window": 3, "use_sliding_window": False},
    "qwen3": {},
    "qwen3_moe": {
        "num_experts": 5,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 40,
        "norm_topk_prob": True,
    },
    "qwen3_5_text": {
        "num_hidden_layers": 4,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 6,
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 16,
        "rope_parameters": {
            "rope_theta": 500.0,
            "mrope_section": [2, 1, 1],
            "rope_type": "default",
        },
    },
    "gemma2": GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": GEMMA
    | {
        "num_hidden_layers": 7,
        "rope_local_base_freq": 50.0,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
}
TOKENS = np.random.default_rng(2).integers(3, WORDS, 20).tolist()


def is_stored_less_one(kind, name):
    return "norm" in name and kind.startswith(("gemma", "qwen3_5")) and "linear_attn" not in name


def write(folder, kind, **changes):
    """Writes a folder as transformers 4 would, and gives the model that transformers loads."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    values = SIZES | CONFIGS[kind] | changes | {"model_type": kind, "eos_token_id": 2}
    write_files(folder, {"config.json": values})
    config = AutoConfig.from_pretrained(folder)
    # Only the eager attention has Gemma 2's cap.
    model = AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()
    torch.manual_seed(0)
    for name, weight in model.requires_grad_(False).named_parameters():
        weight.normal_(1 if "norm" in name and not is_stored_less_one(kind, name) else 0, 0.15)
    model.save_pretrained(folder)
    (folder / "config.json").rename(folder / "rewritten.json")
    (folder / "config.json").write_text(json.dumps(values))
    return model


def recurrent_weight(name, values):
    """A weight of Qwen3.5's recurrence as GGUF has it, where the key heads are taken in turn."""
    values = -np.exp(values) if "A_log" in name else values.squeeze()
    if "norm" in name:
        return values
    axis, start = int("out_proj" in name), 64 if "qkv" in name or "conv1d" in name else 0
    order = np.arange(start, values.shape[axis]).reshape(2, 3, -1).swapaxes(0, 1)
    return values.take([*range(start), *order.flat], axis)


def write_gguf(path, model, joined=False):
    """Converts a model as llama.cpp does, with the names that PyPI's gguf gives the tensors."""
    config = model.config
    name, size = config.model_type.removesuffix("_text").replace("_", ""), config.head_dim
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    counts = {
        "vocab_size": WORDS,
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": size,
        "attention.value_length": size,
    }
    keys = {"attention.layer_norm_rms_epsilon": 1e-5, "rope.freq_base": rope["rope_theta"]}
    if "gemma" in name:
        counts["attention.sliding_window"] = config.sliding_window
    if name == "qwen3moe":
        counts |= {"expert_count": 5, "expert_used_count": 2, "expert_feed_forward_length": 40}
    if name == "qwen35":
        ssm = {"conv_kernel": 4, "state_size": 16, "group_count": 2, "time_step_rank": 6}
        counts |= {f"ssm.{key}": count for key, count in (ssm | {"inner_size": 96}).items()}
        counts["rope.dimension_count"], keys["rope.dimension_sections"] = 8, [2, 1, 1, 0]
    if name == "gemma2":
        keys |= {key: getattr(config, key) for key in CONFIGS[name] if "softcapping" in key}
    if name == "gemma3":
        keys |= {"rope.scaling.type": "linear", "rope.scaling.factor": rope["factor"]}
        keys["rope.freq_base_swa"] = config.rope_parameters["sliding_attention"]["rope_theta"]
    keys |= {key: methodcaller("add_uint32", f"{name}.{key}", n) for key, n in counts.items()}
    metadata = {f"{name}.{key}": value for key, value in keys.items()}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[name.upper()], config.num_hidden_layers)
    tensors = {}
    for theirs, weight in model.named_parameters():
        values = weight.numpy() + is_stored_less_one(config.model_type, theirs)
        if "linear_attn" in theirs:
            values, theirs = recurrent_weight(theirs, values), theirs.replace("dt_b", "dt_proj.b")
        if name == "llama" and ("q_proj" in theirs or "k_proj" in theirs):
            values = values.reshape(-1, 2, size // 2, 64).swapaxes(1, 2).reshape(-1, 64)
        if ".experts." in theirs:
            parts = ["gate", "up"] if "gate_up" in theirs else ["down"]
            for part, own in zip(parts, np.split(values, len(parts), 1), strict=True):
                tensors[f"blk.{theirs.split('.')[2]}.ffn_{part}_exps.weight"] = own.copy()
            continue
        tensors[names.get_name(theirs, (".weight", ".bias"))] = values
    pairs = {
        "attn_qkv_gate": ("attn_qkv", "attn_gate"),
        "ssm_beta_alpha": ("ssm_beta", "ssm_alpha"),
    }
    for layer, (whole, parts) in product(range(3 * joined), pairs.items()):
        parts = [tensors.pop(f"blk.{layer}.{part}.weight") for part in parts]
        tensors[f"blk.{layer}.{whole}.weight"] = np.concatenate(parts)
    if name == "llama":
        plain = rope["rope_theta"] ** (-np.arange(0, size, 2, dtype="f4") / size)
        tensors["rope_freqs.weight"] = plain / model.model.rotary_emb.inv_freq.numpy()
    return models.write(path, tensors, metadata | {"tokenizer.ggml.model": "none"}, name)
