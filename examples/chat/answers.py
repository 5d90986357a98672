"""Generates answers token by token: one at a time over a reused cache, or several as a batch."""

from collections.abc import Iterator

from chooser import Chooser
from decoder import Decoder


class Conversation:
    def __init__(self, decoder: Decoder, chooser: Chooser) -> None:
        self.decoder, self.chooser = decoder, chooser
        # The cache has the first `decoder.lengths[0]` of these.
        self.tokens: list[int] = []

    def answer(self, text: list[int], most: int) -> Iterator[int]:
        """Takes the whole conversation so far, and computes only what the cache does not have.

        A template may rewrite earlier turns, so the cache is kept as far as the tokens agree.
        """
        decoder, kept = self.decoder, 0
        while kept < min(decoder.lengths[0], len(text) - 1) and text[kept] == self.tokens[kept]:
            kept += 1
        decoder.rewind(kept)
        self.tokens = list(text)
        for _ in range(most):
            logits = decoder.logits(self.tokens[decoder.lengths[0] :])
            if (token := self.chooser.choose(logits, self.tokens)) in self.chooser.end_tokens:
                return
            self.tokens.append(token)
            yield token


def of_batch(
    decoder: Decoder, chooser: Chooser, prompts: list[list[int]], most: int
) -> list[list[int]]:
    """Reads each prompt by itself, so none is padded. Then each step serves all the answers."""
    answers: list[list[int]] = [[] for _ in prompts]
    # Each sequence's newest token, or None once it has ended.
    newest: list[int | None] = [prompt[-1] for prompt in prompts]
    for sequence, prompt in enumerate(prompts):
        if len(prompt) > 1 and most:
            decoder.logits(prompt[:-1], sequence)
    for _ in range(most):
        logits = decoder.logits_of_each(newest)
        for sequence, (prompt, answer) in enumerate(zip(prompts, answers, strict=True)):
            if newest[sequence] is not None:
                token = chooser.choose(logits[sequence], prompt + answer)
                newest[sequence] = None if token in chooser.end_tokens else token
                if token not in chooser.end_tokens:
                    answer.append(token)
        if all(token is None for token in newest):
            break
    return answers
