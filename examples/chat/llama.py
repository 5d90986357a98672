"""Llama; Qwen2, which adds biases; and Qwen3, which normalizes each head's query and key."""

from typing import Any

import anydevice as ad
from decoder import Cache, Decoder


class Llama(Decoder):
    SECOND_NORM = "ffn_norm.weight"

    def forward(self, tokens: ad.Tensor, positions: ad.Tensor, caches: list[Cache]) -> ad.Tensor:
        x = ad.take(self.embedding, tokens.reshape(-1)).astype("float32")
        for layer, cache, device in zip(self.layers, caches, self.devices, strict=True):
            x = x.to(device)
            h = self._norm(x, layer["attn_norm.weight"])
            x = x + self.mix(layer, h, positions, cache)
            x = x + self.feed_forward(layer, self._norm(x, layer[self.SECOND_NORM]))
        last = x.reshape(*tokens.shape, -1)[:, -1].to(self.norm.device)
        return ad.linear(self._norm(last, self.norm).to(self.head.device), self.head)

    def feed_forward(self, layer: dict[str, Any], x: ad.Tensor) -> ad.Tensor:
        gate = ad.linear(x, layer["ffn_gate.weight"], activation=self.settings.activation)
        return ad.linear(gate * ad.linear(x, layer["ffn_up.weight"]), layer["ffn_down.weight"])

    def _norm(self, x: ad.Tensor, weight: ad.Tensor) -> ad.Tensor:
        return ad.rms_norm(x, weight, eps=self.settings.eps)

    def mix(
        self, layer: dict[str, Any], x: ad.Tensor, positions: ad.Tensor, cache: Cache
    ) -> ad.Tensor:
        q, k, v = (
            self.heads(ad.linear(x, layer[f"{name}.weight"], layer.get(f"{name}.bias")), positions)
            for name in ("attn_q", "attn_k", "attn_v")
        )
        if "attn_q_norm.weight" in layer:
            q = self._norm(q, layer["attn_q_norm.weight"])
            k = self._norm(k, layer["attn_k_norm.weight"])
        angles = positions.to(x.device), layer["rope_frequencies"]
        q, k = (ad.rope(part, *angles, interleaved=self.settings.interleaved) for part in (q, k))
        return ad.linear(self.attend((q, k, v), positions, cache), layer["attn_output.weight"])
