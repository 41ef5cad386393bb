"""COCO's layout: a JSON file for each split."""

import dataclasses
import re
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from jaxdet.data.coco import Contents, may_be_coco, parse_coco
from jaxdet.data.dataset import Dataset, Part
from jaxdet.data.errors import DataError, Fault, noting
from jaxdet.data.finding.layout import NO_LABELS, Layout
from jaxdet.data.finding.pictures import Pictures
from jaxdet.data.finding.splits import Entry, Split, mentions, rank, split_of, word_in
from jaxdet.data.finding.survey import Survey
from jaxdet.data.images import image_size
from jaxdet.data.sample import Sample

_COMPANION = re.compile("^(captions|person_keypoints)_")  # Beside `instances_*` in COCO's own release, and as large.


class _Parsed(NamedTuple):
    dataset: Dataset | None
    contents: Contents = Contents.BOXES
    refusal: str = ""


class CocoLayout(Layout):
    """A file's path names its split. Since the files are large, those of other splits are not opened."""

    format = "COCO"

    def __init__(self, survey: Survey, split: str | None) -> None:
        super().__init__(survey, split)
        self._pictures = Pictures(survey)
        self._parsed: dict[Path, _Parsed | None] = {}
        files = self._candidates()
        self._files = [file for file in files if split and mentions(self._path(file), split) and self._parse(file)]
        self._files = self._files or list(filter(self._parse, files))
        if not survey.is_folder:
            self.depth = 0 if survey.path.suffix.lower() == ".json" else None
        elif self._files:
            depths = [len(survey.inside(file)) - 2 for file, _ in self._datasets()]
            self.depth = max(min(depths, default=NO_LABELS), 0)

    def labelled(self, but: Container[str] = ()) -> Iterator[tuple[str, Path]]:
        for file, dataset in self._datasets():
            yield from ((one.name, file) for one in dataset.samples if len(one.labels) and one.name not in but)

    def arrange(self) -> None:
        if not self.survey.is_folder:
            if self.split is not None:
                raise DataError(f"{self.survey.path}: is one file, which has no splits; give its folder")
            self.entries = [Entry(self.survey.path)]
            return
        names = {file: self._name(file) for file in self._likeliest()}
        self.entries, uses = [Entry(file) for file in names], Counter(names.values())
        self.survey.use(names)
        for file, name in names.items():
            if word_in([name]) or len(names) > 1 or self.split:
                own = name if uses[name] == 1 else self._path(file)
                self.splits[own] = Split([Entry(file)], path=self._path(file))

    def read(self, entries: list[Entry]) -> Dataset:
        parts = []
        for entry in entries:
            with noting(self.refusals):
                parts.append(self._read(entry.source))
        if len(parts) == 1:
            return parts[0]
        with noting(self.refusals):
            _check_apart(parts)
        return _merged(parts)

    def parts(self) -> dict[str, Part]:
        sizes = {str(file): len(dataset) for file, dataset in self._datasets()}
        return {
            name: Part(sum(sizes.get(source, 0) for source in part.sources), part.sources)
            for name, part in super().parts().items()
        }

    def unused(self) -> list[Fault]:
        """With one split read, only what lies in its own folders is known to be unused."""
        if self.split is None:
            return self.survey.unused()
        own = (one for one in self.survey.folders if mentions("/".join(self.survey.inside(one.path)), self.split))
        return self.survey.unused(own)

    def _candidates(self) -> list[Path]:
        """The JSON files, but for those that go with one picture each, and those that go with COCO's own boxes."""
        files = []
        for folder in self.survey.folders:
            names = folder.with_suffix(".json")
            pictures = self.survey.pictures_in(folder) if len(names) > 1 else {}
            for name in names:
                is_companion = _COMPANION.match(name) and _COMPANION.sub("instances_", name) in folder.exact
                files += [] if is_companion or name.rpartition(".")[0] in pictures else [folder.path / name]
        return files

    def _parse(self, file: Path) -> _Parsed | None:
        """`None` for a file that is about something else."""
        if file not in self._parsed:
            try:
                self._parsed[file] = _Parsed(*parse_coco(file))
            except DataError as error:
                is_meant = not self.survey.is_folder or may_be_coco(file)
                self._parsed[file] = _Parsed(None, refusal=str(error)) if is_meant else None
        return self._parsed[file]

    def _datasets(self) -> list[tuple[Path, Dataset]]:
        parsed = ((file, self._parse(file)) for file in self._files)
        return [(file, own.dataset) for file, own in parsed if own and own.dataset is not None]

    def _likeliest(self) -> list[Path]:
        """In each split, keypoints and scored boxes give way to plain boxes. A bare list of images gives way to all."""
        contents = {file: parsed.contents for file in self._files if (parsed := self._parse(file))}
        words = {file: word_in(self.survey.inside(file)) for file in contents}
        best: dict[str, Contents] = {}
        for file, own in contents.items():
            for word in words[file], "":
                best[word] = min(best.get(word, own), own)
        files = [file for file, own in contents.items() if own == best["" if own == Contents.IMAGES else words[file]]]
        return sorted(files, key=lambda file: rank(words[file]))

    def _path(self, file: Path) -> str:
        return "/".join(self.survey.inside(file.with_suffix("")))

    def _name(self, file: Path) -> str:
        way = self.survey.inside(file)
        return word_in(way) or split_of(way[:-1]) or file.stem

    def _read(self, file: Path) -> Dataset:
        dataset, _, refusal = self._parse(file) or _Parsed(None)
        if dataset is None:
            raise DataError(refusal)
        pictures = self._pictures.find(file, [sample.file_name for sample in dataset.samples])
        samples = list(dataset.samples)
        for place, picture in enumerate(pictures):
            if picture:
                name, source, _, size, *rest = samples[place]
                samples[place] = Sample._make(
                    (name, source, picture, size if min(size) > 0 else image_size(picture), *rest)
                )
        if self.survey.is_folder or self.survey.images:
            self.survey.use(pictures)
        return dataclasses.replace(dataset, samples=tuple(samples))


def _check_apart(parts: list[Dataset]) -> None:
    sources: dict[object, Path] = {}
    for sample in (sample for part in parts for sample in part.samples):
        image = sample.image or (sample.source.parent, sample.file_name or sample.id)
        if (first := sources.setdefault(image, sample.source)) != sample.source:
            raise DataError(
                f"{first} and {sample.source} both label image {sample.name!r}; give one of them, or name it as --split"
            )


def _merged(parts: list[Dataset]) -> Dataset:
    """Several files' images. Classes meet by name, and keep their ids if no two files differ on them."""
    classes = [list(zip(part.category_ids or (), part.class_names, strict=True)) for part in parts]
    union = sorted({pair for own in classes for pair in own})
    ids, names = tuple(id for id, _ in union), tuple(name for _, name in union)
    agree = len(set(ids)) == len(ids) and (len(set(names)) == len(names) or union in classes)
    if agree:
        places = {pair: label for label, pair in enumerate(union)}
    else:
        names = tuple(dict.fromkeys(name for own in classes for _, name in own))
        by_name = {name: label for label, name in enumerate(names)}
        places = {pair: by_name[pair[1]] for pair in union}
    samples = [part.relabelled([places[pair] for pair in own]) for part, own in zip(parts, classes, strict=True)]
    merged = Dataset(names, tuple(sample for own in samples for sample in own), ids if agree else None)
    return dataclasses.replace(merged, origin=parts[0].origin) if parts else merged
