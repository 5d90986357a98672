"""Models as GGUF files, which llama.cpp quantizes. They are made once, in the environment.

"SmolLM2" has real weights. "1B" is a Llama of 1.07 billion random ones, with SmolLM2's vocabulary.
"""

import ctypes
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import anydevice as ad

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOLDER = Path(sys.prefix) / "gguf"
KINDS = ["Q8_0", "Q4_0", "Q4_K_M", "F16", "BF16"]

sys.path.insert(0, str(Path(__file__).parents[1] / "examples/chat"))


def original() -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))


def _enlarge(model: Any) -> None:
    import tensor_names

    sizes = {"layers": 16, "width": 2048, "inner_width": 8192, "heads": 32, "key_heads": 8}
    model.settings = replace(model.settings, **sizes)
    generator = ad.Generator(0)
    model.weights = {
        name: (generator.normal(shape) * 0.02 + (len(shape) == 1)).astype("float16")
        for name, _, shape in tensor_names.of_model(
            model.settings, model.table.values["vocab_size"], ()
        )
    }


def _convert(path: Path, name: str) -> None:
    import checkpoint
    import gguf

    folder = original()
    model = checkpoint.load(folder, ad.DeviceConfig(device="cpu"))
    if name == "1B":
        _enlarge(model)
    settings, config = model.settings, model.table.values
    width = settings.width
    file = gguf.GGUFWriter(path, "llama")
    for key, value in {
        "block_count": settings.layers,
        "context_length": settings.context,
        "embedding_length": width,
        "feed_forward_length": settings.inner_width,
        "attention.head_count": settings.heads,
        "attention.head_count_kv": settings.key_heads,
    }.items():
        file.add_uint32(f"llama.{key}", value)
    file.add_float32("llama.attention.layer_norm_rms_epsilon", settings.eps)
    file.add_float32("llama.rope.freq_base", settings.rope.base)
    # The benchmark gives token numbers, but both libraries should have a vocabulary to hold.
    words = json.loads((folder / "tokenizer.json").read_bytes())["model"]
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    file.add_token_list(sorted(words["vocab"], key=words["vocab"].get))
    file.add_token_merges(words["merges"])
    file.add_bos_token_id(config["bos_token_id"])
    file.add_eos_token_id(config["eos_token_id"])
    tokenizer = json.loads((folder / "tokenizer_config.json").read_bytes())
    file.add_chat_template(tokenizer["chat_template"])
    for key, weight in model.weights.items():
        if key.endswith("rope_frequencies") or (key == "output.weight" and settings.tied):
            continue
        values = weight.astype("float16" if name == "1B" and weight.ndim > 1 else "float32").numpy()
        if key.endswith(("attn_q.weight", "attn_k.weight")):
            # The features that rope pairs become neighbours.
            halves = values.reshape(-1, 2, settings.head_size // 2, width)
            values = halves.transpose(0, 2, 1, 3).reshape(-1, width)
        file.add_tensor(key, values)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def path_of(kind: str, model: str = "SmolLM2") -> Path:
    path = FOLDER / f"{model}-{kind}.gguf"
    if path.exists():
        return path
    FOLDER.mkdir(exist_ok=True)
    partial = path.with_suffix(".partial")
    if kind == "source":
        _convert(partial, model)
    else:
        import llama_cpp

        llama_cpp._logger.set_verbose(False)
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        source = bytes(path_of("source", model))
        assert llama_cpp.llama_model_quantize(source, bytes(partial), ctypes.byref(options)) == 0
    return partial.rename(path)
