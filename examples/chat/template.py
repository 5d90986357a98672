"""Renders a chat template with what transformers adds to Jinja."""

import json
from datetime import datetime
from typing import Any, ClassVar, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


class GenerationBlocks(Extension):
    """A generation block marks the assistant's text for training, and renders as its body."""

    tags: ClassVar = {"generation"}

    def parse(self, parser: Parser) -> nodes.Node:
        parser.stream.skip()
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def _tojson(value: Any, **options: Any) -> str:
    """Jinja's own filter sorts keys and escapes HTML, which no model was trained on."""
    return json.dumps(value, **{"ensure_ascii": False} | options)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def render(template: str, turns: list[str], special_tokens: dict[str, str]) -> str:
    """The text of a conversation in which the user has the first turn and the last."""
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationBlocks, loopcontrols]
    )
    jinja.filters["tojson"] = _tojson
    jinja.globals["raise_exception"] = _raise_exception
    jinja.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    try:
        return jinja.from_string(template).render(
            special_tokens,
            messages=[
                {"role": "assistant" if number % 2 else "user", "content": turn}
                for number, turn in enumerate(turns)
            ],
            add_generation_prompt=True,
            tools=None,
            documents=None,
        )
    # A template is a program, so it can raise any exception.
    except Exception as error:
        raise ValueError(f"the chat template failed: {error}") from error
