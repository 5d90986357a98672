"""Qwen3.5: most layers keep a state by the gated delta rule, and the rest gate their attention."""

import anydevice as ad
from decoder import Cache, Layer
from llama import Llama
from settings import Recurrence
from tensor_names import JOINED


class Qwen35(Llama):
    SECOND_NORM = "post_attention_norm.weight"

    def new_cache(self, layer: Layer) -> Cache:
        """A recurrent layer keeps its convolution's last inputs, and its state."""
        if not (sizes := self.settings.recurrence_of(layer.number)):
            return super().new_cache(layer)
        shapes = (sizes.channels, sizes.taps), (sizes.heads, sizes.key_size, sizes.value_size)
        return [ad.zeros((len(self.lengths), *s), "float32", layer.device) for s in shapes]

    def rewind(self, length: int) -> None:
        """A state cannot give a token back, so the text is then read again from its start."""
        if 0 < length == self.lengths[0]:
            return
        self.lengths[0] = 0
        for layer, cache in zip(self.layers, self.caches, strict=True):
            for part in cache if self.settings.recurrence_of(layer.number) else []:
                part[0] = 0

    def mix(self, layer: Layer, x: ad.Tensor, positions: ad.Tensor, cache: Cache) -> ad.Tensor:
        if "ssm_a" in layer and (sizes := self.settings.recurrence):
            return self._recur(layer, x.reshape(*positions.shape, -1), sizes, cache)
        q, k, v = (self.heads(ad.linear(x, layer[f"attn_{p}.weight"]), positions) for p in "qkv")
        q, gate = q[:, ::2], q[:, 1::2].permute(0, 2, 1, 3).reshape(x.shape[0], -1)
        q = self.norm_of(q, layer["attn_q_norm.weight"])
        k = self.norm_of(k, layer["attn_k_norm.weight"])
        q, k = (ad.rope(part, positions.to(x.device), layer["rope_frequencies"]) for part in (q, k))
        mixed = self.attend((q, k, v), positions, cache) * ad.sigmoid(gate)
        return ad.linear(mixed, layer["attn_output.weight"])

    def _recur(self, layer: Layer, x: ad.Tensor, sizes: Recurrence, cache: Cache) -> ad.Tensor:
        (sequences, count, _), (earlier, state) = x.shape, cache
        qkv, gate = _project(layer, x, "attn_qkv_gate", sizes.channels)
        qkv = ad.concat([earlier[..., 1:], qkv.permute(0, 2, 1)], axis=2)
        earlier[...] = qkv[..., -sizes.taps :]
        filters = layer["ssm_conv1d.weight"].reshape(sizes.channels, 1, -1).astype("float32")
        qkv = ad.conv(qkv, filters, groups=sizes.channels, activation=self.settings.activation)
        keys = 2 * sizes.key_heads * sizes.key_size
        qk = qkv[:, :keys].reshape(sequences, -1, sizes.key_size, count).permute(0, 1, 3, 2)
        v = qkv[:, keys:].reshape(sequences, sizes.heads, -1, count).permute(0, 1, 3, 2)
        # Each query and key gets a length of one.
        qk = ad.rms_norm(qk, eps=1e-6 / sizes.key_size) * sizes.key_size**-0.5
        q, k = qk[:, : sizes.key_heads], qk[:, sizes.key_heads :]
        if sizes.tiled and sizes.heads > sizes.key_heads:
            q, k = (ad.concat([p] * (sizes.heads // sizes.key_heads), axis=1) for p in (q, k))
        beta, alpha = _project(layer, x, "ssm_beta_alpha", sizes.heads)
        alpha = alpha + layer["ssm_dt.bias"]
        decay = layer["ssm_a"] * ad.logaddexp(alpha, 0)
        decay, beta = decay.permute(0, 2, 1), ad.sigmoid(beta).permute(0, 2, 1)
        mixed = ad.gated_delta_rule(q, k, v, decay, beta, state).permute(0, 2, 1, 3)
        mixed = self.norm_of(mixed, layer["ssm_norm.weight"]).reshape(gate.shape) * ad.silu(gate)
        return ad.linear(
            mixed.astype(x.dtype).reshape(sequences * count, -1), layer["ssm_out.weight"]
        )


def _project(layer: Layer, x: ad.Tensor, pair: str, first: int) -> list[ad.Tensor]:
    """The float32 products with a pair of weights, which the file holds joined or apart."""
    if f"{pair}.weight" not in layer:
        return [ad.linear(x, layer[f"{name}.weight"]).astype("float32") for name in JOINED[pair]]
    both = ad.linear(x, layer[f"{pair}.weight"]).astype("float32")
    return [both[..., :first], both[..., first:]]
