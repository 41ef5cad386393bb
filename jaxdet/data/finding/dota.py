"""DOTA's layout: a text file for each image, in a folder such as `labelTxt`, and splits as folders."""

import itertools
from collections.abc import Container, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from jaxdet.data.dataset import Dataset, Origin
from jaxdet.data.dota import Object, is_dota, parse_dota
from jaxdet.data.errors import noting
from jaxdet.data.files import first_line_of
from jaxdet.data.finding.layout import NO_LABELS, Layout, check_apart
from jaxdet.data.finding.pictures import Pictures
from jaxdet.data.finding.splits import Entry
from jaxdet.data.finding.survey import Survey
from jaxdet.data.images import image_size
from jaxdet.data.listing import Folder
from jaxdet.data.rotated import round_points, with_corners
from jaxdet.data.sample import Sample
from jaxdet.data.yolo import is_row

_FILES_LOOKED_AT = 8  # In each folder, of those that are not blank.


class DotaLayout(Layout):
    """It gives way to the labels of any other format, since converters leave DOTA's files beside what they write."""

    format, a_split = "DOTA", "folder for split"

    def __init__(self, survey: Survey, split: str | None) -> None:
        super().__init__(survey, split)
        self.depth = NO_LABELS - 1 if self._files else None

    def labelled(self, but: Container[str] = ()) -> Iterator[tuple[str, Path]]:
        return ((file.stem, file) for files in self._files for file in files if file.stem not in but)

    def arrange(self) -> None:
        pictures, entries = Pictures(self.survey), []
        for files in self._files:
            for entry in map(Entry, files, pictures.find(files[0].parent, [file.stem for file in files])):
                if entry.picture or _could_be_labels(first_line_of(entry.source)):  # Not a note or a list of names.
                    entries.append(entry)
        self.split_by_folder(entries)
        self.survey.use(itertools.chain.from_iterable(self.entries))

    def read(self, entries: list[Entry]) -> Dataset:
        """Classes come from every file, so that all splits number them alike."""
        parsed: dict[Entry, list[Object]] = {}
        for entry in self.entries:
            with noting(self.refusals):
                parsed[entry] = parse_dota(entry.source)
        classes = sorted({one.name for objects in parsed.values() for one in objects})
        labels, samples, corners = {name: label for label, name in enumerate(classes)}, [], []
        for entry in filter(parsed.__contains__, entries):
            with noting(self.refusals):
                objects, size = parsed[entry], image_size(entry.picture) if entry.picture else (0, 0)
                points = np.reshape([one.corners for one in objects], (-1, 4, 2))
                columns = (
                    round_points(points),
                    [labels[one.name] for one in objects],
                    [one.difficult for one in objects],
                )
                samples.append(Sample.of(entry.source.stem, entry.source, entry.picture, size, *columns))
                corners.append(points)
        with noting(self.refusals):
            check_apart(samples)
        return Dataset(tuple(classes), with_corners(samples, corners), origin=Origin(rotated=True))

    @cached_property
    def _files(self) -> list[list[Path]]:
        """The text files of each folder of labels. A folder of blank ones counts beside others of its name."""
        folders = list({folder.real: folder for folder in self.survey.folders[::-1]}.values())[::-1]
        lines = {folder: _first_lines(folder) for folder in folders}
        names = {folder.path.name for folder, own in lines.items() if any(map(is_dota, own))}
        kept = (
            folder for folder, own in lines.items() if any(map(is_dota, own)) or (not own and folder.path.name in names)
        )
        return [files for folder in kept if (files := folder.files(".txt"))]


def _first_lines(folder: Folder) -> list[str]:
    lines = (first_line_of(folder.path / name) for name in folder.with_suffix(".txt"))
    return list(itertools.islice(filter(None, lines), _FILES_LOOKED_AT))


def _could_be_labels(line: str) -> bool:
    return not line or is_dota(line) or is_row(line)
