"""PASCAL VOC folders."""

from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from jaxdet._extras import needs_extra
from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import DataError, reading
from jaxdet.data.files import SUFFIXES, checked, files_in, image_name, lines_of, number, subfolder
from jaxdet.data.images import image_size
from jaxdet.data.sample import Sample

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


def read_voc(root: Path, split: str | None) -> Dataset:
    """Read `Annotations/`, `JPEGImages/` and `ImageSets/Main/`, or one folder with XML files beside their pictures."""
    paths = {path.stem: path for path in files_in(subfolder(root, "Annotations"), {".xml"})}
    names = list(paths) if split is None else _split(root, split, paths)
    pictures = files_in(subfolder(root, "JPEGImages", "images"), SUFFIXES)
    by_name = {key: path for path in pictures for key in (path.stem, path.name)}
    # Classes come from every file, so that all splits number them alike.
    read = {name: _annotation(path, by_name) for name, path in paths.items()}
    classes = sorted({one.name for annotation in read.values() for one in annotation.objects})
    labels = {name: label for label, name in enumerate(classes)}
    return Dataset(tuple(classes), tuple(_sample(name, read[name], labels) for name in names))


def _split(root: Path, split: str, annotations: dict[str, Path]) -> list[str]:
    folder = subfolder(subfolder(root, "ImageSets"), "Main")
    lists = {path.stem: path for path in files_in(folder, {".txt"})}
    if split not in lists:
        known = ", ".join(sorted(lists, key=len)[:8]) or "none"
        raise DataError(f"{folder}: has no list for split {split!r}; it has {known}")
    names = []
    for line_number, line in lines_of(lists[split]):
        names.append(line if line in annotations else image_name(line))
        if names[-1] not in annotations:
            raise DataError(f"{lists[split]}: line {line_number}: {line!r} has no annotation file")
    return list(dict.fromkeys(names))


def _annotation(path: Path, pictures: dict[str, Path]) -> _Annotation:
    with needs_extra("train"):
        from defusedxml.ElementTree import parse

    with reading(path, ParseError, LookupError):
        root = parse(checked(path)).getroot()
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
        for place, element in enumerate(root.findall("object"), 1):
            with reading(f"object {place}"):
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
    with reading(f"<{tag}>"):
        return number(_text(element, tag) or default)


def _sample(name: str, annotation: _Annotation, labels: dict[str, int]) -> Sample:
    path, image, size, objects = annotation
    boxes, difficult = [one.box for one in objects], [one.difficult for one in objects]
    return Sample.of(name, path, image, size, boxes, [labels[one.name] for one in objects], difficult=difficult)
