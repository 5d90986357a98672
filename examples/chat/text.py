"""Turns a conversation into a model's tokens, and prints the tokens of its answer."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import prompt
from checkpoint import Checkpoint
from chooser import Chooser
from tokenizers.decoders import DecodeStream


def printable(text: str) -> str:
    """A model's text must not be able to command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


class Text:
    def __init__(self, model: Checkpoint, folder: Path, tokenizer: Path | None) -> None:
        tokenizer = tokenizer or folder / "tokenizer.json"
        self.words = words = prompt.read_tokenizer(tokenizer)
        if model.is_gguf:
            self.chooser = Chooser.for_gguf(model.table, words)
            self.encode = partial(prompt.for_gguf, words=words, metadata=model.table)
        else:
            self.chooser = Chooser.for_safetensors(model.table, folder)
            folders = [folder, tokenizer.parent]
            self.encode = partial(prompt.for_safetensors, words=words, folders=folders)

    def tokens(self, turns: list[str]) -> list[int]:
        if not (tokens := self.encode(turns)):
            raise ValueError("the prompt has no tokens")
        return tokens

    def stream(self, tokens: Iterator[int]) -> str:
        """Prints an answer as it comes, and gives its text."""
        decoder, text = DecodeStream(skip_special_tokens=True), ""
        try:
            for token in tokens:
                text += (piece := decoder.step(self.words, token) or "")
                print(printable(piece), end="", flush=True)
        finally:
            print(flush=True)
        return text
