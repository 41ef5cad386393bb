"""Text for people and for programs."""

import json
import math
from typing import Any


def printable(text: str) -> str:
    """The text with line breaks and terminal codes spelled out."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def as_json(values: Any, indent: int | None = None) -> str:
    """JSON in ASCII, with null for NaN and text for paths."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return None if isinstance(value, float) and math.isnan(value) else value

    return json.dumps(plain(values), indent=indent, default=str)
