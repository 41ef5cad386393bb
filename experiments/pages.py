"""Measured figures in the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def fill(page: str, tables: dict[str, str]) -> None:
    """Replace the table under each `<!-- name -->` of a page."""
    text = (DOCS / page).read_text("utf-8")
    for name, table in tables.items():
        old = re.search(rf"<!-- {name} -->\n\n((?:\|.*\n)*)", text)
        text = f"{text[: old.start(1)]}{table}\n{text[old.end(1) :]}"
    (DOCS / page).write_text(text, "utf-8")
