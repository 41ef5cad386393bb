"""`jaxdet evaluate TRUTH DETECTIONS`."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
from jaxdet.data.rotated import four_points
from jaxdet.keypoints import usual_sigmas
from jaxdet.metrics.coco import Coco
from jaxdet.metrics.evaluate import evaluate, sole_shape
from jaxdet.metrics.keypoints import CocoKeypoints
from jaxdet.metrics.lvis import Lvis
from jaxdet.metrics.report import Report
from jaxdet.metrics.tables import DetectionTable, Shape
from jaxdet.metrics.voc import Dota, Voc

Name = Literal[
    "coco", "coco-masks", "coco-keypoints", "coco-rotated", "lvis", "lvis-masks", "voc2007", "voc2012", "dota"
]
_SHAPES: dict[str, list[Shape]] = {"": [], "rotated": [], "masks": ["instance_masks"], "keypoints": ["keypoints"]}
_DEVKIT = {
    "voc2007": Voc(eleven_point=True, inclusive_pixels=True),
    "voc2012": Voc(inclusive_pixels=True),
    "dota": Dota(),
}


@dataclass(frozen=True)
class Flags:
    """Score detections against the truth, and explain the result."""

    truth: Positional[Path]
    """A COCO file or folder, or a VOC, YOLO or DOTA folder."""
    detections: Positional[Path]
    """A COCO results file, the VOC devkit's or DOTA's result files, or a folder of YOLO predictions."""
    protocol: Name | None = None
    """By default COCO's, or LVIS's for an LVIS file, on boxes if the results have any. VOC's are the devkit's rules."""
    sigmas: tuple[float, ...] | None = None
    """For the OKS, one for each keypoint. By default COCO's for 17 points, and otherwise their mean, 0.067."""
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
    truth = read_dataset(flags.truth, split=flags.split, images=flags.images)
    description = described([flags.classes], Survey(flags.classes)) if flags.classes else None
    truth = truth.with_boxes(rotated=True) if flags.protocol in ("coco-rotated", "dota") else truth
    found, unused = read_results(flags.detections, truth, description, flags.images_by, flags.classes_by)
    was_rotated = truth.origin.rotated
    if len(found) and flags.protocol != "coco-rotated":  # The results decide the kind, as they decide DOTA's task.
        truth = truth.with_boxes(rotated=found.rotated is not None)
    try:
        protocol = _protocol(flags, truth, found)
        report = evaluate(found, truth, protocol=protocol)
    except ValueError as error:  # Such as results with other keypoints than the truth's.
        raise UserError(str(error)) from error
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
    for line in (
        *_coverage(found, truth),
        *_rules(flags, protocol, found, truth),
        *_kind(flags, protocol, found, truth, was_rotated),
        *_cap(report, found, protocol),
        *warnings,
    ):
        say(line, sys.stderr if flags.json else sys.stdout)


def _protocol(flags: Flags, truth: Dataset, found: DetectionTable) -> Coco | Voc:
    family, _, scored = (flags.protocol or "").partition("-")
    shapes = sole_shape(found) if flags.protocol in (None, "lvis") else _SHAPES[scored]
    if scored == "rotated" and len(found) and found.rotated is None:
        raise UserError(f"{flags.detections}: has no rotated boxes, which --protocol {flags.protocol} scores")
    for shape in shapes:
        if len(found) and getattr(found, shape) is None:
            raise UserError(
                found.refusal or f"{flags.detections}: has no {scored}, which --protocol {flags.protocol} scores"
            )
    protocol = _DEVKIT.get(family) or truth.protocol(**dict.fromkeys(shapes, True))
    if family == "lvis" and not isinstance(protocol, Lvis):
        raise UserError(f"{flags.truth}: its images have no neg_category_ids, which --protocol {flags.protocol} needs")
    if family == "coco" and isinstance(protocol, Lvis):
        protocol = Coco(masks=protocol.masks)
    if flags.sigmas is not None:
        if not isinstance(protocol, CocoKeypoints):
            raise UserError("--sigmas is for --protocol coco-keypoints")
        protocol = replace(protocol, sigmas=flags.sigmas)
    if (cap := flags.max_detections) is None:
        return protocol
    if isinstance(protocol, Voc) or cap < 1:
        raise UserError("--max-detections must be 1 or more, and is for --protocol coco")
    return replace(protocol, max_detections=(*(less for less in protocol.max_detections if less < cap), cap))


def _rules(flags: Flags, protocol: Coco | Voc, found: DetectionTable, truth: Dataset) -> Iterator[str]:
    """What was scored and how, wherever that is not plain from the command."""
    family = "lvis" if isinstance(protocol, Lvis) else "coco"
    if family == "lvis" and flags.protocol is None:
        yield "The truth is an LVIS file, so these are LVIS's rules"
    if family != "lvis" and any(sample.federated for sample in truth.samples):
        yield "warning: the truth is an LVIS file, and these rules punish detections of objects that it never labelled"
    if protocol.shape is None and found.instance_masks is not None:
        yield f"These figures are for the boxes. The results have masks too: --protocol {family}-masks scores them"
    if protocol.shape is None and found.keypoints is not None:
        yield "These figures are for the boxes. The results have keypoints too: --protocol coco-keypoints scores them"
    if isinstance(protocol, CocoKeypoints) and not protocol.sigmas:
        usual = usual_sigmas(truth.keypoint_count())
        if usual.min() == usual.max():
            yield f"Every keypoint has a sigma of {usual[0]:g}, the mean of COCO's: --sigmas gives your own"


def _kind(
    flags: Flags, protocol: Coco | Voc, found: DetectionTable, truth: Dataset, was_rotated: bool
) -> Iterator[str]:
    """Which kind of box was scored, wherever there is a choice."""
    masks = () if protocol.shape or found.instance_masks is None else found.instance_masks
    if truth.origin.rotated and flags.protocol is None:
        yield "These are COCO's rules on the rotated boxes: --protocol dota gives DOTA's"
    elif was_rotated and not truth.origin.rotated:
        yield "The results are upright boxes, so they were scored against the upright boxes round the objects"
    elif len(masks) and all(four_points(mask.get("polygons")) for mask in masks):
        yield "warning: every result has four corners; --protocol coco-rotated or dota scores them as rotated boxes"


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
        groups = found.image if isinstance(protocol, Lvis) else found.image * len(report.class_names) + found.label
        most, each = np.unique(groups, return_counts=True)[1].max(), "" if isinstance(protocol, Lvis) else " and class"
        yield (
            f"{report.over_cap:,} detections were over the cap of {max(protocol.max_detections):,} for an image{each}, "
            f"and were not scored: --max-detections {most} lifts it"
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
