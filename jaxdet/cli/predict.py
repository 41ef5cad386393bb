"""`jaxdet predict RUN IMAGES...`."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jaxdet._errors import UserError
from jaxdet.cli.flags import Positional, parse
from jaxdet.cli.terminal import say
from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import DataError
from jaxdet.data.images import check_picture, image_size, load_image, pictures_under
from jaxdet.data.letterbox import fitted, letterbox_boxes, per_point
from jaxdet.data.results import write_coco_results
from jaxdet.data.sample import Sample
from jaxdet.metrics.tables import DetectionTable, detection_table, shapes_of
from jaxdet.plot import plot_boxes
from jaxdet.structures.detections import Detections
from jaxdet.train.limits import check_ranges, require
from jaxdet.train.prediction import predict
from jaxdet.train.recipe import SURE, Recipe
from jaxdet.train.run_folder import check_unused, load_run, new_folder

_DRAWN_SIDE, _DRAWN_BOXES = 1600, 1000
_NAMED = 5


@dataclass(frozen=True)
class Flags:
    """Write detections.json, in COCO's results format and the images' own pixels, and a picture of each image."""

    run: Positional[Path]
    """A folder that `jaxdet train` wrote."""
    images: Positional[tuple[Path, ...]]
    """Pictures, or folders that hold them at any depth."""
    out: Path | None = None
    """A new or empty folder. By default, a new one under predictions/."""
    score_threshold: float = SURE
    """The least score to keep. Use 0 for a file that you mean to evaluate."""
    max_detections: int | None = None
    """The most to keep for an image. By default the run's own number, and beyond it all that score 0.25 or more."""
    draw: bool = True
    """Draw the pictures."""


def main(arguments: Sequence[str], started: float) -> None:
    flags = parse(Flags, arguments, "jaxdet predict")
    check_ranges({"--score-threshold": flags.score_threshold, "--max-detections": flags.max_detections})
    check_unused(flags.out)
    files, others = pictures_under(flags.images)
    for line in _passed_over(others):
        say(line)
    require(len(files) > 0, "found no pictures to predict on")
    run = load_run(flags.run)
    samples, damaged = _opened(files)
    if samples:
        pictures = Dataset(run.class_names, samples, run.category_ids)
        folder = new_folder(flags.out, Path("predictions", run.recipe.name))
        found = list(predict(run, pictures, score_threshold=flags.score_threshold, max_detections=flags.max_detections))
        table = DetectionTable.joined([_table(image, own) for image, own in enumerate(found)])
        write_coco_results(folder / "detections.json", table, pictures)
        if flags.draw:
            for sample, own, name in zip(samples, found, _drawing_names(samples), strict=True):
                _draw(sample, own, run.class_names, folder / name)
        say(f"Wrote {len(table):,} detections in {len(samples):,} images to {folder}")
        for line in _cap_warnings(found, run.recipe):
            say(line)
    for error in damaged:
        say(f"warning: {error}")
    if damaged:
        raise UserError(f"{len(damaged):,} of the {len(files):,} pictures could not be used; the first is {damaged[0]}")


def _passed_over(paths: list[Path]) -> Iterator[str]:
    """A line for each kind of file, so that a thousand label files do not hide one photograph of an unknown format."""
    kinds = defaultdict(list)
    for path in paths:
        kinds["/" if path.is_dir() else path.suffix.lower()].append(str(path))
    for kind, names in kinds.items():
        what = "folders that are hidden or closed" if kind == "/" else "what Pillow cannot open"
        more = f", and {len(names) - _NAMED:,} more of that kind" if len(names) > _NAMED else ""
        yield f"warning: passed over {what}: {', '.join(names[:_NAMED])}{more}"


def _opened(files: list[Path]) -> tuple[tuple[Sample, ...], list[str]]:
    """The pictures that can be decoded and named, and what is wrong with each of the others."""
    samples, damaged = [], []
    for file in files:
        try:
            str(file).encode()
            check_picture(file)
            samples.append(Sample.of(file.stem, file, file, image_size(file)))
        except DataError as error:
            damaged.append(str(error))
        except UnicodeEncodeError:
            damaged.append(f"{file}: its path is not UTF-8 text, which the results cannot hold; rename it")
    return tuple(samples), damaged


def _drawing_names(samples: Sequence[Sample]) -> list[str]:
    """From the pictures' names or, if those do not tell them apart on every system, from their paths."""
    if len({sample.name.casefold() for sample in samples}) == len(samples):
        return [f"{sample.name}.png" for sample in samples]
    paths = [sample.image.parent.resolve() / sample.image.name for sample in samples]
    root = os.path.commonpath(paths)
    return [f"{path.relative_to(root)}.png" for path in paths]


def _table(image: int, found: Detections) -> DetectionTable:
    table = detection_table(found, (), shapes_of(found), {})
    return replace(table, image=table.image + image)


def _draw(sample: Sample, found: Detections, class_names: Sequence[str], path: Path) -> None:
    """From a copy no larger than the drawing, since matplotlib takes some 60 bytes for each pixel that it is given."""
    frame = (min(max(sample.size), _DRAWN_SIDE),) * 2
    best = np.arange(len(found.scores)) < _DRAWN_BOXES
    shown = found.replace(boxes=letterbox_boxes(found.boxes, sample.size, frame), mask=best)
    if found.keypoints is not None:
        shown = shown.replace(keypoints=found.keypoints * per_point(fitted(sample.size, frame) / sample.size))
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = load_image(sample.image, tuple(fitted(sample.size, frame)))
    plot_boxes(pixels, shown, class_names=class_names).savefig(path)


def _cap_warnings(found: list[Detections], recipe: Recipe) -> Iterator[str]:
    if cut := sum(bool(own.truncated) for own in found):
        yield f"warning: {cut:,} images had more detections than were kept; --max-detections keeps more"
    if recipe.guesses:
        count, name = recipe.guesses
        if full := sum(2 * int((own.scores >= SURE).sum()) > count for own in found):
            yield f"warning: {full:,} images may hold more objects than this run's {count:,} {name} can find"
