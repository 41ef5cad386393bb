"""YOLO folders: Ultralytics' with a `data.yaml`, and darknet's with a names file."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from jaxdet._extras import needs_extra
from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import DataError, reading
from jaxdet.data.files import SUFFIXES, files_in, image_name, lines_of, number, text_of
from jaxdet.data.images import image_size
from jaxdet.data.sample import Sample

_SPLITS = "train", "val", "valid", "test"
_NAME_FILES = "classes.txt", "labels.txt", "names.txt"


class Layout(NamedTuple):
    """The classes by their number, and each split's folders or lists of pictures."""

    names: dict[int, str]
    root: Path
    splits: dict[str, list[str]]
    keypoints: bool = False  # Whether what follows a row's box is keypoints, and no polygon.


def description_in(folder: Path) -> Path | None:
    """The file that names a YOLO folder's classes."""
    files = files_in(folder, {".yaml", ".yml", ".names", ".labels", ".txt"})
    files += files_in(folder / "labels", {".txt"}) if (folder / "labels").is_dir() else []
    yamls = [file for file in files if file.suffix.lower() in (".yaml", ".yml")]
    if len(yamls) > 1 and not (yamls := [file for file in yamls if file.stem.lower() in ("data", "dataset")]):
        raise DataError(f"{folder}: has several YAML files; name the one that describes the data")
    lists = [file for file in files if file.suffix.lower() in (".names", ".labels") or file.name.lower() in _NAME_FILES]
    return next(iter(yamls + lists), None)


def layout_of(description: Path) -> Layout:
    """Read a `data.yaml`, or a names file and the lists beside it."""
    root = description.parent
    if description.suffix.lower() not in (".yaml", ".yml"):
        root = root.parent if root.name == "labels" else root
        splits = {file.stem: [file.name] for file in files_in(root, {".txt"}) if file.stem in _SPLITS}
        folders = {name: [at + name] for at in ("", "images/") for name in _SPLITS if (root / at / name).is_dir()}
        return Layout(dict(enumerate(line for _, line in lines_of(description))), root, splits or folders)
    with needs_extra("train"):
        import yaml

    with reading(description, yaml.YAMLError, RecursionError):
        # This loader knows only text, lists and maps: no tag runs, and a class called `no` stays a word.
        settings = yaml.load(text_of(description), yaml.BaseLoader)
        names = settings.get("names") if isinstance(settings, dict) else None
        names = dict(enumerate(names)) if isinstance(names, list) else names
        if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
            raise ValueError("expected `names`, as a list or as a map from number to name")
        base = root / "".join(_texts(settings, "path"))
        splits = {name: entries for name in _SPLITS if (entries := _texts(settings, name))}
        names = dict(sorted((int(key), name) for key, name in names.items()))
        return Layout(names, base if base.is_dir() else root, splits, "kpt_shape" in settings)


def read_yolo(description: Path, split: str | None, image_sizes: Mapping[str, tuple[int, int]]) -> Dataset:
    """Read one split, or all. A picture with no label file has no objects."""
    names, root, splits, keypoints = layout_of(description)
    if split is not None and split not in splits:
        raise DataError(f"{description}: has no split {split!r}; it has {', '.join(splits) or 'none'}")
    entries = splits[split] if split else [entry for own in splits.values() for entry in own] or ["."]
    listing = cache(lambda folder: files_in(folder, SUFFIXES | {".txt"}) if folder.is_dir() else [])
    by_stem = cache(lambda folder, text: {f.stem: f for f in listing(folder) if (f.suffix.lower() == ".txt") == text})
    labels, samples = {key: label for label, key in enumerate(names)}, []
    for folder, name in dict.fromkeys(item for entry in entries for item in _items(entry, root, description)):
        picture = by_stem(folder, False).get(name)
        source = by_stem(_twin(folder, "images", "labels"), True).get(name) or by_stem(folder, True).get(name)
        if not (file := source or picture):
            raise DataError(f"{folder}: has no picture or label file for {name!r}")
        size = image_size(picture) if picture else image_sizes.get(name)
        fields = 5 if keypoints else None
        own, boxes, _ = read_rows(source, labels, size or (1, 1), fields=fields) if source else ([], [], [])
        samples.append(Sample.of(name, file, picture, size, boxes, own))
    if samples and all(sample.source == sample.image for sample in samples):
        raise DataError(f"{root}: found pictures but no label file, beside them or in a `labels` folder")
    return Dataset(tuple(names.values()), tuple(samples), tuple(names))


