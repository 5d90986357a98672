"""Gemma 2, which caps its scores; and Gemma 3, which normalizes each head's query and key."""

from typing import Any

import anydevice as ad
from decoder import Cache, Decoder


class Gemma(Decoder):
    def forward(self, tokens: ad.Tensor, positions: ad.Tensor, caches: list[Cache]) -> ad.Tensor:
        settings = self.settings
        x = ad.take(self.embedding, tokens.reshape(-1)).astype("float32") * settings.width**0.5
        for number, (layer, cache) in enumerate(zip(self.layers, caches, strict=True)):
            x = x.to(self.devices[number])
            h = self.branch(layer, x, "attn_norm.weight")
            h = self._attention(layer, h, positions, cache, settings.is_sliding(number))
            x = x + self.norm_of(h.astype("float32"), layer["post_attention_norm.weight"])
            h = self.branch(layer, x, "ffn_norm.weight")
            gate = ad.gelu(ad.linear(h, layer["ffn_gate.weight"]), approximate="tanh")
            h = ad.linear(gate * ad.linear(h, layer["ffn_up.weight"]), layer["ffn_down.weight"])
            x = x + self.norm_of(h.astype("float32"), layer["post_ffw_norm.weight"])
        last = x.reshape(*tokens.shape, -1)[:, -1].to(self.norm.device)
        logits = ad.linear(self.norm_of(last, self.norm).to(self.head.device), self.head)
        return ad.tanh(logits / cap) * cap if (cap := settings.logit_cap) else logits

    def _attention(
        self, layer: dict[str, Any], x: ad.Tensor, positions: ad.Tensor, cache: Cache, slides: bool
    ) -> ad.Tensor:
        q, k, v = (
            self.heads(ad.linear(x, layer[f"{name}.weight"]), positions)
            for name in ("attn_q", "attn_k", "attn_v")
        )
        if self.settings.architecture == "gemma3":
            q = self.norm_of(q, layer["attn_q_norm.weight"])
            k = self.norm_of(k, layer["attn_k_norm.weight"])
        q, k = (ad.rope(part, positions.to(x.device), layer["rope_frequencies"]) for part in (q, k))
        mixed = self.attend(
            (q, k, v),
            positions,
            cache,
            scale=self.settings.attention_scale,
            softcap=self.settings.attention_cap,
            window=(self.settings.window - 1, None) if slides else None,
        )
        return ad.linear(mixed, layer["attn_output.weight"])
