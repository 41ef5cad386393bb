"""What every format's arrangement of files has in common."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import ClassVar

from jaxdet.data.dataset import Dataset, Part
from jaxdet.data.errors import DataError, Fault
from jaxdet.data.finding.splits import Entry, Split, choose, kind_of, rank, split_of, word_in
from jaxdet.data.finding.survey import Survey
from jaxdet.data.paths import Parts
from jaxdet.data.sample import Sample

NO_LABELS = 1000  # The depth of a format that has files here, but none of sound labels.


class Layout(ABC):
    """A survey's files, seen as one format. Making one only weighs the evidence, and `arrange` does the rest.

    Attributes:
        depth: how far down its labels start, or `None` if it has none here.
        entries: what is read when no split is named.
        splits: by name.
        refusals: why some files cannot be used. Any one of them stops `read_dataset`.
    """

    format: ClassVar[str]
    a_split: ClassVar[str] = "split"  # What a message says is lacking.

    def __init__(self, survey: Survey, split: str | None) -> None:
        self.survey, self.split = survey, split
        self.depth: int | None = None
        self.entries: list[Entry] = []
        self.splits: dict[str, Split] = {}
        self.refusals: list[str] = []

    @abstractmethod
    def labelled(self, but: Container[str] = ()) -> Iterator[tuple[str, Path]]:
        """The name of each image that has labels in this format, `but` for some, and their file."""

    @abstractmethod
    def arrange(self) -> None:
        """Fill in `entries` and `splits`, and tell the survey what they use."""

    @abstractmethod
    def read(self, entries: list[Entry]) -> Dataset:
        """Parse some entries. One that cannot be parsed adds to `refusals`."""

    def chosen(self) -> list[Entry]:
        """The entries of the split that was asked for."""
        if self.split is None:
            return self.entries
        split = self.splits[choose(self.splits, self.split, self.survey.path, self.a_split)]
        if split.refusal:
            raise DataError(split.refusal)
        return split.entries

    def faults(self) -> list[Fault]:
        """Once the entries are read: splits that cannot be used or that overlap, other doubts, and unused files."""
        refused = [
            Fault(self.survey.path, f"split {name!r} cannot be read: {split.refusal}")
            for name, split in self.splits.items()
            if split.refusal
        ]
        return refused + list(self._overlaps()) + self.survey.faults + self.unused()

    def unused(self) -> list[Fault]:
        return self.survey.unused()

    def parts(self) -> dict[str, Part]:
        """For `Origin.splits`."""
        return {
            name: Part(len(split.entries), frozenset(str(entry.source) for entry in split.entries))
            for name, split in self.splits.items()
            if not split.refusal
        }

    def split_by_folder(self, entries: Iterable[Entry]) -> None:
        """Arrange images by the folders that they lie in.

        Where some folders have both labels and pictures, a folder with only one of the two is left over from other
        work and stays out, unless it is named as a split.
        """
        groups: dict[str, list[Entry]] = {}
        names: dict[Parts, str] = {}
        named = []
        for entry in entries:
            folders = self.survey.inside(entry.source)[:-1]
            if folders not in names:
                names[folders] = split_of(folders)
            groups.setdefault(names[folders], []).append(entry)
            named.append((names[folders], entry))
        whole = {name for name, own in groups.items() if any(map(all, own))}
        kept = [name for name, own in groups.items() if name in whole or not whole or word_in([name])]
        kept += [names[folders] for folders in names if folders[:1] == ("images",)]  # Such as `images/backgrounds`.
        ranks = {name: rank(name) for name in kept}
        self.entries = [entry for name, entry in sorted(named, key=lambda pair: ranks.get(pair[0], 0)) if name in ranks]
        self.splits = {name: Split(groups[name], path=name) for name in sorted(ranks, key=ranks.__getitem__) if name}

    def _overlaps(self) -> Iterator[Fault]:
        usual = {name: kind_of([name]) for name in self.splits if kind_of([name]) in ("train", "val", "test")}
        by_kind = {kind: name for name, kind in sorted(usual.items(), key=lambda pair: -len(pair[0]))}
        for one, other in itertools.combinations(sorted(by_kind.values(), key=rank), 2):
            if shared := len(set(self.splits[one].entries).intersection(self.splits[other].entries)):
                yield Fault(self.survey.path, f"splits {one!r} and {other!r} share {shared:,} images")


def check_apart(samples: list[Sample]) -> None:
    """Refuse two files of labels for one picture."""
    sources: dict[Path, Path] = {}
    for sample in samples:
        if sample.image and (first := sources.setdefault(sample.image, sample.source)) != sample.source:
            raise DataError(f"{first} and {sample.source} both label {sample.image}; give the folder of one of them")
