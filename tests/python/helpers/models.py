"""GGUF files that PyPI's gguf writes, and a small language model with a reference in NumPy."""

import json

import gguf
import numpy as np

FORMATS = ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q4_k", "q5_k", "q6_k"]
FORMATS += ["q2_k", "q3_k", "iq4_nl", "iq4_xs", "mxfp4"]


def kind_of(name):
    return gguf.GGMLQuantizationType[name.upper()]


def random_blocks(name, shape, seed=0):
    """Bytes in which every bit is random, but that the scales are finite."""
    size = gguf.GGML_QUANT_SIZES[kind_of(name)][1]
    rng = np.random.default_rng(seed)
    data = rng.integers(0, 256, gguf.quant_shape_to_byte_shape(shape, kind_of(name)), np.uint8)
    high_bytes = {"q6_k": [209], "q2_k": [81, 83], "q3_k": [109], "mxfp4": [0]}
    high_bytes |= {one_scale: [1] for one_scale in ("q8_0", "q4_0", "q5_0", "iq4_nl", "iq4_xs")}
    data.reshape(-1, size)[:, high_bytes.get(name, [1, 3])] &= 0x9F
    return data


def values_of(name, data):
    return gguf.dequantize(data, kind_of(name))


def write(path, tensors, metadata=None, architecture="test", **options):
    """A tensor is an array, or a format's name and bytes. A function in `metadata` adds its own."""
    file = gguf.GGUFWriter(path, architecture, **options)
    for key, value in (metadata or {}).items():
        if callable(value):
            value(file)
        else:
            file.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        if isinstance(tensor, tuple):
            file.add_tensor(name, tensor[1], raw_dtype=kind_of(tensor[0]))
        else:
            file.add_tensor(name, tensor)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    return path


def silu(x):
    return x / (1 + np.exp(-x))


def llama_logits(w, tokens, frequencies, activation=silu, eps=1e-5):
    """Scores the token after `tokens`. `w` has GGUF's names, and rope pairs neighbours."""
    count, size = len(tokens), 2 * len(frequencies)
    turns = np.exp(1j * np.outer(np.arange(count), frequencies))[:, None]

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * w[name]

    x = w["token_embd"][tokens].astype(float)
    for block in (name.removesuffix("attn_q") for name in w if name.endswith("attn_q")):
        h = norm(x, block + "attn_norm")
        q, k, v = ((h @ w[f"{block}attn_{n}"].T).reshape(count, -1, size) for n in "qkv")
        q, k = ((part.view(complex) * turns).view(float) for part in (q, k))
        k, v = (part.repeat(q.shape[1] // part.shape[1], 1) for part in (k, v))
        shares = np.tril(np.exp(np.einsum("qhd,khd->hqk", q, k) / size**0.5))
        mixed = np.einsum("hqk,khd->qhd", shares / shares.sum(-1, keepdims=True), v)
        x = x + mixed.reshape(count, -1) @ w[block + "attn_output"].T
        h = norm(x, block + "ffn_norm")
        gate, up = h @ w[block + "ffn_gate"].T, h @ w[block + "ffn_up"].T
        x = x + (activation(gate) * up) @ w[block + "ffn_down"].T
    return norm(x[-1], "output_norm") @ w["output"].T


class SmallLlama:
    """Random weights in several formats. Its words are w0, w1 and so on."""

    WIDTH, HEADS, KEY_HEADS, LAYERS, WORDS = 64, 4, 2, 2, 100

    def __init__(self, folder):
        rng = np.random.default_rng(5)
        width, key_width = self.WIDTH, self.WIDTH * self.KEY_HEADS // self.HEADS
        matrices = {
            "token_embd": ("q8_0", self.WORDS, width),
            "output": ("q5_1", self.WORDS, width),
        }
        vectors = ["output_norm"]
        for layer in range(self.LAYERS):
            own = {
                "attn_q": ("q4_0", width, width),
                "attn_k": ("f16", key_width, width),
                "attn_v": ("bf16", key_width, width),
                "attn_output": ("q5_0", width, width),
                "ffn_gate": ("q4_1", 96, width),
                "ffn_up": ("q8_0", 96, width),
                "ffn_down": ("q4_0", width, 96),
            }
            matrices |= {f"blk.{layer}.{name}": row for name, row in own.items()}
            vectors += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
        self.weights = {name: rng.uniform(0.5, 1.5, width).astype("f4") for name in vectors}
        self.weights["rope_freqs"] = np.linspace(1, 2, width // self.HEADS // 2, dtype="f4")
        stored = dict(self.weights)
        for name, (form, *shape) in matrices.items():
            data = gguf.quantize(rng.normal(0, 0.15, shape).astype("f4"), kind_of(form))
            stored[name], self.weights[name] = (form, data), values_of(form, data)
        metadata = {
            "llama.block_count": self.LAYERS,
            "llama.embedding_length": width,
            "llama.feed_forward_length": 96,
            "llama.attention.head_count": self.HEADS,
            "llama.attention.head_count_kv": self.KEY_HEADS,
            "llama.attention.layer_norm_rms_epsilon": 1e-5,
            "llama.rope.freq_base": 500.0,
            "tokenizer.ggml.bos_token_id": 1,
            "tokenizer.chat_template": "{{ bos_token }} {{ messages[0].content }} w2",
        }
        tensors = {f"{name}.weight": tensor for name, tensor in stored.items()}
        self.path = write(folder / "small.gguf", tensors, metadata, "llama")
        words = {f"w{number}": number for number in range(self.WORDS)}
        tokenizer = {
            "pre_tokenizer": {"type": "WhitespaceSplit"},
            "model": {"type": "WordLevel", "vocab": words, "unk_token": "w0"},
        }
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))

    def logits(self, tokens):
        size = self.WIDTH // self.HEADS
        frequencies = 500.0 ** (-np.arange(0, size, 2) / size) / self.weights["rope_freqs"]
        return llama_logits(self.weights, tokens, frequencies)

    def answer(self, prompt, count):
        """The likeliest words, and the least lead that one of them had over the runner-up."""
        tokens, leads = [1, *(int(word[1:]) for word in prompt.split()), 2], []
        for _ in range(count):
            logits = self.logits(tokens)
            tokens.append(logits.argmax())
            leads.append(np.diff(np.sort(logits)[-2:])[0])
        return [f"w{token}" for token in tokens[-count:]], min(leads)
