"""One tiny float32 Llama, written with any settings as transformers or llama.cpp would have it."""

import json
import math
from operator import methodcaller

import models
import numpy as np
from safetensors.numpy import save_file

WORDS, WIDTH, INNER, HEADS, KEY_HEADS, LAYERS, STEPS = 64, 32, 48, 4, 2, 2, 10
SEED = 1
SPECIAL = {0: "<unk>", 1: "<s>", 2: "</s>"}
ACTIVATIONS = {
    "silu": models.silu,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": np.vectorize(lambda x: x / 2 * (1 + math.erf(x / math.sqrt(2)))),
}


def modules(head_size):
    """GGUF's name of each module, with transformers' name and the shape."""
    queries, keys = HEADS * head_size, KEY_HEADS * head_size
    found = {
        "token_embd": ("model.embed_tokens", WORDS, WIDTH),
        "output": ("lm_head", WORDS, WIDTH),
        "output_norm": ("model.norm", WIDTH),
    }
    for n in range(LAYERS):
        ours, theirs = f"blk.{n}", f"model.layers.{n}"
        found |= {
            f"{ours}.attn_norm": (f"{theirs}.input_layernorm", WIDTH),
            f"{ours}.attn_q": (f"{theirs}.self_attn.q_proj", queries, WIDTH),
            f"{ours}.attn_k": (f"{theirs}.self_attn.k_proj", keys, WIDTH),
            f"{ours}.attn_v": (f"{theirs}.self_attn.v_proj", keys, WIDTH),
            f"{ours}.attn_output": (f"{theirs}.self_attn.o_proj", WIDTH, queries),
            f"{ours}.ffn_norm": (f"{theirs}.post_attention_layernorm", WIDTH),
            f"{ours}.ffn_gate": (f"{theirs}.mlp.gate_proj", INNER, WIDTH),
            f"{ours}.ffn_up": (f"{theirs}.mlp.up_proj", INNER, WIDTH),
            f"{ours}.ffn_down": (f"{theirs}.mlp.down_proj", WIDTH, INNER),
        }
    return found


def random_weights(head_size=8, tied=False):
    rng, weights = np.random.default_rng(SEED), {}
    for name, (_, *shape) in modules(head_size).items():
        mean, spread = (1, 0.2) if len(shape) == 1 else (0, 0.25)
        weights[name] = rng.normal(mean, spread, shape).astype("f4")
    # No special token is ever the likeliest, so an answer ends only where a test makes it.
    weights["output"][list(SPECIAL)] = 0
    if tied:
        weights["token_embd"] = weights["output"]
    return weights


def answer(tokens, base=1e4, scale=1, activation="silu", eps=1e-5, penalty=1, **shape):
    """NumPy's likeliest tokens after `tokens`."""
    weights, size, tokens = random_weights(**shape), shape.get("head_size", 8), list(tokens)
    frequencies = base ** (-np.arange(0, size, 2) / size) / scale
    for _ in range(STEPS):
        logits = models.llama_logits(weights, tokens, frequencies, ACTIVATIONS[activation], eps)
        seen = logits[tokens]
        logits[tokens] = np.where(seen < 0, seen * penalty, seen / penalty)
        assert np.diff(np.sort(logits)[-2:])[0] > 0.004, "rounding could change this answer"
        tokens.append(int(logits.argmax()))
    return tokens[-STEPS:]


def vocabulary(special=None):
    """Token N is the word wN, unless it is special."""
    return [(SPECIAL | (special or {})).get(token, f"w{token}") for token in range(WORDS)]


def added_token(content, **more):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {"content": content, "special": True} | flags | more


def write_files(folder, files, special=None):
    """Text is written as it is, and a dictionary as JSON. tokenizer.json's keys join the usual."""
    folder.mkdir(parents=True, exist_ok=True)
    words = {word: token for token, word in enumerate(vocabulary(special))}
    tokenizer = {
        "added_tokens": [added_token(word, id=token) for token, word in SPECIAL.items()],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "<unk>"},
    }
    files = files | {"tokenizer.json": tokenizer | files.get("tokenizer.json", {})}
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_text(text, "utf-8")


def _without_none(values):
    return {key: value for key, value in values.items() if value is not None}


def write_safetensors(folder, config=None, files=None, tensors=None, special=None, **shape):
    """`config` and `tensors` change the usual ones, and a value of None leaves one out."""
    size, stored = shape.get("head_size", 8), {}
    for name, weight in random_weights(**shape).items():
        if name.endswith(("attn_q", "attn_k")):
            # In transformers, rope pairs the two halves of a head.
            weight = weight.reshape(-1, size // 2, 2, WIDTH).swapaxes(1, 2).reshape(-1, WIDTH)
        stored[f"{modules(size)[name][0]}.weight"] = weight.copy()
    usual = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": WORDS,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KEY_HEADS,
        "rms_norm_eps": 1e-5,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    config = _without_none(usual | (config or {}))
    write_files(folder, {"config.json": config} | (files or {}), special)
    stored = _without_none(stored | (tensors or {}))
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    return folder


def write_gguf(folder, metadata=None, files=None, tensors=None, special=None, **shape):
    """`metadata` and `tensors` change the usual ones, and a value of None leaves one out."""
    usual = {
        "llama.block_count": LAYERS,
        "llama.context_length": 256,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": INNER,
        "llama.attention.head_count": HEADS,
        "llama.attention.head_count_kv": KEY_HEADS,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.tokens": vocabulary(special),
        "tokenizer.ggml.token_type": [3 if token in SPECIAL else 1 for token in range(WORDS)],
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 2,
    }
    write_files(folder, files or {}, special)
    stored = {f"{name}.weight": weight for name, weight in random_weights(**shape).items()}
    metadata = _without_none(usual | (metadata or {}))
    for key, value in metadata.items():
        # llama.cpp takes only unsigned integers.
        if type(value) is int:
            metadata[key] = methodcaller("add_uint32", key, value)
    stored = _without_none(stored | (tensors or {}))
    return models.write(folder / "model.gguf", stored, metadata, "llama")
