"""A Llama-family language model, from a GGUF file or from transformers' safetensors."""

import anydevice as ad
from checkpoint import Checkpoint


class Llama:
    def __init__(self, model: Checkpoint, capacity: int) -> None:
        """The cache holds `capacity` tokens, or the model's context length if that is less."""
        self.settings = settings = model.settings
        self.length, self.capacity = 0, min(capacity, settings.context)
        self.embedding = model.weights["token_embd.weight"]
        self.norm, self.head = model.weights["output_norm.weight"], model.weights["output.weight"]
        self.layers = [
            {
                name.removeprefix(prefix): weight
                for name, weight in model.weights.items()
                if name.startswith(prefix)
            }
            for prefix in (f"blk.{number}." for number in range(settings.layers))
        ]
        # Each layer runs where its weights are.
        self.devices = [layer["attn_norm.weight"].device for layer in self.layers]
        self.frequencies = {device: model.frequencies.to(device) for device in self.devices}
        shape = (1, settings.key_heads, self.capacity, settings.head_size)
        self.caches = [
            [ad.empty(shape, settings.cache_dtype, device) for _ in "kv"] for device in self.devices
        ]
        # After the first two tokens, each replays the ops that those made.
        self.step = ad.record(self._step)

    def logits(self, tokens: list[int]) -> ad.Tensor:
        """Takes the next tokens, and scores each one that could follow them."""
        start, end = self.length, self.length + len(tokens)
        if end > self.capacity:
            at_limit = self.capacity == self.settings.context
            limit = "model's context length" if at_limit else "cache's capacity"
            raise ValueError(f"{end} tokens are more than the {limit} of {self.capacity}")
        logits = self.step(ad.asarray(tokens), ad.arange(start, end))
        self.length = end
        return logits

    def _step(self, tokens: ad.Tensor, positions: ad.Tensor) -> ad.Tensor:
        """The arguments and the result are on the host, so a GPU is waited for only at the end."""
        x = ad.take(self.embedding, tokens).astype("float32")
        for layer, cache, device in zip(self.layers, self.caches, self.devices, strict=True):
            x = x.to(device)
            x = x + self._attend(layer, cache, self._norm(x, layer["attn_norm.weight"]), positions)
            h = self._norm(x, layer["ffn_norm.weight"])
            gate = ad.linear(h, layer["ffn_gate.weight"], activation=self.settings.activation)
            x = x + ad.linear(gate * ad.linear(h, layer["ffn_up.weight"]), layer["ffn_down.weight"])
        last = self._norm(x[-1].to(self.norm.device), self.norm)
        return ad.linear(last.to(self.head.device), self.head).to("cpu")

    def _norm(self, x: ad.Tensor, weight: ad.Tensor) -> ad.Tensor:
        return ad.rms_norm(x, weight, eps=self.settings.eps)

    def _attend(
        self, layer: dict, cache: list[ad.Tensor], x: ad.Tensor, positions: ad.Tensor
    ) -> ad.Tensor:
        count = x.shape[0]
        q, k, v = (
            ad.linear(x, layer[name])
            .reshape(1, count, -1, self.settings.head_size)
            .permute(0, 2, 1, 3)
            for name in ("attn_q.weight", "attn_k.weight", "attn_v.weight")
        )
        angles = positions.to(x.device), self.frequencies[x.device]
        q, k = (ad.rope(part, *angles, interleaved=self.settings.interleaved) for part in (q, k))
        for stored, new in zip(cache, (k, v), strict=True):
            ad.put_along_axis(stored, positions.reshape(1, 1, count, 1), new, axis=2)
        mixed = ad.attention(q, *cache, lengths=positions[-1] + 1, causal=True)
        return ad.linear(mixed.permute(0, 2, 1, 3).reshape(count, -1), layer["attn_output.weight"])
