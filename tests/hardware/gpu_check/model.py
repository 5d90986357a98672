"""Times quantized weights, and a whole language model beside transformers."""

import importlib.util
import sys
from functools import partial
from pathlib import Path
from typing import Any

import anydevice as ad
import torch

from .protocol import Settings, SkippedError, fail
from .timings import MEMORY_TARGET, copy_rate, measure, sample, verdict

EXAMPLE = Path(__file__).resolve().parents[3] / "examples/chat"
PROMPT = list(range(1, 33))
NEW_TOKENS = 8


def quantized_timings(settings: Settings) -> None:
    weight = sample(settings.device, torch.float32)
    rate, x = copy_rate(weight, settings.device), ad.from_dlpack(weight[0])
    on_host = ad.from_dlpack(weight).to("cpu")
    for name in ("q8_0", "q4_0"):
        own = ad.quantize(on_host, name).to(settings.device)
        seconds, result = measure(partial(ad.linear, x, own), settings.device)
        expected = torch.from_dlpack(own.dequantize()) @ weight[0]
        # The CPU rounds x to 8 bits.
        if not (torch.from_dlpack(result) - expected).norm() < 0.01 * expected.norm():
            fail(f"linear with {name} differs from torch's with the same values")
        share = own.nbytes / seconds / rate
        line = f"linear of one row, {name} {seconds * 1e6:9.1f} us  {share:4.0%} of the copy"
        print(line + verdict(share, MEMORY_TARGET))


def random_llama(device: str) -> Any:
    """It has the shape of SmolLM2-135M, but in a rehearsal only one layer and few words."""
    if importlib.util.find_spec("transformers") is None:
        raise SkippedError("transformers is not installed")
    transformers = importlib.import_module("transformers")
    config = transformers.LlamaConfig(
        vocab_size=256 if device == "cpu" else 49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=1 if device == "cpu" else 30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    return transformers.LlamaForCausalLM(config).to(device, torch.bfloat16).eval()


@torch.no_grad()
def whole_model(settings: Settings) -> None:
    device, theirs = settings.device, random_llama(settings.device)
    theirs.save_pretrained(settings.scratch / "model")
    sys.path.insert(0, str(EXAMPLE))
    checkpoint, llama = map(importlib.import_module, ["checkpoint", "llama"])
    loaded = checkpoint.load(settings.scratch / "model", ad.DeviceConfig(device=device))
    ours = llama.Llama(loaded, len(PROMPT) + NEW_TOKENS)

    found = torch.from_dlpack(ours.logits(PROMPT)).to(device)
    prompted = theirs(torch.tensor([PROMPT], device=device))
    expected, cache = prompted.logits[0, -1].float(), prompted.past_key_values
    # transformers rounds each step to bfloat16.
    if not (error := (found - expected).norm() / expected.norm()) < 0.1:
        fail(f"the logits differ from transformers' by {error:.0%}")

    # Each waits for every token, as a program that streams them must.
    def generate_ours() -> None:
        ours.lengths[0], token = len(PROMPT), 1
        for _ in range(NEW_TOKENS):
            token = int(ad.argmax(ours.logits([token])))

    def generate_theirs() -> None:
        token = 1
        for _ in range(NEW_TOKENS):
            given = torch.tensor([[token]], device=device)
            token = int(theirs(given, past_key_values=cache).logits.argmax())
        cache.crop(-NEW_TOKENS)

    own, peer = (NEW_TOKENS / measure(job, device)[0] for job in (generate_ours, generate_theirs))
    line = f"generation: {own:.0f} tokens a second, transformers {peer:.0f}, {own / peer:.2f}x"
    print(line + verdict(own / peer, 2))
