"""A BERT encoder with mean pooling, in anydevice's public ops."""

import json
from pathlib import Path

import anydevice as ad


class Bert:
    def __init__(self, weights: Path, config: ad.DeviceConfig) -> None:
        settings = json.loads(weights.with_name("config.json").read_text())
        self.layers: int = settings["num_hidden_layers"]
        self.heads: int = settings["num_attention_heads"]
        self.eps: float = settings["layer_norm_eps"]
        self.weights = ad.load_safetensors(weights, config)
        self.device = self.weights["embeddings.word_embeddings.weight"].device

    def linear(self, name: str, x: ad.Tensor, gelu: bool = False) -> ad.Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return ad.linear(x, weight, bias, activation="gelu" if gelu else None)

    def add_and_norm(self, name: str, x: ad.Tensor, other: ad.Tensor) -> ad.Tensor:
        weight, bias = (
            self.weights[f"{name}.LayerNorm.weight"],
            self.weights[f"{name}.LayerNorm.bias"],
        )
        return ad.layer_norm(ad.add(x, other, out=x), weight, bias, eps=self.eps)

    def attend(self, name: str, x: ad.Tensor, mask: ad.Tensor) -> ad.Tensor:
        def by_head(t: ad.Tensor) -> ad.Tensor:
            return t.reshape(*x.shape[:2], self.heads, -1).permute(0, 2, 1, 3)

        q, k, v = (by_head(self.linear(f"{name}.{part}", x)) for part in ("query", "key", "value"))
        # Writing through a view leaves the heads side by side, with no copy afterwards.
        joined = ad.zeros(x.shape, x.dtype, x.device)
        ad.attention(q, k, v, mask[:, None, None], out=by_head(joined))
        return joined

    def embed(self, ids: ad.Tensor, mask: ad.Tensor) -> ad.Tensor:
        """Unit vectors for (batch, length) token ids, where the bool `mask` marks real ones."""
        # The ids stay on the host, where `take` can check them without waiting for a GPU.
        mask = mask.to(self.device)
        table = "embeddings.{}_embeddings.weight".format
        extra = (
            self.weights[table("position")][: ids.shape[1]] + self.weights[table("token_type")][0]
        )
        x = self.add_and_norm("embeddings", ad.take(self.weights[table("word")], ids), extra)
        for number in range(self.layers):
            layer = f"encoder.layer.{number}"
            y = self.linear(
                f"{layer}.attention.output.dense", self.attend(f"{layer}.attention.self", x, mask)
            )
            x = self.add_and_norm(f"{layer}.attention.output", y, x)
            y = self.linear(
                f"{layer}.output.dense", self.linear(f"{layer}.intermediate.dense", x, gelu=True)
            )
            x = self.add_and_norm(f"{layer}.output", y, x)
        # The sum over real tokens has the direction of their mean.
        total = (mask.astype(x.dtype)[:, None] @ x)[:, 0]
        return total / ad.sqrt(ad.sum(total * total, axis=-1, keepdims=True))
