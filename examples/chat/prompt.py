"""Gives a conversation the tokens that transformers, or for GGUF llama.cpp, would give it."""

from pathlib import Path
from typing import Any

import template
from table import Table, read_text
from tokenizers import AddedToken, Tokenizer, pre_tokenizers

# Without add_bos_token, llama.cpp starts a text for SentencePiece and for these pre-tokenizers.
STARTED = ("falcon3", "llama-bpe", "llama-v3", "llama3", "midm-2.0", "pixtral", "tekken")
# The value in tokenizer.ggml.token_type of a token that is neither special nor a byte.
NORMAL = 1
NO_DEFAULT = "none of those templates is named default"


def read_tokenizer(path: Path) -> Tokenizer:
    text = read_text(path)
    try:
        words = Tokenizer.from_str(text)
    # The tokenizers package raises a bare Exception.
    except Exception as error:
        raise ValueError(f"{path}: {error}") from error
    # Training leaves these two settings in the file, and transformers turns them off.
    words.no_truncation()
    words.no_padding()
    return words


def _encode(words: Tokenizer, text: str, add_special_tokens: bool) -> list[int]:
    try:
        return words.encode(text, add_special_tokens=add_special_tokens).ids
    except Exception as error:
        raise ValueError(f"the tokenizer cannot encode the prompt: {error}") from error


def for_gguf(turns: list[str], words: Tokenizer, metadata: Table) -> list[int]:
    metadata.require({"tokenizer.ggml.add_eos_token": False})
    sentencepiece = metadata.get("tokenizer.ggml.model", str) == "llama"
    defaults = {"bos": [1], "eos": [2]} if sentencepiece else {}
    special = {
        name: token
        for name in ("bos", "eos")
        for token in metadata.tokens(f"tokenizer.ggml.{name}_token_id") or defaults.get(name, [])
    }
    prompt = "\n".join(turns)
    if (source := metadata.get("tokenizer.chat_template", str)) is not None:
        texts = {f"{name}_token": words.id_to_token(token) or "" for name, token in special.items()}
        prompt = template.render(source, turns, texts)
    elif "tokenizer.chat_templates" in metadata.values:
        raise metadata.refusal("tokenizer.chat_templates", NO_DEFAULT)
    # Where the file has no vocabulary, tokenizer.json says how a plain text starts.
    vocabulary = metadata.get("tokenizer.ggml.tokens", list, [])
    starts = metadata.get("tokenizer.ggml.add_bos_token", bool)
    tokens = _encode(words, prompt, source is None and starts is None and not vocabulary)
    if starts is None:
        starts = sentencepiece or metadata.get("tokenizer.ggml.pre", str) in STARTED
    if starts and "bos" not in special:
        raise metadata.refusal("tokenizer.ggml.bos_token_id")
    if starts and tokens[:1] != [special["bos"]]:
        tokens.insert(0, special["bos"])
    kinds = metadata.get("tokenizer.ggml.token_type", list, [])
    for token in tokens:
        text = words.id_to_token(token)
        if kinds[token : token + 1] == [NORMAL] and vocabulary[token : token + 1] != [text]:
            problem = f"{metadata.origin} has another token {token} than {text!r}"
            raise ValueError(f"the tokenizer belongs to another model: {problem}")
    return tokens


def for_safetensors(turns: list[str], words: Tokenizer, folders: list[Path]) -> list[int]:
    """Takes the tokenizer's settings from the first of `folders` that has any."""
    names = ("tokenizer_config.json", "chat_template.jinja")
    folder = next((f for f in folders if any((f / name).exists() for name in names)), folders[0])
    config = Table.read_if_present(folder / names[0]) or Table(names[0], {})
    config.require({"split_special_tokens": False})
    special = {}
    if config.get("tokenizer_class", str, "").startswith("LlamaTokenizer"):
        special = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
        special = {k: text for k, text in special.items() if words.token_to_id(text) is not None}
        _set_prefix_space(words, config)
    special = _add_special_tokens(words, config, folder, special)
    if (source := _template(config, folder)) is None:
        return _encode(words, "\n".join(turns), True)
    return _encode(words, template.render(source, turns, special), False)


def _set_prefix_space(words: Tokenizer, config: Table) -> None:
    """For SentencePiece, `legacy` and `add_prefix_space` say which pieces start with a space."""
    if getattr(words.model, "byte_fallback", False):
        scheme = "always" if config.get("legacy", bool) else "first"
        scheme = scheme if config.get("add_prefix_space", bool, True) else "never"
        words.normalizer = None
        words.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)


def _added_token(value: Any, special: bool) -> AddedToken | None:
    """A token is written as its text, or as an object with the text as its content."""
    fields = value if isinstance(value, dict) else {"content": value}
    if not isinstance(fields.get("content"), str):
        return None
    special = special or fields.get("special") is True
    flags = {name: fields.get(name) is True for name in ("single_word", "lstrip", "rstrip")}
    normalized = fields.get("normalized", not special) is True
    return AddedToken(fields["content"], special=special, normalized=normalized, **flags)


def _add_special_tokens(
    words: Tokenizer, config: Table, folder: Path, defaults: dict[str, str]
) -> dict[str, str]:
    """Adds the tokens that the settings name to `words`, and gives those that a template sees."""
    listed = config.get("added_tokens_decoder", dict)
    numbers = sorted(listed or {}, key=lambda digits: (len(digits), digits))
    words.add_tokens([token for n in numbers if (token := _added_token(listed[n], False))])
    values = defaults | config.values
    # As in transformers, the older file counts only where added_tokens_decoder is absent.
    if listed is None and (older := Table.read_if_present(folder / "special_tokens_map.json")):
        values |= older.values
    unnamed = []
    for key in ("additional_special_tokens", "extra_special_tokens"):
        if isinstance(extra := values.get(key), dict):
            values |= extra
        elif isinstance(extra, list):
            unnamed += [_added_token(value, True) for value in extra]
    named = {k: _added_token(values[k], True) for k in sorted(values) if k.endswith("_token")}
    present = {token.content for token in words.get_added_tokens_decoder().values()}
    words.add_tokens([t for t in [*named.values(), *unnamed] if t and t.content not in present])
    return {key: token.content for key, token in named.items() if token}


def _template(config: Table, folder: Path) -> str | None:
    if (folder / "chat_template.jinja").exists():
        return read_text(folder / "chat_template.jinja")
    found = config.values.get("chat_template")
    if found is None or isinstance(found, str):
        return found
    if isinstance(found, list):
        entries = (entry for entry in found if isinstance(entry, dict))
        found = {str(entry.get("name")): entry.get("template") for entry in entries}
    if not isinstance(found, dict) or not isinstance(found.get("default"), str):
        raise config.refusal("chat_template", NO_DEFAULT)
    return found["default"]
