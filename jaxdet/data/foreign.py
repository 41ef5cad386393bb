"""Formats that are not read, told apart so that a message can say what to do."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from jaxdet.data.errors import DataError
from jaxdet.data.files import head_of

_EXPORT = "export the labels as COCO, VOC or YOLO"
_OWN = f"{_EXPORT}, or read them yourself for Dataset.from_lists"


class _Format(NamedTuple):
    name_ends: str
    begins_with: bytes
    what: str
    advice: str


_RESULTS = _Format("json", rb'\A\[\s*\{(?=[^}]*"image_id")[^}]*"score"', "a list of results", "the truth comes first")
_FORMATS = (
    _Format(
        "json", rb'"shapes"\s*:|"imagePath"\s*:', "LabelMe's JSON", "convert it to COCO or VOC, as labelme2coco does"
    ),
    _Format("json", rb'"rectanglelabels"|"from_name"|"completed_by"|"result"\s*:', "Label Studio's JSON", _EXPORT),
    _Format("json", rb'"_via_|"shape_attributes"', "the VGG Image Annotator's JSON", _EXPORT),
    _Format("json", rb'(?s)\A\[.*"annotations".*"coordinates"', "Create ML's JSON", _EXPORT),
    _Format("xml", rb"<annotations[\s>]", "CVAT's XML", _EXPORT),
    _Format("txt", rb"(?m)^([-.\d]+ ){8}[A-Za-z]", "DOTA's labels of one image", "give its folder as the data set"),
    _Format(r"(tf)?records?(-[-\w]+)?|tfrec", b"", "a TFRecord file", _EXPORT),
    _Format("csv|tsv", b"", "a CSV table", _OWN),
    _Format("xlsx?|ods|parquet", b"", "a table", _OWN),
    _Format("jsonl|ndjson|manifest", b"", "JSON lines", _OWN),
    _Format("zip", b"", "a zip archive", "unpack it, and give the folder"),
    _Format("tar|tgz|gz|bz2|xz|7z|rar", b"", "an archive", "unpack it, and give the folder"),
    _RESULTS,
)
_FILES_LOOKED_AT = 20  # Of each suffix.


def refuse_foreign(files: Iterable[Path], *, results: bool = False) -> None:
    """Raise a `DataError` that says what one of the files is, if any is in a known format that is not read."""
    by_suffix: dict[str, list[Path]] = {}
    for file in files:
        by_suffix.setdefault(file.suffix.lower()[1:], []).append(file)
    for format in _FORMATS:
        if results and format is _RESULTS:
            continue
        for suffix in filter(re.compile(format.name_ends).fullmatch, by_suffix):
            for file in by_suffix[suffix][:_FILES_LOOKED_AT]:
                if re.search(format.begins_with, head_of(file, 1 << 14)):
                    advice = format.advice
                    if results and advice in (_EXPORT, _OWN):
                        advice = "write the results as COCO's JSON, devkit files or YOLO's rows"
                    raise DataError(f"{file}: is {format.what}, which is not read here; {advice}")
