"""YOLO's layouts: Ultralytics' with a `data.yaml`, and darknet's with a names file."""

import itertools
from collections.abc import Container, Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from jaxdet.data.dataset import Dataset, Origin
from jaxdet.data.descriptions import SUFFIXES, Description, is_yaml
from jaxdet.data.errors import DataError, noting
from jaxdet.data.files import first_line_of
from jaxdet.data.finding.classes import account_for_lists, described, nearest_descriptions
from jaxdet.data.finding.declared import Declared
from jaxdet.data.finding.layout import NO_LABELS, Layout
from jaxdet.data.finding.pairs import Pairs
from jaxdet.data.finding.splits import Entry, is_usual, kind_of
from jaxdet.data.finding.survey import Survey
from jaxdet.data.foreign import refuse_foreign
from jaxdet.data.images import image_size
from jaxdet.data.letterbox import per_corner
from jaxdet.data.listing import above
from jaxdet.data.sample import Sample
from jaxdet.data.yolo import is_row, parse_rows, read_shapes


class YoloLayout(Layout):
    """Splits are those that a description or lists declare, or else the folders. A picture with no labels is empty."""

    format = "YOLO"
    _description: Description

    def __init__(self, survey: Survey, split: str | None) -> None:
        super().__init__(survey, split)
        self._pairs = Pairs(survey)
        self._files = nearest_descriptions(survey)
        if not survey.is_folder and survey.path.suffix.lower() in SUFFIXES:
            self._files, self.depth = [survey.path], 0
        elif self._files and any(self.labelled()):
            self.depth = survey.depth(self._files[0].parent, "labels")
        elif self._files:  # A YAML file may point anywhere, but a list of names alone is the least of all evidence.
            self.depth = NO_LABELS + (not any(map(is_yaml, self._files)))

    def labelled(self, but: Container[str] = ()) -> Iterator[tuple[str, Path]]:
        for folder in self.survey.folders:
            for name in folder.with_suffix(".txt"):
                if name[:-4] not in but and is_row(first_line_of(folder.path / name)):
                    yield name[:-4], folder.path / name

    def arrange(self) -> None:
        survey = self.survey
        description = self._description = described(self._files, survey)
        home = description.file.parent
        home = above(home) if home.name.lower() == "labels" else home
        declared = Declared(survey, self._pairs, description, self.split)
        self._pairs.set_aside([description.file])
        if is_yaml(description.file) and any(map(is_usual, description.splits)):
            declared.add_settings(declared.base())
        elif not survey.is_folder:
            survey.cover(home)
        self._pairs.set_aside(account_for_lists(description, survey))
        if not declared.splits:
            declared.add_lists(home)
            declared.add_settings(home)
        self.splits = declared.splits
        if any(kind_of([name]) and (own.entries or is_yaml(description.file)) for name, own in self.splits.items()):
            self.entries = list(dict.fromkeys(entry for split in self.splits.values() for entry in split.entries))
        else:
            self._add_folders()
        self._leave_out_unlabelled()
        survey.use(itertools.chain.from_iterable(self.entries))

    def read(self, entries: list[Entry]) -> Dataset:
        names, samples = self._description.names, []
        labels = {number: label for label, number in enumerate(names)}
        for entry in entries:
            with noting(self.refusals):
                samples.append(self._sample(entry, labels))
        origin = Origin(
            keypoint_shape=self._description.keypoint_shape, mirrored_keypoints=self._description.mirrored_keypoints
        )
        return Dataset(tuple(names.values()), tuple(samples), tuple(names), origin)

    def _add_folders(self) -> None:
        entries = self._pairs.among(self.survey.folders)
        if self.survey.images or not any(map(all, entries)):
            entries = self._pairs.with_other_pictures(entries, empty_too=True)
        declared = self.splits
        self.split_by_folder(entries)
        self.splits = declared | self.splits

    def _leave_out_unlabelled(self) -> None:
        """A split without a single label file has lost its labels, or never had any. It is no set of empty images."""
        usual = [split for name, split in self.splits.items() if kind_of([name]) and split.entries]
        unlabelled = [split for split in usual if not any(entry.labels for entry in split.entries)]
        for split in unlabelled:
            split.refusal = self._no_labels(split.entries)
        if not any(entry.labels for entry in self.entries):
            refuse_foreign(self.survey.every_file())
            refusals = [split.refusal for split in self.splits.values() if split.refusal]
            if self.split is None or not refusals:
                raise DataError(refusals[0] if refusals else self._no_labels(self.entries))
        if unlabelled:
            kept = {entry for split in self.splits.values() if not split.refusal for entry in split.entries}
            dropped = {entry for split in unlabelled for entry in split.entries} - kept
            self.entries = [entry for entry in self.entries if entry not in dropped]

    def _no_labels(self, entries: list[Entry]) -> str:
        if not entries:
            return f"{self.survey.path}: found no pictures and no label files"
        message = f"{entries[0].source.parent}: found pictures but no label file, beside them or in a `labels` folder"
        for entry in entries:
            if folder := self._unpaired.get(entry.source.stem):
                return f"{message}; those in {folder} have their names, and are unused"
        return message

    @cached_property
    def _unpaired(self) -> dict[str, Path]:
        """The folders of the text files that go with no picture, by the files' stems."""
        paired = {entry.labels for entry in self.entries if entry.picture}
        return {file.stem: file.parent for file in self.survey.files(".txt") if file not in paired}

    def _sample(self, entry: Entry, labels: dict[int, int]) -> Sample:
        size = image_size(entry.picture) if entry.picture else None
        keypoint_shape = self._description.keypoint_shape
        rows = parse_rows(entry.labels, keypoint_shape=keypoint_shape) if entry.labels else []
        for row in rows:
            if row.number not in labels:
                raise DataError(
                    f"{entry.labels}: line {row.line}: class {row.number} is not among the {len(labels)} that "
                    f"{self._description.file.name} names"
                )
        boxes = np.reshape([row.corners for row in rows], (-1, 4)) * per_corner(size or (1, 1))
        name = (entry.picture or entry.source).stem
        sample = Sample.of(name, entry.source, entry.picture, size, boxes, [labels[row.number] for row in rows])
        if entry.labels and any(row.more for row in rows):
            return sample._replace(shapes=partial(read_shapes, entry.labels.absolute(), keypoint_shape))
        return sample
