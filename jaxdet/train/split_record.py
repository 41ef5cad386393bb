"""split.json: which pictures a run trains on and which it holds out, so that it resumes on the very same."""

import hashlib
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxdet._errors import UserError
from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import reading
from jaxdet.data.sample import Sample
from jaxdet.metrics.rle import written
from jaxdet.metrics.tables import Shape

_DIGITS = 16


class Entry(NamedTuple):
    """A picture's path, and digests of its bytes and of its objects."""

    path: str
    picture: str
    objects: str


class Split(NamedTuple):
    """An entry for each image, in the order in which the run takes them."""

    training: list[Entry]
    evaluation: list[Entry]

    @classmethod
    def of(cls, training: Dataset, evaluation: Dataset, shape: Shape | None = None) -> "Split":
        """It reads every picture, and reads and checks any `shape` that the run learns."""
        return cls(*([_entry(own, part, shape) for own in part.samples] for part in (training, evaluation)))

    @classmethod
    def read(cls, path: Path) -> "Split":
        """The inverse of `as_dict`, from a JSON file."""
        with reading(path, KeyError, TypeError):
            parts = json.loads(path.read_bytes())
            return cls(*([Entry(**entry) for entry in parts[name]] for name in cls._fields))

    def as_dict(self) -> dict[str, list[dict[str, str]]]:
        """For JSON."""
        return {name: [entry._asdict() for entry in entries] for name, entries in self._asdict().items()}

    @property
    def copies(self) -> list[tuple[str, str]]:
        """The path of each held-out picture that is also a training picture byte for byte, and the path of that."""
        trained_on = {entry.picture: entry.path for entry in self.training}
        return [(entry.path, trained_on[entry.picture]) for entry in self.evaluation if entry.picture in trained_on]


def as_recorded(recorded: Split, found: Split, training: Dataset, evaluation: Dataset) -> tuple[Dataset, Dataset]:
    """The images that `found` describes, divided and ordered as they were. They must be the same images."""
    _check_unchanged(Counter(recorded.training + recorded.evaluation), Counter(found.training + found.evaluation))
    samples = dict(zip(found.training + found.evaluation, training.samples + evaluation.samples, strict=True))
    return (
        replace(training, samples=tuple(samples[entry] for entry in recorded.training)),
        replace(evaluation, samples=tuple(samples[entry] for entry in recorded.evaluation)),
    )


def _check_unchanged(before: Counter[Entry], now: Counter[Entry]) -> None:
    gone, new = ({entry.path: entry for entry in entries} for entries in (before - now, now - before))
    if not (paths := sorted(gone | new)):
        return
    path = paths[0]
    if path in gone and path in new:
        change = "has other labels" if gone[path].picture == new[path].picture else "has changed"
    else:
        change = "is new" if path in new else "is gone"
    others = f", and {len(paths) - 1:,} more differ" if len(paths) > 1 else ""
    raise UserError(f"{path} {change} since the run began{others}; put the data back as it was, or start a new run")


def _entry(sample: Sample, dataset: Dataset, shape: Shape | None) -> Entry:
    with reading(sample.image), sample.image.open("rb") as file:
        picture = hashlib.file_digest(file, "sha256")
    # In hundredths of a pixel, so that the last bits of a reader's arithmetic play no part.
    table = np.column_stack([np.rint(100 * sample.boxes.astype(np.float32)), sample.labels, sample.crowd])
    objects = hashlib.sha256(table.astype("<i8").tobytes())
    if sample.rotated is not None:
        objects.update(np.rint(100 * np.float32(sample.rotated)).astype("<i8").tobytes())
    if shape == "keypoints":
        objects.update(np.rint(100 * np.float32(sample.keypoints(dataset.keypoint_count()))).astype("<i8").tobytes())
    for mask in sample.masks() if shape == "instance_masks" else ():
        objects.update(written(mask)["counts"].encode())
    return Entry(str(sample.image.resolve()), picture.hexdigest()[:_DIGITS], objects.hexdigest()[:_DIGITS])
