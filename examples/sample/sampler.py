"""Choosing a language model's next token, without leaving the device."""

from dataclasses import dataclass

import anydevice as ad


@dataclass
class Sampler:
    temperature: float = 0.8
    top_k: int = 40
    top_p: float = 0.95
    penalty: float = 1.3

    def __post_init__(self) -> None:
        if not (self.temperature > 0 and self.top_k > 0 and self.top_p > 0 and self.penalty > 0):
            raise ValueError("the temperature, top-k, top-p and penalty must be above 0")

    def sample(self, logits: ad.Tensor, history: list[int], chance: float) -> ad.Tensor:
        """The token for a random number from 0 to 1. Nothing here waits for the device."""
        logits = ad.asarray(logits, "float32", copy=True)
        seen = logits[history]
        logits[history] = ad.where(seen > 0, seen / self.penalty, seen * self.penalty)

        best, tokens = ad.top_k(logits, min(self.top_k, logits.size))
        totals = ad.cumulative_sum(ad.softmax(best / self.temperature), include_initial=True)
        before, after = totals[:-1], totals[1:]
        # The fewest tokens that together reach top_p. The first is always one of them.
        kept = before < self.top_p
        threshold = ad.max(ad.where(kept, after, 0)) * chance
        choice = ad.sum(kept[1:] & (before[1:] < threshold))
        # `tokens[choice]` would wait, to check the index.
        return ad.max(ad.where(ad.arange(tokens.size, device=tokens.device) == choice, tokens, 0))
