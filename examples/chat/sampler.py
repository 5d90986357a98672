"""Draws each token at random, on the device that has the logits."""

import math

import anydevice as ad


class Sampler:
    def __init__(
        self, generator: ad.Generator, temperature: float, top_k: int, top_p: float
    ) -> None:
        """Of the `top_k` likeliest, it draws among the fewest whose share reaches `top_p`."""
        self.generator, self.temperature = generator, temperature
        self.top_k, self.top_p = top_k, top_p
        self.draw = ad.record(self._draw)

    def _draw(self, logits: ad.Tensor) -> ad.Tensor:
        scores, tokens = ad.top_k(logits, min(self.top_k, logits.shape[0]))
        scores = (scores - scores[0]) / self.temperature
        shares = ad.softmax(scores)
        scores = ad.where(ad.cumulative_sum(shares) - shares < self.top_p, scores, -math.inf)
        # With Gumbel noise added, each score is the largest as often as its softmax says.
        noise = -ad.log(-ad.log(self.generator.uniform(scores.shape)))
        return ad.take(tokens, ad.argmax(scores + noise))
