"""`jaxdet evaluate TRUTH DETECTIONS`."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from jaxdet._errors import UserError
from jaxdet._text import as_json
from jaxdet.cli.flags import Positional, parse
from jaxdet.cli.terminal import say
from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import abridged
from jaxdet.data.faults import first_alike, label_faults
from jaxdet.data.finding.classes import described
from jaxdet.data.finding.survey import Survey
from jaxdet.data.joining.classes import ClassesBy
from jaxdet.data.joining.images import ImagesBy
from jaxdet.data.read import read_dataset
from jaxdet.data.results import read_results
from jaxdet.metrics.coco import Coco
from jaxdet.metrics.evaluate import evaluate
from jaxdet.metrics.report import Report
from jaxdet.metrics.tables import DetectionTable
from jaxdet.metrics.voc import Voc

PROTOCOLS: dict[str, Coco | Voc] = {
    "coco": Coco(),
    "voc2007": Voc(eleven_point=True, inclusive_pixels=True),
    "voc2012": Voc(inclusive_pixels=True),
}


@dataclass(frozen=True)
class Flags:
    """Score detections against the truth, and explain the result."""

    truth: Positional[Path]
    """A COCO file or folder, a VOC folder or a YOLO folder."""
    detections: Positional[Path]
    """A COCO results file, the devkit's result files, or a folder of YOLO predictions."""
    protocol: Literal["coco", "voc2007", "voc2012"] = "coco"
    """The VOC names mean the devkit's exact rules."""
    split: str | None = None
    """The part of the truth to score against."""
    images: Path | None = None
    """The folder of the truth's pictures, if their sizes are needed and they are not near the labels."""
    max_detections: int | None = None
    """How many detections of a class to score in an image. COCO's rules stop at 100, and VOC's have no cap."""
    classes: Path | None = None
    """A data.yaml or names file that says what the results' class numbers stand for."""
    images_by: ImagesBy | None = None
    """The key to trust where a result's image_id and file_name disagree."""
    classes_by: ClassesBy | None = None
    """The same for category_id and category_name; or where the numbers start, if they count along the classes."""
    json: bool = False
    """Print one JSON object in place of the table."""
    plots: Path | None = None
    """A folder for curves.png, confusion.png and errors.png."""


def main(arguments: Sequence[str], started: float) -> None:
    flags = parse(Flags, arguments, "jaxdet evaluate")
    protocol = _protocol(flags)
    truth = read_dataset(flags.truth, split=flags.split, images=flags.images)
    description = described([flags.classes], Survey(flags.classes)) if flags.classes else None
    found, unused = read_results(flags.detections, truth, description, flags.images_by, flags.classes_by)
    report = evaluate(found, truth, protocol=protocol)
    if flags.plots:
        from jaxdet.plot import plot_confusion, plot_curves, plot_errors

        flags.plots.mkdir(parents=True, exist_ok=True)
        for name, draw in {"curves": plot_curves, "confusion": plot_confusion, "errors": plot_errors}.items():
            draw(report).savefig(flags.plots / f"{name}.png")
    counts = {"images": len(truth), "over_cap": report.over_cap}
    figures = {**report.summary, "per_class": _per_class(report), **counts}
    for line in [as_json(figures)] if flags.json else [*str(report).splitlines(), ""]:
        say(line)
    warnings = [f"warning: {line}" for line in (*abridged(unused), *_doubts(found, truth, flags.detections))]
    for line in *_coverage(found, truth), *_cap(report, found, protocol), *warnings:
        say(line, sys.stderr if flags.json else sys.stdout)


def _protocol(flags: Flags) -> Coco | Voc:
    protocol, cap = PROTOCOLS[flags.protocol], flags.max_detections
    if cap is None:
        return protocol
    if isinstance(protocol, Voc) or cap < 1:
        raise UserError("--max-detections must be 1 or more, and is for --protocol coco")
    return Coco(max_detections=(*(less for less in protocol.max_detections if less < cap), cap))


def _coverage(found: DetectionTable, truth: Dataset) -> Iterator[str]:
    """How many images were scored, and the smallest split that the results may have been meant for."""
    covered = np.unique(found.image)
    yield f"Scored {len(truth):,} images; {len(covered):,} of them have results, {len(found):,} in all"
    sources = {str(truth.samples[place].source) for place in covered}
    holders = [(part.images, name) for name, part in truth.origin.splits.items() if sources <= part.sources]
    images, name = min(holders, default=(len(truth), ""))
    if sources and images < len(truth):
        yield f"Split {name!r}, of {images:,} images, holds all the results: to score it alone, add --split {name}"


def _cap(report: Report, found: DetectionTable, protocol: Coco | Voc) -> Iterator[str]:
    if report.over_cap and isinstance(protocol, Coco):
        most = np.unique(found.image * len(report.class_names) + found.label, return_counts=True)[1].max()
        yield (
            f"{report.over_cap:,} detections were over the cap of {max(protocol.max_detections):,} for an image and "
            f"class, and were not scored: --max-detections {most} lifts it"
        )


def _doubts(found: DetectionTable, truth: Dataset, results: Path) -> Iterator[str]:
    """Results that lie among the truth's files are unused as truth, which is no news."""
    results = results.resolve()
    others = (fault for fault in truth.origin.faults if not fault.file.resolve().is_relative_to(results))
    if faults := [*label_faults(truth.samples), *others]:
        more = "; `jaxdet inspect` lists the truth's other faults" if len(faults) > 1 else ""
        yield f"{faults[0]}{more}"
    first = first_alike(np.c_[found.image, found.label, found.score, found.boxes])
    if len(repeats := np.flatnonzero(first != np.arange(len(found)))):
        image = truth.samples[found.image[repeats[0]]].name
        yield f"{len(repeats):,} results repeat an earlier one, the first in image {image!r}"


def _per_class(report: Report) -> dict[str, float]:
    """Of classes that share a name, the first with objects keeps it, and the others have their label after it."""
    figures, names = report.per_class["AP"].tolist(), report.class_names
    owners: dict[str, int] = {}
    for label in np.argsort(np.isnan(figures), kind="stable").tolist():
        owners.setdefault(names[label], label)
    return {name if owners[name] == i else f"{name} ({i})": figures[i] for i, name in enumerate(names)}
