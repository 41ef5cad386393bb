"""Opening users' files, within the limits that docs/data.md states."""

import math
import re
from pathlib import Path

from jaxdet.data.errors import reading
from jaxdet.data.listing import Folder

MAX_NUMBER = 1e9
MAX_SMALL_FILE, MAX_LARGE_FILE = 64 << 20, 4 << 30  # One image's labels or a list of names; a whole data set's.
SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})


def files_in(folder: Path, suffixes: frozenset[str]) -> list[Path]:
    """The files with one of the suffixes, in any letter case, sorted."""
    return Folder(folder).files(*suffixes)


def checked(path: Path, limit: int = MAX_SMALL_FILE) -> Path:
    """The path, if the file is not absurdly large."""
    if path.stat().st_size > limit:
        raise ValueError(f"is larger than the limit of {limit >> 20:,} MB")
    return path


def text_of(path: Path, limit: int = MAX_SMALL_FILE) -> str:
    """A UTF-8 file's text."""
    return checked(path, limit).read_text(encoding="utf-8-sig")


def lines_of(path: Path, limit: int = MAX_SMALL_FILE) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    with reading(path):
        return [
            (number, line.strip()) for number, line in enumerate(text_of(path, limit).split("\n"), 1) if line.strip()
        ]


def head_of(path: Path, size: int = 4096) -> bytes:
    """How a file begins, to tell its kind by, in whichever Unicode form. One that cannot be opened is of no kind."""
    try:
        with path.open("rb") as file:
            return re.sub(rb"\A(\xef\xbb\xbf|\xff\xfe|\xfe\xff)", b"", file.read(size)).replace(b"\0", b"").lstrip()
    except OSError:
        return b"?"


def first_line_of(path: Path) -> str:
    """As `head_of`, for a file of lines. It is empty if the file is blank."""
    return b"".join(head_of(path).splitlines()[:1]).decode(errors="replace").strip()


def number(text: str) -> float:
    """A finite number of a sane size."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) <= MAX_NUMBER:
        raise ValueError(
            f"expected a number such as 45.7, up to {MAX_NUMBER:g}; got {repr(text) if text else 'nothing'}"
        )
    return value
