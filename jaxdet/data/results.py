"""Detections on disk. They meet a data set's images and classes by id or by name, never by position."""

import dataclasses
import itertools
import os
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.data.dataset import Dataset
from jaxdet.data.descriptions import Description
from jaxdet.data.errors import DataError, Fault, each_row
from jaxdet.data.finding.classes import described, nearest_descriptions
from jaxdet.data.finding.results import result_files
from jaxdet.data.finding.survey import Survey
from jaxdet.data.joining.classes import ClassesBy, ClassJoin, Writer
from jaxdet.data.joining.images import ImageJoin, ImagesBy
from jaxdet.data.joining.keys import Keys
from jaxdet.data.letterbox import per_corner
from jaxdet.data.result_shapes import with_shapes
from jaxdet.data.rotated import four_corners, rectangles, round_points
from jaxdet.data.shapes import Shapes
from jaxdet.data.voc import devkit_class, parse_devkit
from jaxdet.data.yolo import keypoints_of, parse_rows, polygon_of
from jaxdet.metrics.rle import written
from jaxdet.metrics.tables import DetectionTable, areas, box_columns, detection_table, shapes_of
from jaxdet.structures.detections import Detections


class _Results(NamedTuple):
    """As parsed. `area` is `None` unless the file gives sides, and `by_name` is for files whose ids are their own.

    `boxes` is NaN where a result has none. `shapes` gives the masks and keypoints, from each result's image's size.
    `corners` is for files that give rotated boxes outright.
    """

    images: Keys
    classes: Keys
    boxes: NDArray[np.float64]
    score: NDArray[np.float64]
    area: NDArray[np.float64] | None = None
    by_name: bool = False
    shapes: Callable[[NDArray], Shapes] | None = None
    corners: NDArray[np.float64] | None = None


def read_detections(
    path: str | PathLike[str],
    dataset: Dataset,
    *,
    classes: Sequence[str] | None = None,
    images_by: ImagesBy | None = None,
    classes_by: ClassesBy | None = None,
) -> DetectionTable:
    """Read COCO results, the VOC devkit's or DOTA's result files, or a folder of YOLO predictions, for `evaluate`.

    A file of results in the folder that goes unused is named in a warning.

    Args:
        path: a JSON file; a folder of `comp4_det_test_CLASS.txt` or `Task1_CLASS.txt` files, or one; or a folder of
            `IMAGE.txt` files.
        dataset: the truth. If its boxes are rotated, the results' polygons of four points are taken as such too.
        classes: the names of the results' class numbers. By default those of a names file among YOLO predictions, or
            of the truth if it is YOLO's too.
        images_by: `"id"` or `"name"`, the key to trust where a result's disagree.
        classes_by: the same for classes; or `"from-0"` or `"from-1"`, if the numbers count along the list of classes.

    Raises:
        DataError: naming the file, the place, and any image or class that the truth lacks or that is in doubt.
    """
    if isinstance(classes, str):
        raise ValueError(f"classes: expected a list of names, got {classes!r}")
    path = Path(path).expanduser()
    description = None if classes is None else Description(path, dict(enumerate(classes)))
    table, faults = read_results(path, dataset, description, images_by, classes_by)
    if faults:
        warnings.warn(f"{faults[0]}" + f", and so are {len(faults) - 1:,} more" * (len(faults) > 1), stacklevel=2)
    return table


def read_results(
    path: Path,
    dataset: Dataset,
    description: Description | None,
    images_by: ImagesBy | None,
    classes_by: ClassesBy | None,
) -> tuple[DetectionTable, list[Fault]]:
    """`read_detections`, and the files that it did not use."""
    for name, value, choices in ("images_by", images_by, ImagesBy), ("classes_by", classes_by, ClassesBy):
        if value not in (None, *get_args(choices)):
            raise ValueError(f"{name}: expected one of {', '.join(map(repr, get_args(choices)))}, got {value!r}")
    dataset.check_sizes()
    survey = Survey(path)
    kind, files = result_files(survey, dataset)
    survey.use(files)
    if kind == "yolo":
        survey.use(among := nearest_descriptions(survey))
        description = description or (described(among, survey) if among else None)
        keypoint_shape = (description.keypoint_shape if description else None) or dataset.origin.keypoint_shape
        results = _yolo(files, survey, keypoint_shape)
    else:
        results = _coco(files[0]) if kind == "coco" else _devkit(files)
    join = ImageJoin(dataset, results.images, images_by or ("name" if results.by_name else None))
    image, boxes = join.places(), results.boxes
    writer: Writer = "ultralytics" if join.may_be_by_ultralytics() else "other"
    if kind == "yolo":
        writer, boxes = "rows", _in_pixels(boxes, image, dataset)
    classes_by = classes_by or ("name" if results.by_name else None)
    names = description.names if description else None
    label = ClassJoin(dataset, results.classes, classes_by, image, names, writer).labels()
    table = DetectionTable(image, label, boxes, areas(boxes) if results.area is None else results.area, results.score)
    if results.shapes or results.corners is not None:
        table = _outlined(table, results, dataset)
    survey.use(sample.source for sample in dataset.samples if survey.is_folder)
    return table, survey.unused(pictures=False)


