"""Flags from dataclasses."""

import contextlib
import io
import itertools
from collections.abc import Sequence
from typing import Any

from jaxdet._extras import needs_extra
from jaxdet.cli.terminal import CommandError

with needs_extra("train"):
    import tyro
    from rich.text import Text


def parse(kind: Any, arguments: Sequence[str], program: str) -> Any:
    """`tyro.cli`, with the first paragraph of its boxed complaint as a one-line error."""
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return tyro.cli(kind, args=arguments, prog=program)
    except SystemExit as stop:
        if not stop.code:
            raise
    lines = [
        line.strip("│|─- ") and line.strip("│| ") for line in Text.from_ansi(complaint.getvalue()).plain.split("\n")
    ]
    raise CommandError(f"{' '.join(itertools.takewhile(bool, lines[1:])).rstrip('.')}; see {program} --help")
