"""Gemma 2, which caps its scores; and Gemma 3, which normalizes each head's query and key."""

import anydevice as ad
from decoder import Cache, Decoder, Layer


class Gemma(Decoder):
    def embed(self, tokens: ad.Tensor) -> ad.Tensor:
        return super().embed(tokens) * self.settings.width**0.5

    def block(self, layer: Layer, x: ad.Tensor, positions: ad.Tensor, cache: Cache) -> ad.Tensor:
        h = self._attention(layer, self.branch(layer, x, "attn_norm.weight"), positions, cache)
        x = x + self.norm_of(h.astype("float32"), layer["post_attention_norm.weight"])
        h = self.branch(layer, x, "ffn_norm.weight")
        gate = ad.gelu(ad.linear(h, layer["ffn_gate.weight"]), approximate="tanh")
        h = ad.linear(gate * ad.linear(h, layer["ffn_up.weight"]), layer["ffn_down.weight"])
        return x + self.norm_of(h.astype("float32"), layer["post_ffw_norm.weight"])

    def score(self, x: ad.Tensor) -> ad.Tensor:
        logits = super().score(x)
        return ad.tanh(logits / cap) * cap if (cap := self.settings.logit_cap) else logits

    def _attention(
        self, layer: Layer, x: ad.Tensor, positions: ad.Tensor, cache: Cache
    ) -> ad.Tensor:
        slides = self.settings.is_sliding(layer.number)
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
