"""Keys and values from a JSON file or a GGUF header, with errors that name the key."""

import json
import math
from pathlib import Path
from typing import Any


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError as error:
        raise ValueError(f"{path}: {error}") from error


class Table:
    """A key whose value is null counts as absent. `origin` starts each message."""

    def __init__(self, origin: str, values: dict[str, Any]) -> None:
        self.origin, self._given = origin, values
        self.values = {key: value for key, value in values.items() if value is not None}

    @classmethod
    def read(cls, path: Path) -> "Table":
        try:
            values = json.loads(read_text(path))
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"{path}: {error}") from error
        if not isinstance(values, dict):
            raise ValueError(f"{path}: expected a JSON object")
        return cls(path.name, values)

    @classmethod
    def read_if_present(cls, path: Path) -> "Table | None":
        return cls.read(path) if path.exists() else None

    def with_defaults(self, defaults: dict[str, Any]) -> "Table":
        """As in transformers, a key that is given as null does not get its default."""
        return Table(self.origin, defaults | self._given)

    def without(self, *keys: str) -> "Table":
        return Table(self.origin, {k: v for k, v in self._given.items() if k not in keys})

    def inner(self, key: str) -> "Table":
        return Table(f"{key} in {self.origin}", self.get(key, dict, {}))

    def refusal(self, key: str, reason: str = "this example does not run that") -> ValueError:
        if key not in self.values:
            return ValueError(f"{self.origin} has no {key}")
        shown = json.dumps(self.values[key], ensure_ascii=False, default=repr)
        return ValueError(f"{self.origin} sets {key} to {shown[:200]}, but {reason}")

    def get(self, key: str, kind: type, default: Any = None) -> Any:
        if key in self.values and type(self.values[key]) is not kind:
            raise self.refusal(key, "that is the wrong type of value")
        return self.values.get(key, default)

    def count(self, key: str, default: int | None = None) -> int:
        value = self.values.get(key, default)
        if type(value) is not int or (key in self.values and not 0 < value < 2**32):
            raise self.refusal(key, "it must be a positive integer")
        return value

    def real(self, key: str, default: float | None = None) -> float:
        value = self.values.get(key, default)
        if type(value) not in (int, float) or not 0 < value < math.inf:
            raise self.refusal(key, "it must be a positive number")
        return value

    def real_if_present(self, key: str) -> float | None:
        return self.real(key) if key in self.values else None

    def tokens(self, key: str) -> list[int]:
        """The value may be one token's number or a list of them."""
        value = self.values.get(key, [])
        tokens = value if isinstance(value, list) else [value]
        if not all(type(token) is int and 0 <= token < 2**32 for token in tokens):
            raise self.refusal(key, "it must be a token's number")
        return tokens

    def require(self, neutral: dict[str, Any]) -> None:
        """Refuses each key of `neutral` that has another value here."""
        for key, value in neutral.items():
            if self.values.get(key, value) != value:
                raise self.refusal(key)
