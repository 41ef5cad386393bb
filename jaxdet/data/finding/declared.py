"""The splits that YOLO data declares: in a description's settings, or as lists of pictures."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from jaxdet.data.descriptions import Description, is_yaml
from jaxdet.data.errors import DataError
from jaxdet.data.files import first_line_of, lines_of
from jaxdet.data.finding.moved import located
from jaxdet.data.finding.pairs import Pairs
from jaxdet.data.finding.splits import Entry, Split, canonical, is_usual, rank
from jaxdet.data.finding.survey import Survey
from jaxdet.data.images import has_picture_suffix
from jaxdet.data.listing import exists
from jaxdet.data.paths import folder_and_name, is_from_elsewhere, parts_of
from jaxdet.data.yolo import is_row


@dataclass
class Declared:
    """Gathers the declared `splits`. `asked` is the one that the user wants, if any."""

    survey: Survey
    pairs: Pairs
    description: Description
    asked: str | None
    splits: dict[str, Split] = field(default_factory=dict)

    def base(self) -> Path:
        """The folder that a YAML file's splits start from: its `path`, or its own if that is another machine's."""
        description, listing = self.description, self.survey.listing
        home, paths = description.file.parent, [own[0] for own in description.splits.values() if own]

        def has_a_split(base: Path) -> bool:
            return any(located(path, base, listing, self.pairs.is_there) for path in paths)

        return (description.base and located(description.base, home, listing, has_a_split)) or home

    def add_settings(self, base: Path) -> None:
        """The splits that a description's settings name. One of an unusual name is a split if it leads to images."""
        description, listed = self.description, set(map(canonical, self.splits))
        usual = (path for name, paths in description.splits.items() if is_usual(name) for path in paths)
        taken = {
            self.survey.listing.spelled(base, parts_of(path)): path for path in usual if not is_from_elsewhere(path)
        }
        for name in sorted(description.splits, key=rank):
            paths = description.splits[name]
            if canonical(name) in listed and not is_yaml(description.file):  # Its list lies beside it, and is read.
                continue
            if is_usual(name) or canonical(name) == canonical(self.asked or ""):
                with self._refusing(name, needed=is_yaml(description.file)):
                    self.splits[name] = Split(self._entries([self._place(path, base, taken) for path in paths], base))
            elif all(parts_of(path) and not is_from_elsewhere(path) for path in paths):
                with suppress(DataError):
                    entries = self._entries([self._place(path, base, taken) for path in paths], base)
                    self.splits |= {name: Split(entries)} if any(map(all, entries)) else {}
        if not self.survey.folders and self.pairs.visited:
            shared = Path(os.path.commonpath([folder.absolute() for folder in self.pairs.visited]))
            if shared.is_relative_to(base.absolute()):
                self.survey.cover(base / shared.relative_to(base.absolute()))

    def _place(self, written: str, base: Path, taken: dict[Path, str]) -> Path:
        """Where a split's path leads. One that was moved may not lead into a place that another path has `taken`."""
        file = self.description.file
        place = located(written, base, self.survey.listing, self.pairs.is_there, listed=not is_yaml(file))
        if place is not None:
            others = [path for own, path in taken.items() if own.is_relative_to(place) or place.is_relative_to(own)]
            is_as_written = exists(base / written) or taken.get(place) == written
            if is_as_written or all(parts_of(other) == parts_of(written) for other in others):
                taken[place] = written
                return place
        raise DataError(f"{file}: names {written!r}, which is not in {base}")

    def add_lists(self, home: Path) -> None:
        """The lists beside the description: those with a split's usual name, and any that begin with a picture."""
        folder = self.survey.listing[home]
        pictures = self.survey.pictures_in(folder)
        lists = []
        for name in folder.with_suffix(".txt"):
            if name[:-4] not in pictures:
                line = first_line_of(home / name)
                if has_picture_suffix(line) or (is_usual(name[:-4]) and not is_row(line)):
                    lists.append(home / name)
        self.pairs.set_aside(lists)
        for file in lists:
            with self._refusing(file.stem, needed=True):
                self.splits[file.stem] = Split(self._entries([file], home))

    @contextmanager
    def _refusing(self, name: str, *, needed: bool) -> Iterator[None]:
        """A split that cannot be found stops only who asks for it. A whole set does need its `train` and `val`."""
        try:
            yield
        except DataError as error:
            if needed and self.asked is None and canonical(name) in ("train", "val"):
                raise
            self.splits.setdefault(name, Split(refusal=str(error)))

    def _entries(self, places: list[Path], base: Path) -> list[Entry]:
        """The images in some folders or lists."""
        entries: list[Entry] = []
        for place in places:
            is_list = place.is_file()
            own = list(self._listed(place, base)) if is_list else self.pairs.under(place)
            entries += self.pairs.with_other_pictures(own, empty_too=not is_list) if self.survey.images else own
        return list(dict.fromkeys(entries))

    def _listed(self, file: Path, base: Path) -> Iterator[Entry]:
        self.survey.use([file])

        @cache
        def place_of(written: str) -> Path | None:
            readings = [(written, file.parent), (written, base), *([] if written else [("images", base)])]
            found = (
                located(path, root, self.survey.listing, self.pairs.by_stem, listed=True) for path, root in readings
            )
            return next(filter(None, found), None)

        for line_number, line in lines_of(file):
            folder, name = folder_and_name(line.strip('"'))
            if not (entry := (place := place_of(folder)) and self.pairs.named(place, name)):
                raise DataError(f"{file}: line {line_number}: found no picture or label file for {line[:200]!r}")
            yield entry
