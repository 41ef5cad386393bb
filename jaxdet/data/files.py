"""Finding and opening users' files, within the limits that docs/data.md states."""

import math
from pathlib import Path

from jaxdet.data.errors import reading

MAX_NUMBER = 1e9
MAX_SMALL_FILE, MAX_LARGE_FILE = 64 << 20, 4 << 30  # One image's labels or a list of names; a whole data set's.
SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})


def files_in(folder: Path, suffixes: frozenset[str] | set[str], *, deep: bool = False) -> list[Path]:
    """The files with one of the suffixes, in any letter case, sorted. Hidden ones, such as macOS's `._*`, are not."""
    with reading(folder):
        entries = sorted(path for path in folder.iterdir() if path.name[0] != "." and path.name != "__MACOSX")
    below = [file for path in entries if deep and path.is_dir() for file in files_in(path, suffixes, deep=True)]
    return [path for path in entries if path.suffix.lower() in suffixes] + below


def subfolder(root: Path, *names: str) -> Path:
    """The first of these folders that `root` has, in any letter case, or else `root`."""
    with reading(root):
        folders = {path.name.lower(): path for path in root.iterdir() if path.is_dir()}
    return next((folders[name.lower()] for name in names if name.lower() in folders), root)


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


def image_name(written: str) -> str:
    """What a path or file name, from any system, calls an image: no folders, and no picture's or label's suffix."""
    name = written.replace("\\", "/").rpartition("/")[2]
    stem, dot, suffix = name.rpartition(".")
    return stem if (dot + suffix).lower() in SUFFIXES | {".xml", ".txt"} else name
