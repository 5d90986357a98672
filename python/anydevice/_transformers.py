"""The names that a transformers model's tensors have in its checkpoints."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any


def stored_names(model: Any, names: list[str]) -> list[list[str]]:
    """For each name, those that transformers would rename into it while loading."""
    is_theirs = any(base.__module__.startswith("transformers.") for base in type(model).__mro__)
    if not is_theirs or not find_spec("transformers.conversion_mapping"):
        return [[] for _ in names]
    mapping = import_module("transformers.conversion_mapping")
    forward = mapping.get_model_conversion_mapping(model, add_legacy=False)
    backward = [step.reverse_transform() for step in reversed(forward)]
    # Older checkpoints have some prefixes that newer ones lack.
    plain = [step for step in backward if type(step).__name__ != "PrefixChange"]
    return [[_renamed(name, steps) for steps in (backward, plain)] for name in names]


def _renamed(name: str, steps: list[Any]) -> str:
    for step in steps:
        name = step.rename_source_key(name)[0]
    return name
