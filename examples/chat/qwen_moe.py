"""Qwen3-MoE: Qwen3, in which each token goes through a few of many small feed-forward networks."""

import anydevice as ad
from decoder import Layer
from llama import Llama


class QwenMoe(Llama):
    def feed_forward(self, layer: Layer, x: ad.Tensor) -> ad.Tensor:
        settings, rows = self.settings, x[:, None]
        shares = ad.softmax(ad.linear(x, layer["ffn_gate_inp.weight"]))
        shares, chosen = ad.top_k(shares, settings.chosen_experts)
        if settings.normalizes_shares:
            shares = shares / ad.sum(shares, axis=-1, keepdims=True)
        gate, up, down = (layer[f"ffn_{name}_exps.weight"] for name in ("gate", "up", "down"))
        h = ad.linear(rows, gate, experts=chosen, activation=settings.activation)
        h = ad.linear(h * ad.linear(rows, up, experts=chosen), down, experts=chosen)
        return ad.sum(h * shares[..., None], axis=1)
