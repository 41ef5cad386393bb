"""PASCAL VOC's layout: an XML file for each image, and splits as lists or as folders."""

import itertools
import re
from collections.abc import Container, Iterator
from pathlib import Path

from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import DataError, Fault, noting
from jaxdet.data.files import first_line_of, lines_of
from jaxdet.data.finding.layout import Layout, check_apart
from jaxdet.data.finding.pictures import Pictures
from jaxdet.data.finding.splits import Entry, Split, is_usual, word_in
from jaxdet.data.finding.survey import Survey
from jaxdet.data.images import image_size
from jaxdet.data.listing import Folder, above
from jaxdet.data.paths import LABEL_FOLDERS, Tails, folder_and_name, image_name, parts_of, telling
from jaxdet.data.sample import Sample
from jaxdet.data.voc import Annotation, is_voc, parse_voc

_PRESENCE = re.compile(r"\S+\s+(-1|0|1)")  # A row of the devkit's lists for classification, which are no splits.


class VocLayout(Layout):
    """A split is a list in `ImageSets/Main`, or else a folder."""

    format, a_split = "VOC", "folder and no list for split"

    def __init__(self, survey: Survey, split: str | None) -> None:
        super().__init__(survey, split)
        self._pictures = Pictures(survey)
        self._folders = self._label_folders()
        self.depth = min((survey.depth(folder.path, "annotations") for folder in self._folders), default=None)

    def labelled(self, but: Container[str] = ()) -> Iterator[tuple[str, Path]]:
        return ((file.stem, file) for folder in self._folders for file in folder.files(".xml") if file.stem not in but)

    def arrange(self) -> None:
        entries: list[Entry] = []
        for folder in self._folders:
            files = folder.files(".xml")
            entries += map(Entry, files, self._pictures.find(folder.path, [file.stem for file in files]))
        self.split_by_folder(entries)
        homes: dict[Path, list[Entry]] = {self.survey.root: self.entries}
        for folder, own in itertools.groupby(self.entries, lambda entry: entry.source.parent):
            if folder.name.lower() in LABEL_FOLDERS and above(folder) != self.survey.root:
                homes.setdefault(above(folder), []).extend(own)
        listed: dict[str, Split] = {}
        for home, among in homes.items():
            self._add_lists(home, among, listed)
        self.splits = listed | {name: split for name, split in self.splits.items() if name not in listed}

    def read(self, entries: list[Entry]) -> Dataset:
        """Classes come from every file, so that all splits number them alike."""
        annotations: dict[Entry, Annotation] = {}
        for entry in self.entries:
            with noting(self.refusals):
                annotations[entry] = parse_voc(entry.source)
        classes = sorted({one.name for annotation in annotations.values() for one in annotation.objects})
        labels, pictures = {name: label for label, name in enumerate(classes)}, self._settled(annotations)
        samples = []
        for entry in filter(annotations.__contains__, entries):
            with noting(self.refusals):
                samples.append(_sample(entry.source, pictures[entry], annotations[entry], labels))
        with noting(self.refusals):
            check_apart(samples)
        self.survey.use(file for entry in self.entries for file in (entry.labels, pictures.get(entry, entry.picture)))
        return Dataset(tuple(classes), tuple(samples))

    def _label_folders(self) -> list[Folder]:
        """`Annotations` if there is one. XML at the top shares the set only with folders that stand on their own."""
        survey = self.survey
        folders = [
            folder
            for folder in survey.folders
            if any(is_voc(folder.path / name) for name in folder.with_suffix(".xml"))
        ]
        folders = sorted(folders, key=lambda folder: folder.path.name.lower() != "annotations")
        folders = sorted({folder.real: folder for folder in folders[::-1]}.values(), key=lambda one: one.path.parts)
        ways = {folder: survey.inside(folder.path) for folder in folders}
        if usual := [folder for folder, way in ways.items() if way and way[0].lower() == "annotations"]:
            return usual
        if () in ways.values():
            return [one for one, way in ways.items() if not way or word_in(way) or survey.pictures_in(one)]
        return folders

    def _add_lists(self, home: Path, entries: list[Entry], splits: dict[str, Split]) -> None:
        """Add the splits in `ImageSets/Main`, or in as much of that path as there is."""
        folder = home
        for name in "imagesets", "main":
            folder = next(iter(self.survey.listing.children(folder, name)), folder)
        if not (files := self.survey.listing[folder].files(".txt")):
            return
        tails = Tails(((*telling(self.survey.inside(one.source)[:-1]), one.source.stem), one) for one in entries)

        def named(line: str) -> list[Entry]:
            *folders, name = parts_of(line) or ("",)
            return tails.find((*telling(folders), name)) or tails.find((*telling(folders), image_name(name)))

        for file in files:
            if folder == home and not is_usual(file.stem) and (named(file.stem) or not named(first_line_of(file))):
                continue
            self.survey.use([file])
            if _PRESENCE.fullmatch(line := first_line_of(file)) and not named(line) and not is_usual(file.stem):
                continue
            split = splits.setdefault(file.stem, Split())
            try:
                found = [_only(named(line), file, line_number, line) for line_number, line in lines_of(file)]
                split.entries += dict.fromkeys(found)
            except DataError as error:
                split.refusal = str(error)

    def _settled(self, annotations: dict[Entry, Annotation]) -> dict[Entry, Path | None]:
        """Each file's picture. Its own name comes first, since `<filename>` is often stale after a renaming."""
        pictures = {entry: entry.picture for entry in annotations}
        claimed = set(pictures.values())
        lacking: dict[Path, list[Entry]] = {}
        for entry, annotation in annotations.items():
            file, picture, name = entry.source, entry.picture, folder_and_name(annotation.filename)[1]
            if not picture:
                lacking.setdefault(file.parent, []).append(entry)
            elif name != picture.name and name in self.survey.listing[picture.parent].exact:
                if image_name(name) == file.stem:
                    pictures[entry] = picture.parent / name
                else:
                    self.survey.faults.append(Fault(file, f"goes with {picture.name}, but its <filename> is {name}"))
        for folder, entries in lacking.items():
            written = [folder_and_name(annotations[entry].filename)[1] for entry in entries]
            for entry, picture in zip(entries, self._pictures.find(folder, written), strict=True):
                if picture not in claimed:
                    pictures[entry] = picture
                    claimed.add(picture)
        return pictures


def _only(found: list[Entry], file: Path, line_number: int, line: str) -> Entry:
    if len(found) != 1:
        raise DataError(
            f"{file}: line {line_number}: {line!r} has {'more than one' if found else 'no'} annotation file"
        )
    return found[0]


def _sample(file: Path, picture: Path | None, annotation: Annotation, labels: dict[str, int]) -> Sample:
    _, size, objects = annotation
    if min(size) <= 0:
        if picture is None:
            raise DataError(f"{file}: gives no image size, and there is no picture to take it from")
        size = image_size(picture)
    boxes, difficult = [one.box for one in objects], [one.difficult for one in objects]
    return Sample.of(file.stem, file, picture, size, boxes, [labels[one.name] for one in objects], difficult=difficult)
