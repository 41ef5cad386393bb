"""Which files in a folder are detections, and of what kind."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import DataError
from jaxdet.data.files import first_line_of, head_of
from jaxdet.data.finding.survey import Survey
from jaxdet.data.foreign import refuse_foreign
from jaxdet.data.paths import image_name
from jaxdet.data.voc import devkit_class
from jaxdet.data.yolo import is_row

Kind = Literal["devkit", "yolo", "coco"]

_DEVKIT_ROW = re.compile(r".*[^\s,;]([\s,;]+[-+.\d][-+.\deE]*){5}")
_IN_PIXELS = re.compile(r"\s([3-9]|[1-9]\d+)(\.\d*)?\s")  # A number from 3 up that is neither first nor last.


class ResultFiles(NamedTuple):
    kind: Kind
    files: list[Path]


def result_files(survey: Survey, dataset: Dataset) -> ResultFiles:
    """The text files of the kind that lies nearest the top, or in `labels`; failing those, the one JSON file."""
    if not survey.is_folder and survey.path.suffix.lower() == ".json":
        return ResultFiles("coco", [survey.path])
    if not survey.is_folder:
        refuse_foreign([survey.path], results=True)
    images, classes = {sample.name for sample in dataset.samples}, set(dataset.class_names)
    labels = survey.listing.children(survey.root, "labels")
    texts = [file for folder in labels for inner in survey.listing.walk(folder) for file in inner.files(".txt")]
    texts = (texts or survey.files(".txt")) if survey.is_folder else [survey.path]
    kinds = {file: kind for file in texts if (kind := _kind(file, images, classes))}
    if kinds:
        nearest = min(kinds, key=lambda file: (len(file.parts), not first_line_of(file), kinds[file]))
        return ResultFiles(kinds[nearest], [file for file, kind in kinds.items() if kind == kinds[nearest]])
    lists = [file for file in survey.files(".json") if re.match(rb'\[\s*(\]|\{[^}]*"image_id")', head_of(file))]
    if len(jsons := lists or survey.files(".json")) > 1:
        raise DataError(f"{survey.path}: has several JSON files; give the one you mean: {jsons[0]}, {jsons[1]}")
    if not jsons:
        refuse_foreign(survey.every_file(), results=True)
        raise DataError(f"{survey.path}: expected COCO's results, the devkit's files, or YOLO's rows in .txt files")
    return ResultFiles("coco", jsons)


def _kind(file: Path, images: set[str], classes: set[str]) -> Kind | None:
    """By what the file is named for. Where that is both an image and a class, or neither, by its first row."""
    is_image = file.stem in images or image_name(file.stem) in images
    if is_image and devkit_class(file) not in classes and file.name.lower() != "classes.txt":
        return "yolo"
    if not is_image and devkit_class(file) != file.stem:
        return "devkit"
    line = first_line_of(file)
    if not is_image and file.stem in classes:  # VOC has a class `train`, and a list of that name has one word a line.
        return None if len(re.split(r"[\s,;]+", line)) == 1 and line else "devkit"
    if _DEVKIT_ROW.fullmatch(line) and (not is_row(line) or _IN_PIXELS.search(line)):
        return "devkit"
    return "yolo" if is_row(line) or (is_image and not line) else None
