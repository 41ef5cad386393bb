"""PASCAL VOC folders."""

import math
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np

from jaxdet._extras import needs_extra
from jaxdet.data.dataset import Dataset, Sample
from jaxdet.data.errors import DataError, reading
from jaxdet.data.images import SUFFIXES, files_in, image_size

_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class _Object(NamedTuple):
    name: str
    box: list[float]
    difficult: bool


class _Annotation(NamedTuple):
    path: Path
    image: Path | None
    size: tuple[int, int]
    objects: list[_Object]


def read_voc(root: Path, split: str | None, classes: Sequence[str] | None) -> Dataset:
    """Read `Annotations/`, `JPEGImages/` and `ImageSets/Main/`, or one folder with XML files beside their pictures."""
    paths = {path.stem: path for path in files_in(_folder(root, "Annotations"), frozenset({".xml"}))}
    if not paths:
        raise DataError(f"{root}: found no XML files, here or in Annotations")
    names = list(paths) if split is None else _split(root, split, paths)
    pictures = files_in(_folder(root, "JPEGImages", "images"), SUFFIXES)
    by_name = {key: path for path in pictures for key in (path.stem, path.name)}
    # Classes come from every file, so that all splits number them alike.
    read = {name: _annotation(paths[name], by_name) for name in (paths if classes is None else names)}
    if classes is None:
        classes = sorted({one.name for annotation in read.values() for one in annotation.objects})
    labels = {name: label for label, name in enumerate(classes)}
    return Dataset(tuple(classes), tuple(_sample(name, read[name], labels) for name in names))


def _folder(root: Path, *names: str) -> Path:
    """The first of these folders that `root` has, in any letter case, or else `root`."""
    with reading(root):
        folders = {path.name.lower(): path for path in root.iterdir() if path.is_dir()}
    return next((folders[name.lower()] for name in names if name.lower() in folders), root)


def _split(root: Path, split: str, annotations: dict[str, Path]) -> list[str]:
    folder = _folder(_folder(root, "ImageSets"), "Main")
    lists = {path.stem: path for path in files_in(folder, frozenset({".txt"}))}
    if split not in lists:
        known = ", ".join(sorted(lists, key=len)[:8]) or "none"
        raise DataError(f"{folder}: has no list for split {split!r}; it has {known}")
    with reading(lists[split]):
        lines = [line.strip() for line in lists[split].read_text(encoding="utf-8-sig").splitlines()]
    names = {}
    for number, line in enumerate(lines, 1):
        file = PureWindowsPath(line)
        name = file.stem if line not in annotations and file.suffix.lower() in SUFFIXES | {".xml"} else line
        if line and name not in annotations:
            raise DataError(f"{lists[split]}: line {number}: {line!r} has no annotation file")
        if line:
            names[name] = number
    return list(names)


def _annotation(path: Path, pictures: dict[str, Path]) -> _Annotation:
    with needs_extra("train"):
        from defusedxml.ElementTree import parse

    with reading(path, ParseError, LookupError):
        root = parse(path).getroot()
        if root.tag != "annotation":
            raise ValueError(f"expected <annotation>, got <{root.tag}>")
        # The file's own name comes first: <filename> is often stale after a renaming.
        written = pictures.get(PureWindowsPath(_text(root, "filename")).name)
        image = written if written and written.stem == path.stem else pictures.get(path.stem, written)
        height, width = (round(_number(root, f"size/{side}", "0")) for side in ("height", "width"))
        if min(height, width) <= 0:
            if image is None:
                raise ValueError("gives no image size, and there is no picture to take it from")
            height, width = image_size(image)
        objects = []
        for number, element in enumerate(root.findall("object"), 1):
            with reading(f"object {number}"):
                objects.append(_object(element))
    return _Annotation(path, image, (height, width), objects)


def _object(element: Element) -> _Object:
    name, difficult = _text(element, "name"), _text(element, "difficult")
    if not name:
        raise ValueError("has no <name>")
    if difficult.lower() not in _FLAGS:
        raise ValueError(f"<difficult> is {difficult!r}, expected 0 or 1")
    box = [_number(element, f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")]
    return _Object(name, box, _FLAGS[difficult.lower()])


def _text(element: Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


def _number(element: Element, tag: str, default: str = "") -> float:
    text = _text(element, tag) or default
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ValueError(f"<{tag}> is {repr(text) if text else 'missing'}, expected a number such as 45.7")


def _sample(name: str, annotation: _Annotation, labels: dict[str, int]) -> Sample:
    path, image, size, objects = annotation
    for number, one in enumerate(objects, 1):
        if one.name not in labels:
            raise DataError(f"{path}: object {number}: class {one.name!r} is not among the classes given")
    boxes = np.array([one.box for one in objects], np.float64).reshape(-1, 4)
    numbers = np.array([labels[one.name] for one in objects], np.int32)
    return Sample(name, path, image, size, boxes, numbers, np.array([one.difficult for one in objects], bool))