def _outlined(table: DetectionTable, results: _Results, dataset: Dataset) -> DetectionTable:
    """With the results' rotated boxes, masks and keypoints."""
    corners, where = results.corners, results.images.where
    sizes = np.reshape([sample.size for sample in dataset.samples], (-1, 2))[table.image]
    shapes = results.shapes
    if corners is None and shapes and dataset.origin.rotated and any(polygons := shapes(sizes).segmentations):
        corners, shapes = four_corners(polygons, table.boxes, where), None
    if corners is not None:
        table = dataclasses.replace(table, **box_columns(rectangles(corners)))
    try:
        return with_shapes(table, shapes(sizes), sizes, where) if shapes else table
    except DataError as error:
        if np.isnan(table.box_area).any():
            raise
        return dataclasses.replace(table, refusal=str(error))


def results_table(detections: Detections | DetectionTable, dataset: Dataset) -> DetectionTable:
    """What is to be written, checked against its data set."""
    if isinstance(detections, Detections):
        if np.shape(detections.mask)[:-1] != (len(dataset),):
            raise ValueError(f"detections: expected shape [{len(dataset)}, K], got {np.shape(detections.mask)}")
        sizes = {image: sample.size for image, sample in enumerate(dataset.samples)}
        detections = detection_table(detections, (len(dataset),), shapes_of(detections), sizes)
    if detections.label.max(initial=-1) >= len(dataset.class_names):
        raise ValueError(f"detections.labels: expected 0..{len(dataset.class_names) - 1}, got {detections.label.max()}")
    return detections


def write_coco_results(path: str | PathLike[str], detections: Detections | DetectionTable, dataset: Dataset) -> None:
    """Write a new COCO results file, with the data set's own ids and names. Where it has no ids, images go by name.

    Args:
        path: a file that does not exist yet.
        detections: `[images, K]` in the data set's order and the images' own pixels, or what `read_detections` gives.
            Any masks are written as run-length encodings at their pictures' sizes, and any keypoints too. A rotated
            box is written as its corners, in `poly`, and as the `bbox` round them.
        dataset: gives the ids and names.
    """
    from jaxdet.data.coco import Box, Result, encode

    detections = results_table(detections, dataset)
    images, categories = _image_keys(dataset), dataset.category_ids
    boxes = np.c_[detections.boxes[:, :2], np.diff(detections.boxes.reshape(-1, 2, 2), axis=1)[:, 0]]
    rows = zip(
        *(column.tolist() for column in (detections.image, boxes, detections.score, detections.label)), strict=True
    )
    results = [
        Result(images[i][0], score, Box(*box), categories[c] if categories else c, dataset.class_names[c], images[i][1])
        for i, box, score, c in rows
    ]
    for result, mask in zip(
        results, () if detections.instance_masks is None else detections.instance_masks, strict=False
    ):
        result.segmentation = written(mask)
    for result, points in zip(results, () if detections.keypoints is None else detections.keypoints, strict=False):
        result.keypoints = points.ravel().tolist()
    if detections.rotated is not None:
        for result, corners in zip(results, RotatedBoxes(detections.rotated).corners, strict=True):  # type: ignore[arg-type]
            result.poly = corners.ravel().tolist()
    with Path(path).open("xb") as file:
        file.write(encode(results))


def _image_keys(dataset: Dataset) -> list[tuple[int | str, str | None]]:
    """Each image's id and file name. The name has as many folders as it takes to tell the pictures apart."""
    paths = [os.path.abspath(sample.image or sample.source) for sample in dataset.samples]  # noqa: PTH100
    shared = os.path.commonpath([os.path.dirname(path) for path in paths]) if paths else ""  # noqa: PTH120
    uses = Counter(sample.name for sample in dataset.samples)
    keys: list[tuple[int | str, str | None]] = []
    for sample, path in zip(dataset.samples, paths, strict=True):
        way = path[len(shared) :].replace(os.sep, "/").lstrip("/")
        if sample.id is None:
            keys.append((sample.name if uses[sample.name] == 1 else way, way if sample.image else None))
        else:
            keys.append((sample.id, way if sample.image else sample.file_name or None))
    return keys


