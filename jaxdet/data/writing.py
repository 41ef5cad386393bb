"""Rotated boxes written as DOTA's files and as YOLO's. Each function makes a new folder, or fills an empty one."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.data.dataset import Dataset
from jaxdet.data.results import results_table
from jaxdet.metrics.tables import DetectionTable, Table
from jaxdet.structures.detections import Detections

_WORDS = re.compile(r"[^\s/\\]+( [^\s/\\]+)*")


def write_dota_labels(folder: str | PathLike[str], dataset: Dataset) -> None:
    """Write `labelTxt/IMAGE.txt` for each image. Pictures are not copied, and a crowd becomes a difficult object.

    Args:
        folder: where the files go.
        dataset: the objects, with the names of the images and classes.
    """
    objects, names = dataset.objects, _names("class", dataset.class_names)
    flags = (objects.difficult | objects.crowd).astype(int)
    lines = (
        f"{own} {names[label]} {flag}" for own, label, flag in zip(_text(objects), objects.label, flags, strict=True)
    )
    _write(folder, _grouped("labelTxt/{}.txt", _images(dataset), objects.image, lines))


def write_dota_results(folder: str | PathLike[str], detections: Detections | DetectionTable, dataset: Dataset) -> None:
    """Write `Task1_CLASS.txt` for each class, as DOTA's server takes them.

    Args:
        folder: where the files go.
        detections: `[images, K]` in the data set's order and the images' own pixels, or what `read_detections` gives.
        dataset: gives the names of the images and classes.
    """
    found, images = results_table(detections, dataset), _images(dataset)
    lines = (f"{images[i]} {score} {own}" for i, score, own in zip(found.image, found.score, _text(found), strict=True))
    _write(folder, _grouped("Task1_{}.txt", _names("class", dataset.class_names), found.label, lines))


def write_yolo_obb_labels(folder: str | PathLike[str], dataset: Dataset) -> None:
    """Write `labels/IMAGE.txt` for each image, and a `data.yaml` that names the classes.

    Pictures are not copied. The format has no flags, so a difficult object or a crowd becomes an ordinary one.

    Args:
        folder: where the files go.
        dataset: the objects, with the names of the images and classes.
    """
    objects = dataset.objects
    _write_yolo(folder, dataset, objects, [""] * len(objects))


def write_yolo_obb_results(
    folder: str | PathLike[str], detections: Detections | DetectionTable, dataset: Dataset
) -> None:
    """As `write_yolo_obb_labels`, with a score at the end of each row.

    Args:
        folder: where the files go.
        detections: `[images, K]` in the data set's order and the images' own pixels, or what `read_detections` gives.
        dataset: gives the names of the images and classes.
    """
    found = results_table(detections, dataset)
    _write_yolo(folder, dataset, found, [f" {score}" for score in found.score])


def _write_yolo(folder: str | PathLike[str], dataset: Dataset, table: Table, ends: list[str]) -> None:
    sizes = np.reshape([sample.size for sample in dataset.samples], (-1, 2))[table.image]
    for image in table.image[(sizes <= 0).any(1)]:
        raise ValueError(
            f"dataset: expected the size of {dataset.samples[image].name!r}, for YOLO's fractions, got none"
        )
    rows = zip(table.label, _text(table, sizes[:, None, ::-1]), ends, strict=True)
    files = _grouped(
        "labels/{}.txt", _images(dataset), table.image, (f"{label} {own}{end}" for label, own, end in rows)
    )
    _write(folder, files | {"data.yaml": [f"names: {json.dumps(dataset.class_names, ensure_ascii=False)}"]})


def _text(table: Table, unit: NDArray | int = 1) -> Iterator[str]:
    """Each row's corners."""
    boxes = RotatedBoxes.from_upright(table.boxes) if table.rotated is None else RotatedBoxes(table.rotated)  # type: ignore[arg-type]
    rows = (np.asarray(boxes.corners) / unit).reshape(-1, 8).round(10) + 0.0
    return (" ".join(f"{value:.9g}" for value in row) for row in rows.tolist())


def _images(dataset: Dataset) -> Sequence[str]:
    return _names("image", [sample.name for sample in dataset.samples])


def _names(kind: str, names: Sequence[str]) -> Sequence[str]:
    """They must be fit for a row and for a file's name, on a system that ignores letter case too."""
    uses = Counter(name.casefold() for name in names)
    for name in names:
        if not _WORDS.fullmatch(name) or uses[name.casefold()] > 1:
            raise ValueError(
                f"dataset: expected each {kind}'s name to be its own, in words with no slash, got {name!r}"
            )
    return names


def _grouped(pattern: str, names: Sequence[str], owners: NDArray, lines: Iterable[str]) -> dict[str, list[str]]:
    """A file for each name, with the lines that it owns."""
    files: list[list[str]] = [[] for _ in names]
    for owner, line in zip(owners.tolist(), lines, strict=True):
        files[owner].append(line)
    return dict(zip(map(pattern.format, names), files, strict=True))


def _write(folder: str | PathLike[str], files: Mapping[str, list[str]]) -> None:
    root = Path(folder).expanduser()
    if root.exists() and any(root.iterdir()):
        raise FileExistsError(f"{root}: expected a new or empty folder, and this one holds files")
    for name, lines in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="\n")
