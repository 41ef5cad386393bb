"""What the commands print."""

import sys
from typing import TextIO


class CommandError(Exception):
    """A user's mistake, to be shown as one line."""


def printable(text: str) -> str:
    """Text from users' files, with line breaks and terminal codes spelled out."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def say(line: str, file: TextIO | None = None) -> None:
    """Print one line, whatever the terminal can show."""
    file = file or sys.stdout
    encoding = file.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=file, flush=True)
