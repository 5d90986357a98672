"""Chooses each token of an answer, and knows the tokens that end one."""

from dataclasses import dataclass
from pathlib import Path

import anydevice as ad
from sampler import Sampler
from table import Table
from tokenizers import Tokenizer

# The keys that change transformers' tokens without sampling, each with the value that does not.
NEUTRAL = {
    "bad_words_ids": [],
    "begin_suppress_tokens": [],
    "constraints": None,
    "dola_layers": None,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": None,
    "force_words_ids": None,
    "forced_bos_token_id": None,
    "forced_eos_token_id": None,
    "guidance_scale": 1,
    "max_time": None,
    "min_length": 0,
    "min_new_tokens": 0,
    "no_repeat_ngram_size": 0,
    "num_beams": 1,
    "penalty_alpha": 0,
    "sequence_bias": None,
    "stop_strings": [],
    "suppress_tokens": [],
    "token_healing": False,
    "watermarking_config": None,
}
GGUF_NEUTRAL = {"general.sampling.penalty_repeat": 1, "tokenizer.ggml.suppress_tokens": []}
GGUF_END_KEYS = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")
# Many GGUF files list only the base model's end token, so llama.cpp also stops at these texts.
GGUF_END_TEXTS = (
    "</s>",
    "<EOT>",
    "<end_of_turn>",
    "<end_of_utterance>",
    "<eos>",
    "<|end_of_text|>",
    "<|endoftext|>",
    "<|end|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|im_end|>",
    "<\uff5cend\u2581of\u2581sentence\uff5c>",
    "[EOS]",
    "[EOT]",
    "_<EOT>",
)


@dataclass
class Chooser:
    end_tokens: set[int]
    repetition_penalty: float = 1
    # Without it, the likeliest token is taken.
    sampler: Sampler | None = None

    @classmethod
    def for_gguf(cls, metadata: Table, words: Tokenizer) -> "Chooser":
        metadata.require(GGUF_NEUTRAL)
        keys = (f"tokenizer.ggml.{name}_token_id" for name in GGUF_END_KEYS)
        ends = {token for key in keys for token in metadata.tokens(key)}
        return cls(ends | set(map(words.token_to_id, GGUF_END_TEXTS)) - {None})

    @classmethod
    def for_safetensors(cls, config: Table, folder: Path) -> "Chooser":
        table = Table.read_if_present(folder / "generation_config.json") or config
        table.require(NEUTRAL)
        if table.values.get("cache_implementation") == "quantized":
            raise table.refusal("cache_implementation")
        ends = table.tokens("eos_token_id") or config.tokens("eos_token_id")
        return cls(set(ends), table.real("repetition_penalty", 1))

    def choose(self, logits: ad.Tensor, earlier: list[int]) -> int:
        """The token to follow `earlier`, which has the prompt and the answer so far."""
        if (penalty := self.repetition_penalty) != 1:
            seen = list(set(earlier))
            scores, logits = logits[seen], logits.copy()
            logits[seen] = ad.where(scores < 0, scores * penalty, scores / penalty)
        return (self.sampler.draw if self.sampler else ad.argmax)(logits).item()
