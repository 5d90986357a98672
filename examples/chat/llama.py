"""Llama; Qwen2, which adds biases; and Qwen3, which normalizes each head's query and key."""

import anydevice as ad
from decoder import Cache, Decoder, Layer


class Llama(Decoder):
    SECOND_NORM = "ffn_norm.weight"

    def block(self, layer: Layer, x: ad.Tensor, positions: ad.Tensor, cache: Cache) -> ad.Tensor:
        x = x + self.mix(layer, self.branch(layer, x, "attn_norm.weight"), positions, cache)
        return x + self.feed_forward(layer, self.branch(layer, x, self.SECOND_NORM))

    def feed_forward(self, layer: Layer, x: ad.Tensor) -> ad.Tensor:
        gate = ad.linear(x, layer["ffn_gate.weight"], activation=self.settings.activation)
        return ad.linear(gate * ad.linear(x, layer["ffn_up.weight"]), layer["ffn_down.weight"])

    def mix(self, layer: Layer, x: ad.Tensor, positions: ad.Tensor, cache: Cache) -> ad.Tensor:
        q, k, v = (self.heads(_project(layer, x, f"attn_{part}"), positions) for part in "qkv")
        if "attn_q_norm.weight" in layer:
            q = self.norm_of(q, layer["attn_q_norm.weight"])
            k = self.norm_of(k, layer["attn_k_norm.weight"])
        angles = positions.to(x.device), layer["rope_frequencies"]
        q, k = (ad.rope(part, *angles, interleaved=self.settings.interleaved) for part in (q, k))
        return ad.linear(self.attend((q, k, v), positions, cache), layer["attn_output.weight"])


def _project(layer: Layer, x: ad.Tensor, name: str) -> ad.Tensor:
    bias = layer.get(f"{name}.bias")
    return ad.linear(x, layer[f"{name}.weight"], None if bias is None else bias.astype(x.dtype))