def read_rows(
    path: Path, labels: Mapping[int, int], size: tuple[int, int], *, scored: bool = False, fields: int | None = None
) -> tuple[list, list, list]:
    """The labels, pixel boxes and scores in rows of `class cx cy w h` or a polygon, and then any score."""
    own, boxes, scores = [], [], []
    for line_number, line in lines_of(path):
        with reading(f"{path}: line {line_number}"):
            key, *values = map(number, line.split()[:fields])
            if key not in labels:
                raise ValueError(f"class {key:g} is not among the truth's {len(labels)} named classes")
            scores += [values.pop()] if scored and values else []
            if len(values) < 4 or len(values) % 2:
                raise ValueError(
                    f"expected a class, then 4 numbers or a polygon{', then a score' * scored}; got {line!r}"
                )
            if max(values) > 2:
                raise ValueError(f"expected fractions of the image, got {max(values):g}")
            points = np.reshape(values, (-1, 2))
            corners = points[0] + [[-0.5], [0.5]] * points[1] if len(values) == 4 else [points.min(0), points.max(0)]
            own.append(labels[int(key)])
            boxes.append(np.multiply(corners, size[::-1]).ravel())
    return own, boxes, scores


def is_about_an_image(file: Path) -> bool:
    """Whether a file is a picture or its rows, and not one of the lists and notes that lie beside them."""
    name = file.name.lower()
    note = name in _NAME_FILES or file.stem in _SPLITS or name.startswith(("readme", "license"))
    return file.suffix.lower() != ".txt" or not note


def _texts(settings: dict[str, Any], key: str) -> list[str]:
    values = value if isinstance(value := settings.get(key, ""), list) else [value]
    if not all(isinstance(value, str) for value in values):
        raise ValueError(f"expected `{key}` to be a path or a list of paths")
    return [value for value in values if value not in ("", "null", "~")]


def _items(entry: str, root: Path, description: Path) -> list[tuple[Path, str]]:
    """The pictures' folder and name for each image of a folder or a list."""
    place = _located(entry, root, description)
    if place.is_file():
        folder_of = cache(lambda written: _located(written, place.parent, place))
        lines = [line.replace("\\", "/") for _, line in lines_of(place)]
        return [(folder_of(line.rpartition("/")[0]), image_name(line)) for line in lines]
    folders = dict.fromkeys(folder for folder in (place, _twin(place, "images", "labels")) if folder.is_dir())
    files = [file for folder in folders for file in files_in(folder, SUFFIXES | {".txt"}, deep=True)]
    pictures = {(file.parent, file.stem) for file in files if file.suffix.lower() != ".txt"}
    return [
        (file.parent if (file.parent, file.stem) in pictures else _twin(file.parent, "labels", "images"), file.stem)
        for file in filter(is_about_an_image, files)
    ]


def _located(written: str, root: Path, source: Path) -> Path:
    """A path as written for some other working folder or machine: the longest tail of it that lies under `root`."""
    parts = PurePosixPath(written.replace("\\", "/")).parts
    for start in range(max(len(parts), 1)):
        if (path := root.joinpath(*parts[start:])).exists() or _twin(path, "images", "labels").is_dir():
            return path
    raise DataError(f"{source}: names {written!r}, which is not in {root}")


def _twin(folder: Path, old: str, new: str) -> Path:
    """The folder with the last `old` in its path changed to `new`."""
    parts = list(folder.parts)
    if old in parts:
        parts[-1 - parts[::-1].index(old)] = new
    return Path(*parts)
