"""PASCAL VOC's files: an image's XML, and the devkit's results for a class."""

import re
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from jaxdet._extras import needs_extra
from jaxdet.data.errors import DataError, reading
from jaxdet.data.files import MAX_LARGE_FILE, checked, lines_of, number
from jaxdet.data.foreign import refuse_foreign

_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}
_DEVKIT_NAME = re.compile(r"(?:(?:.*_)?det_[^_]+|[Tt]ask[12])_(.+)")
_ROTATED_ROW = re.compile(r".*\S(\s+[-+.\d][-+.\deE]*){9}")


class Object(NamedTuple):
    name: str
    box: list[float]
    difficult: bool


class Annotation(NamedTuple):
    """One XML file. A side that it does not give is 0."""

    filename: str
    size: tuple[int, int]
    objects: list[Object]


def is_voc(path: Path) -> bool:
    """Whether an XML file is VOC's, or is too damaged to tell."""
    try:
        return _root(path).tag == "annotation"
    except DataError:
        return True


def parse_voc(path: Path) -> Annotation:
    """An image's XML file."""
    root = _root(path)
    with reading(path):
        if root.tag != "annotation":
            refuse_foreign([path])
            raise ValueError(f"expected <annotation>, got <{root.tag}>")
        height, width = (round(_number(root, f"size/{side}", "0")) for side in ("height", "width"))
        objects = []
        for place, element in enumerate(root.findall("object"), 1):
            try:
                objects.append(_object(element))
            except ValueError as error:
                raise ValueError(f"object {place}: {error}") from None
    return Annotation(_text(root, "filename"), (height, width), objects)


def devkit_class(path: Path) -> str:
    """The class that a file is named for: `comp4_det_test_CLASS.txt`, DOTA's `Task1_CLASS.txt`, or `CLASS.txt`."""
    return match[1] if (match := _DEVKIT_NAME.fullmatch(path.stem)) else path.stem


def parse_devkit(path: Path) -> tuple[list[int], list[str], list[float]]:
    """The rows' line numbers and images, and each one's score and corners: two of them or, as DOTA has, four."""
    lines, images = lines_of(path, MAX_LARGE_FILE), []
    numbers: list[float] = []
    is_rotated = bool(lines and _ROTATED_ROW.fullmatch(lines[0][1]))
    count, corners = (9, "and x and y of four corners") if is_rotated else (5, "x1, y1, x2 and y2")
    for line_number, line in lines:
        try:
            image, *fields = line.rsplit(maxsplit=count)
            if len(fields) != count:
                raise ValueError(f"expected image, score, {corners}, with spaces between; got {line[:200]!r}")
            images.append(image)
            numbers += map(number, fields)
        except ValueError as error:
            raise DataError(f"{path}: line {line_number}: {error}") from None
    return [line_number for line_number, _ in lines], images, numbers


def _root(path: Path) -> Element:
    with needs_extra("train"):
        from defusedxml.ElementTree import parse

    with reading(path, ParseError, LookupError):
        return parse(checked(path)).getroot()


def _object(element: Element) -> Object:
    name, difficult = _text(element, "name"), _text(element, "difficult")
    if not name:
        raise ValueError("has no <name>")
    if difficult.lower() not in _FLAGS:
        raise ValueError(f"<difficult> is {difficult!r}, expected 0 or 1")
    box = [_number(element, f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")]
    return Object(name, box, _FLAGS[difficult.lower()])


def _text(element: Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


def _number(element: Element, tag: str, default: str = "") -> float:
    try:
        return number(_text(element, tag) or default)
    except ValueError as error:
        raise ValueError(f"<{tag}>: {error}") from None