def _coco(path: Path) -> _Results:
    from jaxdet.data.coco import Box, corners_of, parse_results
    from jaxdet.data.coco_shapes import points_of

    def where(row: int) -> str:
        return f"{path}: result {row + 1}"

    results, is_whole = parse_results(path)
    if np.isnan(score := np.array([one.score for one in results], float)).any():
        raise DataError(f"{where(int(np.isnan(score).argmax()))}: the score is not a number")
    images = Keys.of([one.image_id for one in results], [one.file_name for one in results], where)
    classes = Keys.of([one.category_id for one in results], [one.category_name for one in results], where)
    absent = Box(*[np.nan] * 4)
    boxes, area = corners_of([one.bbox or absent for one in results])
    by_name = is_whole and all(name for _, name in images.distinct + classes.distinct)

    def shapes(_: NDArray) -> Shapes:
        keypoints = each_row(lambda row: points_of(results[row].keypoints), len(results), where)
        return Shapes([one.segmentation for one in results], keypoints)

    has_shapes = any(one.segmentation or one.keypoints for one in results)
    corners = four_corners([one.poly for one in results], boxes, where) if any(one.poly for one in results) else None
    return _Results(images, classes, boxes, score, area, by_name, shapes if has_shapes else None, corners)


def _devkit(files: list[Path]) -> _Results:
    lines, images, numbers = zip(*map(parse_devkit, files), strict=True)
    names, where = list(map(devkit_class, files)), _in_lines(files, lines)
    uses = Counter(names)
    firsts: dict[tuple[str, str], Path] = {}
    for file, name, own in zip(files, names, images, strict=True):
        for image in dict.fromkeys(own) if uses[name] > 1 else ():
            if (first := firsts.setdefault((name, image), file)) != file:
                raise DataError(f"{first} and {file} both have results for image {image!r}; give those of one run")
    classes = [name for name, own in zip(names, lines, strict=True) for _ in own]
    widths = {len(own) // len(rows): file for file, own, rows in zip(files, numbers, lines, strict=True) if rows}
    if len(widths) > 1:
        raise DataError(f"{widths[9]} has rotated boxes, and {widths[5]} upright ones; give the files of one kind")
    table = np.concatenate(numbers).reshape(-1, max(widths, default=5))
    corners = table[:, 1:].reshape(-1, 4, 2) if 9 in widths else None
    image_keys = Keys.of([image for own in images for image in own], None, where)
    boxes = table[:, 1:] if corners is None else round_points(corners)
    return _Results(image_keys, Keys.of([None] * len(classes), classes, where), boxes, table[:, 0], corners=corners)


def _yolo(files: list[Path], survey: Survey, keypoint_shape: tuple[int, int] | None) -> _Results:
    """An image's id is its file's path from the folder, with no suffix."""
    by_file = [parse_rows(file, scored=True, keypoint_shape=keypoint_shape) for file in files]
    rows, where = (
        [row for own in by_file for row in own],
        _in_lines(files, [[row.line for row in own] for own in by_file]),
    )
    ids = ["/".join((*survey.inside(file)[:-1], file.stem)) for file in files]
    images = Keys.of([id for id, own in zip(ids, by_file, strict=True) for _ in own], None, where)
    classes = Keys.of([row.number for row in rows], None, where)
    boxes = np.reshape([row.corners for row in rows], (-1, 4))

    def shapes(sizes: NDArray) -> Shapes:
        absent = [None] * len(rows)
        if keypoint_shape is None:
            return Shapes(list(map(polygon_of, rows, sizes)), absent)
        return Shapes(
            absent, each_row(lambda row: keypoints_of(rows[row], keypoint_shape, sizes[row]), len(rows), where)
        )

    score = np.array([row.score for row in rows], float)
    return _Results(images, classes, boxes, score, shapes=shapes if any(row.more for row in rows) else None)


def _in_lines(files: list[Path], lines: Sequence[list[int]]) -> Callable[[int], str]:
    """From the number of a row, among those of all the files, to its place."""

    def where(row: int) -> str:
        places = ((file, line) for file, own in zip(files, lines, strict=True) for line in own)
        return "{}: line {}".format(*next(itertools.islice(places, row, None)))

    return where


def _in_pixels(fractions: NDArray, image: NDArray, dataset: Dataset) -> NDArray[np.float64]:
    sizes = np.reshape([sample.size for sample in dataset.samples], (-1, 2))[image]
    for place in image[(sizes <= 0).any(1)]:
        sample = dataset.samples[place]
        raise DataError(
            f"{sample.source}: gives no size for image {sample.name!r}, which YOLO's rows need; see --images"
        )
    return fractions * per_corner(sizes)[:, 0]
