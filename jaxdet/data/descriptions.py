"""The files that describe YOLO data: Ultralytics' `data.yaml`, darknet's `obj.data`, and lists of class names."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jaxdet._extras import needs_extra
from jaxdet.data.errors import DataError, reading
from jaxdet.data.files import first_line_of, head_of, lines_of, text_of
from jaxdet.data.images import has_picture_suffix
from jaxdet.data.listing import Folder
from jaxdet.data.yolo import is_row
from jaxdet.metrics.tables import MAX_CLASSES

_YAML, _DARKNET, _NAMES = (".yaml", ".yml"), (".data",), (".names", ".labels")
SUFFIXES = (*_YAML, *_DARKNET, *_NAMES, ".txt")
_NAME_FILES = "classes.txt", "labels.txt", "names.txt"
_NO_SPLITS = "path", "names", "nc", "kpt_shape", "flip_idx", "download", "classes", "backup", "results", "eval"


@dataclass(frozen=True)
class Description:
    """What one such file says.

    Attributes:
        names: by number. If it is empty, they are in `names_file`, or only their `count` is known.
        base: the folder that the splits' paths start from, as written.
        splits: each other setting that may be a split's folders or lists, as written.
        keypoint_shape: how many points follow a row's box, and how many numbers each has.
        mirrored_keypoints: its `flip_idx`, as written.
    """

    file: Path
    names: dict[int, str]
    names_file: str = ""
    count: int | None = None
    base: str = ""
    splits: dict[str, list[str]] = field(default_factory=dict)
    keypoint_shape: tuple[int, int] | None = None
    mirrored_keypoints: tuple[int, ...] | None = None


def is_yaml(file: Path) -> bool:
    return file.suffix.lower() in _YAML


def is_list_of_names(file: Path) -> bool:
    return file.suffix.lower() not in _YAML + _DARKNET


def descriptions_in(folder: Folder) -> list[Path]:
    """A folder's YAML files that describe data, then its darknet files, and then its lists of names."""
    yamls = [file for file in folder.files(*_YAML) if re.search(rb"\b(names|nc)\W?\s*:", head_of(file, 1 << 20))]
    usual = [file for file in folder.files(*_YAML) if file.stem.lower() in ("data", "dataset")]
    darknet = [file for file in folder.files(*_DARKNET) if re.search(rb"\bnames\s*=", head_of(file))]
    texts = [folder.path / name for name in folder.with_suffix(".txt") if name.lower() in _NAME_FILES]
    lists = [file for file in texts if (line := first_line_of(file)) and not is_row(line)]
    return (usual or yamls) + darknet + sorted(folder.files(*_NAMES) + lists)


def parse_description(file: Path) -> Description:
    """Any of the three kinds."""
    if is_yaml(file):
        return _from_settings(file, _yaml(file))
    if not is_list_of_names(file):
        pairs = (line.partition("=") for _, line in lines_of(file) if not line.startswith(("#", ";")))
        return _from_settings(file, {key.strip(): value.strip() for key, _, value in pairs})
    return Description(file, _names_in(file))


def _names_in(file: Path) -> dict[int, str]:
    lines = lines_of(file)
    for expected, (line_number, _) in enumerate(lines, 1):
        if line_number != expected:
            raise DataError(
                f"{file}: line {expected} is blank, and tools differ on whether that is a class; "
                "remove it, or give it a name"
            )
    if not lines or is_row(lines[0][1]) or ("/" in lines[0][1] and has_picture_suffix(lines[0][1])):
        raise DataError(f"{file}: expected the classes' names, one on each line; or give the data set's folder")
    return dict(enumerate(line for _, line in lines))


def _yaml(file: Path) -> dict[str, Any]:
    with needs_extra("train"):
        import yaml

    with reading(file, yaml.YAMLError, RecursionError):
        # This loader knows only text, lists and maps: no tag runs, and a class called `no` stays a word.
        settings = yaml.load(text_of(file), yaml.BaseLoader)
    return settings if isinstance(settings, dict) else {}


def _from_settings(file: Path, settings: dict[str, Any]) -> Description:
    settings = {key: value for key, value in settings.items() if value not in ("", "null", "~")}
    names = settings.get("names", {})
    names_file, names = (names, {}) if isinstance(names, str) else ("", names)
    names = dict(enumerate(names)) if isinstance(names, list) else names
    with reading(file):
        if not all(isinstance(name, str) for name in names.values()) or not settings.keys() & {"names", "nc"}:
            raise ValueError("expected `names`, as a list or as a map from number to name")
        names = dict(sorted((_whole("names", key), name) for key, name in names.items()))
        count = _whole("nc", settings["nc"]) if "nc" in settings else None
        shape = tuple(_whole("kpt_shape", side) for side in _as_list(settings.get("kpt_shape", [])))
        if shape and (len(shape) != 2 or shape[1] not in (2, 3)):
            raise ValueError(f"expected `kpt_shape` to be [points, 2] or [points, 3], got {list(shape)}")
        mirror = tuple(_whole("flip_idx", own) for own in _as_list(settings.get("flip_idx", []))) if shape else ()
        for key in settings.keys() & {"path", "train", "val", "valid", "test"}:
            if not _is_paths(settings[key]):
                raise ValueError(f"expected `{key}` to be a path or a list of paths")
    splits = {key: _as_list(value) for key, value in settings.items() if key not in _NO_SPLITS and _is_paths(value)}
    keypoints = (shape[0], shape[1]) if shape and shape[0] else None, mirror or None
    return Description(file, names, names_file, count, "".join(settings.get("path", "")), splits, *keypoints)


def _whole(key: str, text: Any) -> int:
    if not (isinstance(text, int) or (isinstance(text, str) and text.isdecimal())) or int(text) > MAX_CLASSES:
        raise ValueError(f"expected whole numbers up to {MAX_CLASSES:,} in `{key}`, got {text!r:.40}")
    return int(text)


def _as_list(value: Any) -> list:
    return value if isinstance(value, list) else [value]


def _is_paths(value: Any) -> bool:
    return all(isinstance(item, str) for item in _as_list(value))
