"""YOLO's layouts: Ultralytics' with a `data.yaml`, and darknet's with a names file."""

import itertools
import os
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np

from jaxdet.data.dataset import Dataset, Origin
from jaxdet.data.descriptions import SUFFIXES, Description, is_yaml
from jaxdet.data.errors import DataError, noting
from jaxdet.data.files import first_line_of, lines_of
from jaxdet.data.finding.classes import account_for_lists, described, nearest_descriptions
from jaxdet.data.finding.layout import NO_LABELS, Layout
from jaxdet.data.finding.moved import located
from jaxdet.data.finding.pairs import Pairs
from jaxdet.data.finding.pictures import Pictures
from jaxdet.data.finding.splits import Entry, Split, canonical, is_usual, kind_of, rank
from jaxdet.data.finding.survey import Survey
from jaxdet.data.foreign import refuse_foreign
from jaxdet.data.images import has_picture_suffix, image_size
from jaxdet.data.letterbox import per_corner
from jaxdet.data.listing import above, exists
from jaxdet.data.paths import folder_and_name, is_from_elsewhere, parts_of
from jaxdet.data.sample import Sample
from jaxdet.data.yolo import is_row, parse_rows


class YoloLayout(Layout):
    """Splits are those that a description or lists declare, or else the folders. A picture with no labels is empty."""

    format = "YOLO"
    _description: Description

    def __init__(self, survey: Survey, split: str | None) -> None:
        super().__init__(survey, split)
        self._pairs, self._pictures = Pairs(survey), Pictures(survey)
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
        self._pairs.others.add(description.file)
        if is_yaml(description.file) and any(map(is_usual, description.splits)):
            self._add_declared(self._base())
        elif not survey.is_folder:
            survey.cover(home)
        self._pairs.others.update(account_for_lists(description, survey))
        if not self.splits:
            self._add_lists(home)
            self._add_declared(home)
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
        origin = Origin(keypoint_values=self._description.keypoint_values)
        return Dataset(tuple(names.values()), tuple(samples), tuple(names), origin)

    def _base(self) -> Path:
        """The folder that a YAML file's splits start from: its `path`, or its own if that is another machine's."""
        description, listing = self._description, self.survey.listing
        home, paths = description.file.parent, [own[0] for own in description.splits.values() if own]

        def has_a_split(base: Path) -> bool:
            return any(located(path, base, listing, self._pairs.is_there) for path in paths)

        return (description.base and located(description.base, home, listing, has_a_split)) or home

    def _add_declared(self, base: Path) -> None:
        """The splits that a description's settings name. One of an unusual name is a split if it leads to images."""
        description = self._description
        taken: dict[Path, str] = {}
        for name in sorted(description.splits, key=rank):
            paths = description.splits[name]
            if is_usual(name) or canonical(name) == canonical(self.split or ""):
                with self._refusing(name, needed=is_yaml(description.file)):
                    self.splits[name] = Split(self._entries([self._place(path, base, taken) for path in paths], base))
            elif all(parts_of(path) and not is_from_elsewhere(path) for path in paths):
                with suppress(DataError):
                    entries = self._entries([self._place(path, base, taken) for path in paths], base)
                    self.splits |= {name: Split(entries)} if any(map(all, entries)) else {}
        if not self.survey.folders and self._pairs.visited:
            shared = Path(os.path.commonpath([folder.absolute() for folder in self._pairs.visited]))
            if shared.is_relative_to(base.absolute()):
                self.survey.cover(base / shared.relative_to(base.absolute()))

    def _place(self, written: str, base: Path, taken: dict[Path, str]) -> Path:
        """Where a split's path leads. One that was moved may not lead into a place that another path has `taken`."""
        file = self._description.file
        place = located(written, base, self.survey.listing, self._pairs.is_there, listed=not is_yaml(file))
        if place is not None:
            others = [path for own, path in taken.items() if own.is_relative_to(place) or place.is_relative_to(own)]
            if all(parts_of(other) == parts_of(written) for other in others) or exists(base / written):
                taken[place] = written
                return place
        raise DataError(f"{file}: names {written!r}, which is not in {base}")

    def _add_lists(self, home: Path) -> None:
        """The lists beside the description: those with a split's usual name, and any that begin with a picture."""
        folder = self.survey.listing[home]
        pictures = self.survey.pictures_in(folder)
        lists = []
        for name in folder.with_suffix(".txt"):
            if name[:-4] not in pictures and home / name not in self._pairs.others:
                line = first_line_of(home / name)
                if has_picture_suffix(line) or (is_usual(name[:-4]) and not is_row(line)):
                    lists.append(home / name)
        self._pairs.others.update(lists)
        for file in lists:
            with self._refusing(file.stem, needed=True):
                self.splits[file.stem] = Split(self._entries([file], home))

    @contextmanager
    def _refusing(self, name: str, *, needed: bool) -> Iterator[None]:
        """A split that cannot be found stops only who asks for it. A whole set does need its `train` and `val`."""
        try:
            yield
        except DataError as error:
            if needed and self.split is None and canonical(name) in ("train", "val"):
                raise
            self.splits.setdefault(name, Split(refusal=str(error)))

    def _add_folders(self) -> None:
        entries = self._pairs.among(self.survey.folders)
        if self.survey.images or not any(map(all, entries)):
            entries = self._with_other_pictures(entries, empty_too=True)
        declared = self.splits
        self.split_by_folder(entries)
        self.splits = declared | self.splits

    def _entries(self, places: list[Path], base: Path) -> list[Entry]:
        """The images in some folders or lists."""
        entries: list[Entry] = []
        for place in places:
            is_list = place.is_file()
            own = list(self._listed(place, base)) if is_list else self._pairs.under(place)
            entries += self._with_other_pictures(own, empty_too=not is_list) if self.survey.images else own
        return list(dict.fromkeys(entries))

    def _listed(self, file: Path, base: Path) -> Iterator[Entry]:
        self.survey.use([file])

        @cache
        def place_of(written: str) -> Path | None:
            readings = [(written, file.parent), (written, base), *([] if written else [("images", base)])]
            found = (
                located(path, root, self.survey.listing, self._pairs.by_stem, listed=True) for path, root in readings
            )
            return next(filter(None, found), None)

        for line_number, line in lines_of(file):
            folder, name = folder_and_name(line.strip('"'))
            if not (entry := (place := place_of(folder)) and self._pairs.named(place, name)):
                raise DataError(f"{file}: line {line_number}: found no picture or label file for {line!r}")
            yield entry

    def _with_other_pictures(self, entries: list[Entry], *, empty_too: bool) -> list[Entry]:
        """The same labels, with pictures that are not where YOLO has them, and the unlabelled ones among those."""
        by_folder: dict[Path, list[Path]] = {}
        for file in filter(None, (entry.labels for entry in entries)):
            by_folder.setdefault(file.parent, []).append(file)
        found: list[Entry] = []
        homes: dict[Path, Path] = {}  # From a folder of pictures to that of their labels.
        for folder, files in by_folder.items():
            pictures = self._pictures.find(folder, [file.stem for file in files])
            found += map(Entry, files, pictures)
            homes |= {picture.parent: folder for picture in pictures if picture}
        taken = {entry.picture for entry in found}
        for home, folder in homes.items() if empty_too else ():
            if kind_of(home.parts[-2:]) == kind_of(folder.parts[-2:]):
                pictures = [home / name for name in self.survey.pictures_in(self.survey.listing[home]).values()]
                found += (Entry(None, picture) for picture in pictures if picture not in taken)
        return found if homes or (self.survey.images and found) else entries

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
        paired = {entry.labels for entry in self.entries if entry.picture}
        names = {entry.source.stem for entry in entries}
        for file in self.survey.files(".txt"):
            if file.stem in names and file not in paired:
                return f"{message}; those in {file.parent} have their names, and are unused"
        return message

    def _sample(self, entry: Entry, labels: dict[int, int]) -> Sample:
        size = image_size(entry.picture) if entry.picture else None
        rows = parse_rows(entry.labels, keypoint_values=self._description.keypoint_values) if entry.labels else []
        for row in rows:
            if row.number not in labels:
                raise DataError(
                    f"{entry.labels}: line {row.line}: class {row.number} is not among the {len(labels)} that "
                    f"{self._description.file.name} names"
                )
        boxes = np.reshape([row.corners for row in rows], (-1, 4)) * per_corner(size or (1, 1))
        name = (entry.picture or entry.source).stem
        return Sample.of(name, entry.source, entry.picture, size, boxes, [labels[row.number] for row in rows])
