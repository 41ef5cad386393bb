"""DOTA's labels: a text file for each image, with four corners, a class and a flag on each line."""

import re
from pathlib import Path
from typing import NamedTuple

from jaxdet.data.errors import DataError
from jaxdet.data.files import lines_of, number

_HEADER = re.compile(r"(imagesource|gsd)\s*:", re.IGNORECASE)
_ROW = re.compile(r"([-+.\d][-+.\deE]*\s+){8}([^-+.\d\s].*|\d[^\s.]*\s+[012])")  # A ninth number may be YOLO's.


class Object(NamedTuple):
    name: str
    corners: list[float]
    difficult: bool


def is_dota(line: str) -> bool:
    """Whether a file that begins with this line is DOTA's."""
    return bool(_HEADER.match(line) or _ROW.fullmatch(line))


def parse_dota(path: Path) -> list[Object]:
    """An image's objects. The flag may be left out, and the 2 that marks an object cut by a tile counts as 1."""
    objects = []
    for line_number, line in lines_of(path):
        if _HEADER.match(line):
            continue
        try:
            fields = line.split()
            if len(fields) < 9:
                raise ValueError(f"expected x and y of four corners, and then a class; got {line[:120]!r}")
            flag = fields.pop() if len(fields) > 9 and fields[-1] in ("0", "1", "2") else "0"
            if len(fields) > 9 and re.fullmatch(r"[-+.\d]+", fields[8]):
                raise ValueError(f"expected a class after 8 numbers, got {fields[8]}")
            objects.append(Object(" ".join(fields[8:]), list(map(number, fields[:8])), flag != "0"))
        except ValueError as error:
            raise DataError(f"{path}: line {line_number}: {error}") from None
    return objects
