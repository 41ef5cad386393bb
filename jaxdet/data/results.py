"""Detections on disk. They meet a data set's images and classes by id or by name, never by position."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import DataError, reading
from jaxdet.data.files import MAX_LARGE_FILE, files_in, image_name, lines_of, number, subfolder
from jaxdet.data.yolo import description_in, is_about_an_image, layout_of, read_rows
from jaxdet.structures.detections import Detections
from jaxdet.structures.tables import DetectionTable, areas, tables
from jaxdet.structures.truth import GroundTruth

_DEVKIT_NAME = re.compile(r"(?:.*_)?det_[^_]+_(.+)")


def read_detections(
    path: str | PathLike[str], dataset: Dataset, *, classes: Sequence[str] | None = None
) -> DetectionTable:
    """Read a COCO results file, the VOC devkit's result files, or a folder of YOLO predictions, for `evaluate`.

    Args:
        path: a JSON file; a folder of `comp4_det_test_CLASS.txt` files, or one; or a folder of `IMAGE.txt` files.
        dataset: the truth.
        classes: for YOLO predictions, the names of their class numbers. By default those of a names file among them, or
            of the truth if it is YOLO's too.

    Raises:
        DataError: naming the file, the place, and any image or class that the truth lacks.
    """
    path = Path(path).expanduser()
    dataset.check_sizes()
    if path.suffix.lower() == ".json":
        return _read_coco(path, dataset)
    files = files_in(subfolder(path, "labels"), {".txt"}) if path.is_dir() else [path]
    if not (files := list(filter(is_about_an_image, files))):
        raise DataError(f"{path}: holds no .txt files of detections")
    image_of, label_of = _image_finder(dataset), _class_finder(dataset)
    if any(_DEVKIT_NAME.fullmatch(file.stem) for file in files) or all(
        file.stem in dataset.class_names for file in files
    ):
        return DetectionTable.joined([_read_devkit(file, image_of, label_of) for file in files])
    with reading(path):
        labels = _yolo_labels(path, dataset, classes, label_of)
    return DetectionTable.joined([_read_yolo(file, dataset, image_of, labels) for file in files])


def write_coco_results(path: str | PathLike[str], detections: Detections | DetectionTable, dataset: Dataset) -> None:
    """Write a new COCO results file, with the data set's own ids. Where it has none, images go by name.

    Args:
        path: a file that does not exist yet.
        detections: `[images, K]` in the data set's order and the images' own pixels, or what `read_detections` gives.
        dataset: gives the ids and names.
    """
    from jaxdet.data.coco import Box, Result, encode

    if isinstance(detections, Detections):
        if np.shape(detections.mask)[:-1] != (len(dataset),):
            raise ValueError(f"detections: expected shape [{len(dataset)}, K], got {np.shape(detections.mask)}")
        detections = tables(detections, GroundTruth(detections.boxes, detections.labels, detections.mask))[0]
    if detections.label.max(initial=-1) >= len(dataset.class_names):
        raise ValueError(f"detections.labels: expected 0..{len(dataset.class_names) - 1}, got {detections.label.max()}")
    ids = [sample.name if sample.id is None else sample.id for sample in dataset.samples]
    boxes = np.c_[detections.boxes[:, :2], np.diff(detections.boxes.reshape(-1, 2, 2), axis=1)[:, 0]]
    categories = dataset.category_ids
    rows = zip(
        *(column.tolist() for column in (detections.image, boxes, detections.score, detections.label)), strict=True
    )
    results = [
        Result(ids[i], Box(*box), score, categories[c] if categories else c, dataset.class_names[c])
        for i, box, score, c in rows
    ]
    with Path(path).open("xb") as file:
        file.write(encode(results))


def _finder(kind: str, keys: Iterable[tuple[Hashable, int]]) -> Callable[[Hashable], int]:
    places: dict[Hashable, set[int]] = {}
    for key, place in keys:
        places.setdefault(key, set()).add(place)

    def find(key: Hashable) -> int:
        if len(found := places.get(key, ())) != 1:
            raise ValueError(f"the truth has {'more than one' if found else 'no'} {kind} {key!r}")
        return next(iter(found))

    return find


def _image_finder(dataset: Dataset) -> Callable[[Any], int]:
    """By id if there is such an id, and else by name. Where there are no ids, 42 finds the name 000042."""
    ids = {sample.id: place for place, sample in enumerate(dataset.samples) if sample.id is not None}
    keys: list[tuple[Hashable, int]] = [(sample.name, place) for place, sample in enumerate(dataset.samples)]
    names = {name for name, _ in keys}
    keys += [(str(own), place) for own, place in ids.items() if str(own) not in names]
    keys += [
        (int(sample.name), place) for place, sample in enumerate(dataset.samples) if not ids and sample.name.isdecimal()
    ]
    find = _finder("image", keys + [(own, place) for own, place in ids.items() if isinstance(own, int)])

    def place_of(key: int | str) -> int:
        if key in ids:
            return ids[key]
        return find(key if isinstance(key, int) or key in names else image_name(key))

    return place_of


def _class_finder(dataset: Dataset) -> Callable[[Hashable], int]:
    keys: list[tuple[Hashable, int]] = [(name, label) for label, name in enumerate(dataset.class_names)]
    return _finder("class", keys + [(own, label) for label, own in enumerate(dataset.category_ids or ())])


def _looked_up(keys: list, find: Callable[[Any], int]) -> NDArray[np.int64]:
    places = {}
    for key in dict.fromkeys(keys):
        try:
            places[key] = find(key)
        except ValueError as error:
            raise ValueError(f"result {keys.index(key) + 1}: {error}") from None
    return np.fromiter(map(places.__getitem__, keys), np.int64, len(keys))


def _read_coco(path: Path, dataset: Dataset) -> DetectionTable:
    from jaxdet.data.coco import Result, corners_of, decode

    results = decode(path, list[Result])
    images = [one.image_id for one in results]
    classes = [one.category_id if one.category_name is None else one.category_name for one in results]
    with reading(path):
        if dataset.category_ids is None and not all(isinstance(own, str) for own in classes):
            raise ValueError("the truth's classes have no ids to join by, so each result needs a category_name")
        image, label = _looked_up(images, _image_finder(dataset)), _looked_up(classes, _class_finder(dataset))
        if np.isnan(score := np.array([one.score for one in results], float)).any():
            raise ValueError(f"result {np.isnan(score).argmax() + 1}: the score is not a number")
    return DetectionTable(image, label, *corners_of([one.bbox for one in results]), score)


def _read_devkit(path: Path, image_of: Callable[[Any], int], label_of: Callable[[Any], int]) -> DetectionTable:
    lines, images, rows = lines_of(path, MAX_LARGE_FILE), [], []
    with reading(path):
        label = label_of(match[1] if (match := _DEVKIT_NAME.fullmatch(path.stem)) else path.stem)
        for line_number, line in lines:
            try:
                name, *fields = line.rsplit(maxsplit=5)
                if len(fields) != 5:
                    raise ValueError(f"expected image, score, x1, y1, x2 and y2; got {line!r}")
                images.append(image_of(name))
                rows.append(list(map(number, fields)))
            except ValueError as error:
                raise ValueError(f"line {line_number}: {error}") from None
    table = np.reshape(rows, (-1, 5))
    return _table(images, [label] * len(rows), table[:, 1:], table[:, 0])


def _yolo_labels(
    path: Path, dataset: Dataset, classes: Sequence[str] | None, label_of: Callable[[Any], int]
) -> dict[int, int]:
    """From the predictions' class numbers to labels. A class that the truth lacks is an error only if it is used."""
    if classes is not None:
        names = dict(enumerate(classes))
    elif path.is_dir() and (description := description_in(path)):
        names = layout_of(description).names
    elif dataset.category_ids and all(sample.id is None for sample in dataset.samples):
        return {key: label for label, key in enumerate(dataset.category_ids)}
    else:
        raise ValueError("YOLO predictions number their classes; put their names in a classes.txt among them")
    return {key: label_of(name) for key, name in names.items() if name in dataset.class_names}


def _read_yolo(path: Path, dataset: Dataset, image_of: Callable[[Any], int], labels: dict[int, int]) -> DetectionTable:
    with reading(path):
        image = image_of(path.stem)
    own, boxes, scores = read_rows(path, labels, dataset.samples[image].size, scored=True)
    return _table([image] * len(own), own, np.reshape(boxes, (-1, 4)), scores)


def _table(images: list[int], labels: list[int], boxes: NDArray, scores: Any) -> DetectionTable:
    return DetectionTable(
        np.array(images, np.int64), np.array(labels, np.int64), boxes, areas(boxes), np.array(scores, float)
    )
