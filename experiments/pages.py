"""Measured figures in the manual."""

import re
from collections.abc import Sequence
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """In Markdown, with a name and then figures in each row."""
    return "\n".join(map(line, [columns, ["---", *["---:"] * (len(columns) - 1)], *rows]))


def fill(page: str, tables: dict[str, str]) -> None:
    """Replace the tables under each `<!-- name -->` of a page."""
    text = (DOCS / page).read_text("utf-8")
    for name, new in tables.items():
        old = re.search(rf"<!-- {name} -->\n((?:\|.*\n|\n)*)", text)
        text = f"{text[: old.start(1)]}\n{new}\n\n{text[old.end(1) :]}"
    (DOCS / page).write_text(text.rstrip() + "\n", "utf-8")
