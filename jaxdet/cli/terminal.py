"""What the commands print."""

import sys
from typing import TextIO

from jaxdet._text import printable


def say(line: str, file: TextIO | None = None) -> None:
    """Print one line, whatever the terminal can show."""
    file = file or sys.stdout
    encoding = file.encoding or "utf-8"
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=file, flush=True)
