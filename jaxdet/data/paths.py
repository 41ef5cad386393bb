"""Paths as files spell them, which may be for any system and any machine."""

import re
from collections.abc import Iterable

from jaxdet.data.images import has_picture_suffix

Parts = tuple[str, ...]

PICTURE_FOLDERS = "jpegimages", "images", "image", "imgs", "img", "data"
LABEL_FOLDERS = "annotations", "annotation", "annots", "anns", "labels", "xmls", "xml", "labeltxt", "annfiles"
_SIDES = frozenset(PICTURE_FOLDERS + LABEL_FOLDERS)


def parts_of(written: str) -> Parts:
    """The folders and the name in a path."""
    return tuple(part for part in written.replace("\\", "/").split("/") if part not in ("", "."))


def folder_and_name(written: str) -> tuple[str, str]:
    """A path, cut after its last slash."""
    folder, slash, name = written.replace("\\", "/").rpartition("/")
    return folder + slash, name


def is_from_elsewhere(written: str) -> bool:
    """Whether a path starts outside the folder of the file that names it."""
    return re.match(r"[/\\~]|\.\.|\w+:", written) is not None


def image_name(written: str) -> str:
    """What a path or file name calls an image: no folders, and no picture's or label's suffix."""
    name = folder_and_name(written)[1]
    is_suffixed = has_picture_suffix(name) or name.lower().endswith((".xml", ".txt"))
    return name.rpartition(".")[0] if is_suffixed else name


def telling(folders: Iterable[str]) -> Parts:
    """The folders that say which images lie in them, and not just that they are pictures or labels."""
    return tuple(name for name in folders if name.lower() not in _SIDES)


class Tails[T]:
    """Things that are known by the ends of their paths."""

    def __init__(self, items: Iterable[tuple[Parts, T]]) -> None:
        self._by_last: dict[str, list[tuple[Parts, T]]] = {}
        self._further: dict[str, Tails[T]] = {}
        for parts, item in items:
            if parts:
                self._by_last.setdefault(parts[-1], []).append((parts[:-1], item))

    def find(self, parts: Parts) -> list[T]:
        """Those whose paths end most like this one. None does unless its last part is the same."""
        found = self._by_last.get(parts[-1], []) if parts else []
        if len(found) > 1:
            if parts[-1] not in self._further:
                self._further[parts[-1]] = Tails(found)
            if closer := self._further[parts[-1]].find(parts[:-1]):
                return closer
        return [item for _, item in found]
