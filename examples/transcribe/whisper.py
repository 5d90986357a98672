"""Whisper, with transformers' names for the weights."""

from typing import Any

import anydevice as ad


class Whisper:
    def __init__(self, weights: dict[str, ad.Tensor], config: dict[str, Any]) -> None:
        self.weights = {name.removeprefix("model."): weight for name, weight in weights.items()}
        self.embedding = self.weights["decoder.embed_tokens.weight"]
        self.head_size = config["d_model"] // config["decoder_attention_heads"]
        self.encoder = [f"encoder.layers.{n}" for n in range(config["encoder_layers"])]
        self.decoder = [f"decoder.layers.{n}" for n in range(config["decoder_layers"])]

        def caches(capacity: int) -> list[list[ad.Tensor]]:
            shape = (1, config["decoder_attention_heads"], capacity, self.head_size)
            return [
                [ad.zeros(shape, device=self.embedding.device) for _ in "kv"] for _ in self.decoder
            ]

        # Each decoder layer's keys and values, of the text so far and of the sound.
        self.of_text = caches(config["max_target_positions"])
        self.of_sound = caches(config["max_source_positions"])
        self.step = ad.record(self._step)

    def encode(self, spectrogram: ad.Tensor) -> ad.Tensor:
        x = ad.conv(spectrogram, *self._pair("encoder.conv1"), padding=1, activation="gelu")
        x = ad.conv(x, *self._pair("encoder.conv2"), stride=2, padding=1, activation="gelu")
        x = x[0].permute(1, 0) + self.weights["encoder.embed_positions.weight"]
        for layer in self.encoder:
            h, name = self._norm(x, f"{layer}.self_attn_layer_norm"), f"{layer}.self_attn"
            x = x + self._attend(h, name, [self._heads(h, name, part) for part in "kv"])
            x = x + self._feed_forward(x, layer)
        return self._norm(x, "encoder.layer_norm")

    def listen(self, spectrogram: ad.Tensor) -> None:
        """Takes the sound that the next tokens are about."""
        x = self.encode(spectrogram)
        for layer, cache in zip(self.decoder, self.of_sound, strict=True):
            for stored, part in zip(cache, "kv", strict=True):
                stored[...] = self._heads(x, f"{layer}.encoder_attn", part)

    def logits(self, token: int, position: int) -> ad.Tensor:
        """Scores each token that could follow this one."""
        return self.step(ad.asarray([token]), ad.asarray([position]))

    def _step(self, token: ad.Tensor, position: ad.Tensor) -> ad.Tensor:
        x = ad.take(self.embedding, token)
        x = x + ad.take(self.weights["decoder.embed_positions.weight"], position)
        for layer, text, sound in zip(self.decoder, self.of_text, self.of_sound, strict=True):
            h, name = self._norm(x, f"{layer}.self_attn_layer_norm"), f"{layer}.self_attn"
            for stored, part in zip(text, "kv", strict=True):
                new = self._heads(h, name, part)
                ad.put_along_axis(stored, position.reshape(1, 1, 1, 1), new, axis=2)
            x = x + self._attend(h, name, text, lengths=position + 1)
            h = self._norm(x, f"{layer}.encoder_attn_layer_norm")
            x = x + self._attend(h, f"{layer}.encoder_attn", sound)
            x = x + self._feed_forward(x, layer)
        return ad.linear(self._norm(x, "decoder.layer_norm"), self.embedding)[0]

    def _pair(self, name: str) -> tuple[ad.Tensor, ad.Tensor | None]:
        return self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")

    def _norm(self, x: ad.Tensor, name: str) -> ad.Tensor:
        return ad.layer_norm(x, *self._pair(name))

    def _heads(self, x: ad.Tensor, name: str, part: str) -> ad.Tensor:
        rows = ad.linear(x, *self._pair(f"{name}.{part}_proj"))
        return rows.reshape(1, x.shape[0], -1, self.head_size).permute(0, 2, 1, 3)

    def _attend(self, x: ad.Tensor, name: str, kv: list[ad.Tensor], **options: Any) -> ad.Tensor:
        mixed = ad.attention(self._heads(x, name, "q"), *kv, **options).permute(0, 2, 1, 3)
        return ad.linear(mixed.reshape(x.shape), *self._pair(f"{name}.out_proj"))

    def _feed_forward(self, x: ad.Tensor, layer: str) -> ad.Tensor:
        h = self._norm(x, f"{layer}.final_layer_norm")
        h = ad.linear(h, *self._pair(f"{layer}.fc1"), activation="gelu")
        return ad.linear(h, *self._pair(f"{layer}.fc2"))
