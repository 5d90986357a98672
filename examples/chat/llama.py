"""A Llama-family language model, from a GGUF file or from transformers' safetensors."""

import anydevice as ad
from checkpoint import Checkpoint


class Llama:
    def __init__(self, checkpoint: Checkpoint, capacity: int) -> None:
        """`capacity` is the most tokens that it will be given in all."""
        self.model = model = checkpoint
        self.length = 0
        self.embedding = model.weights["token_embd.weight"]
        self.layers = [
            {
                name.removeprefix(prefix): weight
                for name, weight in model.weights.items()
                if name.startswith(prefix)
            }
            for prefix in (f"blk.{number}." for number in range(model.layers))
        ]
        self.frequencies = ad.asarray(model.frequencies, "float32", self.embedding.device)
        shape = (1, model.key_heads, capacity, model.head_size)
        self.caches = [
            [ad.empty(shape, model.cache_dtype, self.embedding.device) for _ in "kv"]
            for _ in self.layers
        ]

    def logits(self, tokens: list[int]) -> ad.Tensor:
        """Takes the next tokens, and scores each one that could follow them."""
        start, end = self.length, self.length + len(tokens)
        positions = ad.arange(start, end, device=self.embedding.device)
        x = ad.take(self.embedding, tokens).astype("float32")
        for layer, cache in zip(self.layers, self.caches, strict=True):
            x += self._attend(layer, cache, self._norm(x, layer["attn_norm.weight"]), positions)
            h = self._norm(x, layer["ffn_norm.weight"])
            gated = ad.linear(h, layer["ffn_gate.weight"], activation="silu")
            gated *= ad.linear(h, layer["ffn_up.weight"])
            x += ad.linear(gated, layer["ffn_down.weight"])
        self.length = end
        h = self._norm(x[-1], self.model.weights["output_norm.weight"])
        return ad.linear(h, self.model.weights.get("output.weight", self.embedding))

    def _norm(self, x: ad.Tensor, weight: ad.Tensor) -> ad.Tensor:
        return ad.rms_norm(x, weight, eps=self.model.eps)

    def _attend(
        self, layer: dict, cache: list[ad.Tensor], x: ad.Tensor, positions: ad.Tensor
    ) -> ad.Tensor:
        count = x.shape[0]
        start, end = self.length, self.length + count
        q, k, v = (
            ad.linear(x, layer[name])
            .reshape(1, count, -1, self.model.head_size)
            .permute(0, 2, 1, 3)
            for name in ("attn_q.weight", "attn_k.weight", "attn_v.weight")
        )
        for part in q, k:
            ad.rope(part, positions, self.frequencies, interleaved=self.model.interleaved, out=part)
        keys, values = cache
        keys[:, :, start:end] = k
        values[:, :, start:end] = v
        mixed = ad.attention(q, keys[:, :, :end], values[:, :, :end], causal=True)
        return ad.linear(mixed.permute(0, 2, 1, 3).reshape(count, -1), layer["attn_output.weight"])
