"""Flags from dataclasses."""

import contextlib
import io
import itertools
from collections.abc import Sequence
from typing import Any

from jaxdet._errors import UserError
from jaxdet._extras import needs_extra

with needs_extra("train"):
    import tyro
    from rich.text import Text
    from tyro.conf import Positional as Positional


def parse(kind: Any, arguments: Sequence[str], program: str, **options: Any) -> Any:
    """`tyro.cli`, with the first paragraph of its boxed complaint as a one-line error."""
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return tyro.cli(kind, args=arguments, prog=program, **options)
    except SystemExit as stop:
        if not stop.code:
            raise
    _title, *lines = Text.from_ansi(complaint.getvalue()).plain.split("\n")
    lines = [line.strip("│ ") if line.strip("│─- ") else "" for line in lines]  # Rules count as blank lines.
    paragraph = next(group for filled, group in itertools.groupby(lines, bool) if filled)
    raise UserError(f"{' '.join(paragraph).rstrip('.')}; see {program} --help")
