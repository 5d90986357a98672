"""Takes each step of a model through the ranks that hold its parts."""

from collections.abc import Iterator

import anydevice as ad
from chooser import Chooser
from decoder import Decoder
from mpi4py import MPI


class Pipeline:
    """Every rank makes one, and then the same calls."""

    def __init__(self, decoder: Decoder, world: MPI.Intracomm) -> None:
        self.decoder, self.world = decoder, world
        layers = world.allgather([layer.number for layer in decoder.layers])
        if [number for own in layers for number in own] != list(range(decoder.settings.layers)):
            raise ValueError(f"the model does not have all its {decoder.settings.layers} blocks")
        self.block_ranks = [rank for rank, own in enumerate(layers) if own]
        self.first = self._holders("token_embd.weight")[0]
        self.norm_rank = self._holders("output_norm.weight")[0]
        # A tied head is on the first rank, so the activations then go round in a ring.
        self.last = self._holders("output.weight")[-1]
        self.blocks = ad.record(lambda x, at: decoder.blocks(x, at, decoder.caches).to("cpu"))

    def answer(self, prompt: list[int], chooser: Chooser, most: int) -> Iterator[int]:
        tokens, known = list(prompt), 0
        for _ in range(most):
            logits = self._logits(tokens[known:], known)
            token = None if logits is None else chooser.choose(logits, tokens)
            if (token := self.world.bcast(token, self.last)) in chooser.end_tokens:
                return
            known = len(tokens)
            tokens.append(token)
            yield token

    def _logits(self, tokens: list[int], start: int) -> ad.Tensor | None:
        """The scores of the next token, on the rank that has the head."""
        decoder, me, count = self.decoder, self.world.rank, len(tokens)
        positions = ad.arange(start, decoder.within_capacity(start + count)).reshape(1, -1)
        x, holder = decoder.embed(ad.asarray(tokens)) if me == self.first else None, self.first
        for rank in self.block_ranks:
            x, holder = self._pass_on(x, holder, rank, count), rank
            x = None if x is None else self.blocks(x, positions)
        x = self._pass_on(None if x is None else x[-1:], holder, self.norm_rank, 1)
        x = self._pass_on(
            None if x is None else decoder.final_norm(x), self.norm_rank, self.last, 1
        )
        return None if x is None else decoder.score(x)[0].to("cpu")

    def _pass_on(
        self, x: ad.Tensor | None, source: int, target: int, rows: int
    ) -> ad.Tensor | None:
        """Gives the source's activations on the target, and None on other ranks."""
        if source == target:
            return x
        # mpi4py reads and writes a tensor through DLPack. Not every MPI can reach a GPU's memory.
        if x is not None:
            self.world.Send(x.to("cpu").contiguous(), target)
        if self.world.rank != target:
            return None
        self.world.Recv(x := ad.empty((rows, self.decoder.settings.width), "float32"), source)
        return x

    def _holders(self, name: str) -> list[int]:
        found = self.world.allgather(name in self.decoder.weights)
        if not any(found):
            raise ValueError(f"the model has no tensor {name}")
        return [rank for rank, has_it in enumerate(found) if has_it]
