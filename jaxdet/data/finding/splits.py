"""Splits, and the names that people give them."""

import re
import string
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from jaxdet.data.errors import DataError
from jaxdet.data.listing import folded
from jaxdet.data.paths import Parts, telling

_KINDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
    "trainval": "trainval",
}
_WORD = re.compile(rf"(?<![a-z])({'|'.join(_KINDS)})(?![a-z])(\d*)", re.IGNORECASE | re.ASCII)


class Entry(NamedTuple):
    """A file to parse and its picture, where each image has a file of its own. Either may be missing."""

    labels: Path | None
    picture: Path | None = None

    @property
    def source(self) -> Path:
        """The file that it is known by."""
        source = self.labels or self.picture
        assert source is not None
        return source


@dataclass
class Split:
    """A part of a data set.

    Attributes:
        entries: in order.
        refusal: why it cannot be read, if it cannot.
        path: where it lies, if it goes by any word of that too.
    """

    entries: list[Entry] = field(default_factory=list)
    refusal: str = ""
    path: str = ""


def canonical(name: str) -> str:
    """One spelling for a name in any case, and for `val`, `valid` and `validation`."""
    return _WORD.sub(lambda word: _KINDS[word[1]] + word[2], folded(name))


def spellings(word: str) -> list[str]:
    """A usual split's name, and then its others."""
    digits = word.lstrip(string.ascii_letters)
    return [word, *(name + digits for name, kind in _KINDS.items() if kind == kind_of([word]))]


def is_usual(name: str) -> bool:
    """Whether a name is just that of a usual split, such as `Train` or `val2017`."""
    return _WORD.fullmatch(name) is not None


def word_in(parts: Iterable[str]) -> str:
    """The last word in a path that names a usual split, as it is written there; or nothing."""
    return "".join(["".join(word) for word in _WORD.findall("/".join(parts))][-1:])


def kind_of(parts: Iterable[str]) -> str:
    """`train`, `val`, `test` or `trainval`, if a path says so."""
    return _KINDS.get(word_in(parts).rstrip("0123456789").lower(), "")


def rank(name: str) -> int:
    """Where a split's images come among all."""
    return {"train": 0, "val": 1, "test": 2}.get(canonical(name), 3)


def mentions(path: str, split: str) -> bool:
    """Whether a path has the split as a word."""
    after = r"\d" if split[-1:].isdigit() else "[a-z]"
    return re.search(rf"(?<![a-z]){re.escape(canonical(split))}(?!{after})", canonical(path)) is not None


def split_of(folders: Parts) -> str:
    """The split that lies in a folder: the first on the way to it with a usual word, or else that tells anything."""
    return next(iter([name for name in folders if word_in([name])] or telling(folders)), "")


def choose(splits: Mapping[str, Split], split: str, place: Path, lacking: str) -> str:
    """The name of the one split that a user means. If there is none, `place` has no `lacking`."""
    chosen = (
        [name for name in splits if name == split]
        or [name for name in splits if canonical(name) == canonical(split)]
        or [name for name, own in splits.items() if split and mentions(own.path, split)]
    )
    if len(chosen) > 1:
        raise DataError(f"{place}: {split!r} could be any of {_some(chosen)}; give one of them as --split")
    if not chosen:
        raise DataError(f"{place}: has no {lacking} {split!r}; it has {_some(splits) or 'none'}")
    return chosen[0]


def _some(names: Iterable[str]) -> str:
    return ", ".join(sorted(names, key=len)[:8])
