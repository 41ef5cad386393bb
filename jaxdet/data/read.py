"""The entry point for data sets on disk."""

import dataclasses
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import DataError
from jaxdet.data.finding.survey import Survey
from jaxdet.data.letterbox import per_corner
from jaxdet.data.sample import Sample
from jaxdet.metrics.tables import areas


def read_dataset(
    path: str | PathLike[str],
    *,
    split: str | None = None,
    classes: Sequence[str] | None = None,
    image_sizes: Mapping[str, tuple[int, int]] | None = None,
    images: str | PathLike[str] | None = None,
    rotated: bool | None = None,
) -> Dataset:
    """Read COCO, VOC, YOLO or DOTA labels. docs/data.md describes the layouts. `faults` names what was not used.

    Args:
        path: a folder, a COCO JSON file, or a YOLO `data.yaml` or names file.
        split: such as `"trainval"`, in any letter case. By default, every image.
        classes: the names, in label order. By default, the order of their ids or, for VOC, sorted.
        image_sizes: name → `(height, width)`, for YOLO labels whose pictures are absent.
        images: the folder of the pictures, if they are not near the labels.
        rotated: whether to give `RotatedBoxes`. By default only DOTA's are, since YOLO's rows of four corners and
            COCO's polygons of four points may as well be masks. False gives the upright boxes round them.

    Raises:
        DataError: naming the file and the place that cannot be read.
    """
    dataset, refusals = read_what_can_be(path, split=split, images=images)
    raise_first(refusals)
    if image_sizes:
        dataset = dataclasses.replace(dataset, samples=tuple(_sized(one, image_sizes) for one in dataset.samples))
    dataset = dataset if rotated is None else dataset.with_boxes(rotated=rotated)
    return dataset if classes is None else dataset.with_classes(classes)


def read_what_can_be(
    path: str | PathLike[str], *, split: str | None, images: str | PathLike[str] | None
) -> tuple[Dataset, list[str]]:
    """The images whose labels are sound, and why the others are not."""
    from jaxdet.data.finding.choice import layout_of  # It needs the `train` extra to load.

    layout = layout_of(Survey(Path(path).expanduser(), None if images is None else Path(images).expanduser()), split)
    layout.arrange()
    dataset = layout.read(layout.chosen())
    origin = dataclasses.replace(
        dataset.origin, format=layout.format, splits=layout.parts(), faults=tuple(layout.faults())
    )
    return dataclasses.replace(dataset, origin=origin), layout.refusals


def raise_first(refusals: Sequence[str]) -> None:
    """Raise the first of them as a `DataError`, if there are any."""
    if refusals:
        more = f" (and {len(refusals) - 1:,} more, which `jaxdet inspect` lists)" if len(refusals) > 1 else ""
        raise DataError(refusals[0] + more)


def _sized(sample: Sample, sizes: Mapping[str, tuple[int, int]]) -> Sample:
    """From fractions to pixels, if that is still to do."""
    if sample.size is not None or sample.name not in sizes:
        return sample
    boxes = sample.boxes * per_corner(sizes[sample.name])
    return sample._replace(size=tuple(sizes[sample.name]), boxes=boxes, box_area=areas(boxes), area=areas(boxes))
