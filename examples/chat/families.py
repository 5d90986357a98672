"""The class that runs each architecture."""

from decoder import Decoder
from gemma import Gemma
from llama import Llama
from qwen35 import Qwen35
from qwen_moe import QwenMoe

DECODERS: dict[str, type[Decoder]] = {
    "llama": Llama,
    "qwen2": Llama,
    "qwen3": Llama,
    "qwen3moe": QwenMoe,
    "qwen35": Qwen35,
    "gemma2": Gemma,
    "gemma3": Gemma,
}
