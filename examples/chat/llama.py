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
        # Each layer runs where its weights are.
        self.devices = [layer["attn_norm.weight"].device for layer in self.layers]
        self.frequencies = {device: model.frequencies.to(device) for device in self.devices}
        shape = (1, model.key_heads, capacity, model.head_size)
        self.caches = [
            [ad.empty(shape, model.cache_dtype, device) for _ in "kv"] for device in self.devices
        ]

    def logits(self, tokens: list[int]) -> ad.Tensor:
        """Takes the next tokens, and scores each one that could follow them."""
        start, end = self.length, self.length + len(tokens)
        x, device = ad.take(self.embedding, tokens).astype("float32"), None
        for layer, cache, own in zip(self.layers, self.caches, self.devices, strict=True):
            if own != device:
                x, positions, device = x.to(own), ad.arange(start, end, device=own), own
            x += self._attend(layer, cache, self._norm(x, layer["attn_norm.weight"]), positions)
            h = self._norm(x, layer["ffn_norm.weight"])
            gated = ad.linear(h, layer["ffn_gate.weight"], activation="silu")
            gated *= ad.linear(h, layer["ffn_up.weight"])
            x += ad.linear(gated, layer["ffn_down.weight"])
        self.length = end
        norm = self.model.weights["output_norm.weight"]
        head = self.model.weights.get("output.weight", self.embedding)
        return ad.linear(self._norm(x[-1].to(norm.device), norm).to(head.device), head)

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
        frequencies = self.frequencies[x.device]
        for part in q, k:
            ad.rope(part, positions, frequencies, interleaved=self.model.interleaved, out=part)
        keys, values = cache
        keys[:, :, start:end] = k
        values[:, :, start:end] = v
        mixed = ad.attention(q, keys[:, :, :end], values[:, :, :end], causal=True)
        return ad.linear(mixed.permute(0, 2, 1, 3).reshape(count, -1), layer["attn_output.weight"])
