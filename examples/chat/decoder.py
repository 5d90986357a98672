"""What all the architectures share: a cache of keys and values, and a recorded step over it."""

from abc import ABC, abstractmethod
from typing import Any

import anydevice as ad
from checkpoint import Checkpoint
from precision import FEW_ROWS, half_of, with_tensor_cores

# What one layer keeps of earlier tokens. The first axis of each part is for the sequences.
Cache = list[ad.Tensor]


class Layer(dict[str, Any]):
    """One block's weights by name. It runs on their device."""

    def __init__(self, number: int, device: ad.Device, weights: dict[str, Any]) -> None:
        super().__init__(weights)
        self.number, self.device = number, device
        # The dtype of a prompt's activations, where that is not float32.
        self.half: str | None = None


class Decoder(ABC):
    def __init__(self, model: Checkpoint, capacity: int, sequences: int = 1) -> None:
        """Each sequence may have `capacity` tokens, or the context length if that is less."""
        self.settings = settings = model.settings
        self.lengths, self.capacity = [0] * sequences, min(capacity, settings.context)
        # A rank of a cluster has only some of the weights.
        self.weights = weights = model.weights
        self.layers: list[Layer] = []
        for number in range(settings.layers):
            prefix = f"blk.{number}."
            own = {n.removeprefix(prefix): w for n, w in weights.items() if n.startswith(prefix)}
            self.layers += [Layer(number, own["attn_norm.weight"].device, own)] if own else []
        self.devices = [layer.device for layer in self.layers]
        self.tensor_cores = with_tensor_cores(self.devices)
        for layer in self.layers:
            if layer.device in self.tensor_cores:
                layer.half = half_of(layer, settings.is_gemma)
        self.caches = [self.new_cache(layer) for layer in self.layers]
        # With the logits on the host, a GPU is waited for once, at the end of a step.
        self.logits_device: ad.Device | str = "cpu"
        # After the first two tokens, each replays the ops that those made.
        self.step = ad.record(self._step)

    @abstractmethod
    def block(self, layer: Layer, x: ad.Tensor, positions: ad.Tensor, cache: Cache) -> ad.Tensor:
        """Takes a row for each token through one layer."""

    def forward(self, tokens: ad.Tensor, positions: ad.Tensor, caches: list[Cache]) -> ad.Tensor:
        """Takes host tensors of (sequences, count), and gives logits of (sequences, words)."""
        x = self.blocks(self.embed(tokens), positions, caches)
        return self.score(self.final_norm(x.reshape(*tokens.shape, -1)[:, -1]))

    def embed(self, tokens: ad.Tensor) -> ad.Tensor:
        return ad.take(self.weights["token_embd.weight"], tokens.reshape(-1)).astype("float32")

    def blocks(self, x: ad.Tensor, positions: ad.Tensor, caches: list[Cache]) -> ad.Tensor:
        for layer, cache in zip(self.layers, caches, strict=True):
            x = self.block(layer, x.to(layer.device), positions, cache)
        return x

    def final_norm(self, x: ad.Tensor) -> ad.Tensor:
        weight = self.weights["output_norm.weight"]
        return self.norm_of(x.to(weight.device), weight)

    def score(self, x: ad.Tensor) -> ad.Tensor:
        head = self.weights["output.weight"]
        return ad.linear(x.to(head.device), head)

    def new_cache(self, layer: Layer) -> Cache:
        """Room for a layer's keys and its values."""
        settings = self.settings
        shape = (len(self.lengths), settings.key_heads, self.capacity, settings.head_size)
        return [ad.empty(shape, layer.half or settings.cache_dtype, layer.device) for _ in "kv"]

    def branch(self, layer: Layer, x: ad.Tensor, norm: str) -> ad.Tensor:
        """The input of a part of a layer. The sum of the parts' results stays float32."""
        x = self.norm_of(x, layer[norm])
        return x.astype(layer.half) if layer.half and x.shape[0] > FEW_ROWS else x

    def norm_of(self, x: ad.Tensor, weight: ad.Tensor) -> ad.Tensor:
        return ad.rms_norm(x, weight.astype(x.dtype), eps=self.settings.eps)

    def rewind(self, length: int) -> None:
        """Forgets the first sequence's tokens past `length`, and more if the cache needs that."""
        self.lengths[0] = length

    def logits(self, tokens: list[int], sequence: int = 0) -> ad.Tensor:
        """Takes the next tokens of one sequence, and scores each token that could follow them."""
        start = self.lengths[sequence]
        end = self.within_capacity(start + len(tokens))
        given = ad.asarray([tokens]), ad.arange(start, end).reshape(1, -1)
        if len(self.lengths) == 1:
            logits = self.step(*given)
        else:
            rows = [[part[sequence : sequence + 1] for part in cache] for cache in self.caches]
            logits = self.forward(*given, rows).to(self.logits_device)
        self.lengths[sequence] = end
        return logits[0]

    def logits_of_each(self, tokens: list[int | None]) -> ad.Tensor:
        """Takes a token for each sequence, or None for one that has ended."""
        pairs = list(zip(tokens, self.lengths, strict=True))
        ends = [self.within_capacity(length + (token is not None)) for token, length in pairs]
        # A sequence that has ended goes back to its start, where it costs the least.
        positions = [[0 if token is None else length] for token, length in pairs]
        logits = self.step(ad.asarray([[token or 0] for token in tokens]), ad.asarray(positions))
        self.lengths = [0 if t is None else end for t, end in zip(tokens, ends, strict=True)]
        return logits

    def heads(self, x: ad.Tensor, positions: ad.Tensor) -> ad.Tensor:
        """Views a row for each token as (sequences, heads, count, head size)."""
        return x.reshape(*positions.shape, -1, self.settings.head_size).permute(0, 2, 1, 3)

    def attend(
        self, qkv: tuple[ad.Tensor, ...], positions: ad.Tensor, cache: Cache, **options: Any
    ) -> ad.Tensor:
        """Stores the new keys and values, and gives a row of mixed values for each token."""
        sequences, count = positions.shape
        for stored, new in zip(cache, qkv[1:], strict=True):
            ad.put_along_axis(stored, positions.reshape(sequences, 1, count, 1), new, axis=2)
        q = qkv[0]
        if q.device in self.tensor_cores and count > FEW_ROWS:
            q = q.astype(cache[0].dtype)
        mixed = ad.attention(q, *cache, lengths=positions[:, -1] + 1, causal=True, **options)
        return mixed.permute(0, 2, 1, 3).astype(qkv[0].dtype).reshape(sequences * count, -1)

    def _step(self, tokens: ad.Tensor, positions: ad.Tensor) -> ad.Tensor:
        return self.forward(tokens, positions, self.caches).to(self.logits_device)

    def within_capacity(self, length: int) -> int:
        if length > self.capacity:
            at_limit = self.capacity == self.settings.context
            limit = "model's context length" if at_limit else "cache's capacity"
            raise ValueError(f"{length} tokens are more than the {limit} of {self.capacity}")
        return length
