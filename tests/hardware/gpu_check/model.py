"""Times a language model: a layer in each format, a token and a prompt, and beside transformers."""

import importlib.util
import re
from functools import partial
from typing import Any

import anydevice as ad
import torch
import torch.nn.functional as F

from . import doctor, llamas
from .protocol import Settings, SkippedError, fail, headline
from .timings import copy_rate, measure, sample, verdict

PROMPT = list(range(1, 33))
NEW_TOKENS = 8
# Generation's share of a plain copy's speed, and a quantized prompt's of torch's in bfloat16.
TOKEN_TARGET, PROMPT_TARGET = 0.8, 0.6
LAYER = re.compile(
    r"^  (\w+) +1 row +(\S+) us, +(\d+)% of the copy(?:; (\d+) rows (\S+) ms)?", re.M
)


def torch_layer(sizes: llamas.Sizes, rows: int, device: str, attends: bool) -> float:
    """The seconds that torch takes for one layer in bfloat16, without rope or a cache."""
    randn = partial(torch.randn, dtype=torch.bfloat16, device=device)
    width, inner, size = sizes.width, sizes.inner_width, sizes.width // sizes.heads
    projections = [randn(heads * size, width) for heads in (sizes.heads, *[sizes.key_heads] * 2)]
    output, gate, up, down = randn(width, width), *randn(2, inner, width), randn(width, inner)

    def layer(x: torch.Tensor) -> torch.Tensor:
        h = F.rms_norm(x, (width,))
        q, k, v = (F.linear(h, w).view(1, rows, -1, size).transpose(1, 2) for w in projections)
        if attends:
            q = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + F.linear(q.transpose(1, 2).reshape(rows, width), output)
        h = F.rms_norm(x, (width,))
        return x + F.linear(F.silu(F.linear(h, gate)) * F.linear(h, up), down)

    return measure(partial(layer, randn(rows, width)), device)[0]


def time_layers(device: str, own_device: str) -> None:
    """torch runs on `device`."""
    options = ["--brief", "--op=negative", *["--no-huge"] * (device == "cpu")]
    sizes = llamas.SMALL if device == "cpu" else llamas.LLAMA_8B
    found = LAYER.findall(doctor.run(doctor.command(own_device, *options)))
    theirs = {
        rows: torch_layer(sizes, int(rows or 1), device, False) for rows in {f[3] for f in found}
    }
    one_row = torch_layer(sizes, 1, device, False)
    headline(
        f"{own_device}, a layer's products: one row's share of a copy, then speeds over torch's"
    )
    for name, micro, share, rows, milli in found:
        line = f"  {name:<7} {share:>3}%  1 row {one_row / float(micro) * 1e6:4.2f}x"
        headline(
            line + (f"  {rows} rows {theirs[rows] / float(milli) * 1e3:4.2f}x" if rows else "")
        )


def time_model(device: str, own_device: str) -> None:
    sizes, length = (llamas.SMALL, 32) if device == "cpu" else (llamas.LLAMA_8B, 512)
    # Four layers' weights fit in no cache, and leave room on a small card.
    model = llamas.random_llama(sizes, "q4_0", own_device, 2 * length, 4, own_device)

    def run(start: int, tokens: list[int]) -> int:
        model.lengths[0] = start
        return int(ad.argmax(model.logits(tokens)))

    prompt = measure(partial(run, 0, list(range(length))), own_device, calls=2)[0]
    token = measure(partial(run, length, [1]), own_device)[0]
    weights = [
        model.weights["output.weight"],
        *(w for layer in model.layers for w in layer.values()),
    ]
    size = sum(w.nbytes for w in weights if isinstance(w, ad.QuantizedTensor))
    share = size / token / copy_rate(sample(device, torch.float32), device)
    ratio = sizes.layers * torch_layer(sizes, length, device, True) / prompt
    name = f"{own_device}, a Q4_0 Llama of {size / 1e9:.1f} GB"
    line = f"{name}: {1 / token:.0f} tokens a second, {share:.0%} of the copy"
    headline(line + verdict(share, TOKEN_TARGET))
    line = f"{name}: a prompt at {length / prompt:.0f} tokens a second, {ratio:.2f}x torch"
    headline(line + verdict(ratio, PROMPT_TARGET))


def layer_timings(settings: Settings) -> None:
    time_layers(settings.device, settings.device)


def token_and_prompt(settings: Settings) -> None:
    time_model(settings.device, settings.device)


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
    line = (
        f"135M in bfloat16: {own:.0f} tokens a second, transformers {peer:.0f}, {own / peer:.2f}x"
    )
    headline(line + verdict(own / peer, 2))
