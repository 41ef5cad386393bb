"""YOLO's rule for which label file goes with which picture: beside it, or under `labels` where it is under `images`."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from jaxdet.data.errors import DataError
from jaxdet.data.files import first_line_of
from jaxdet.data.finding.pictures import Pictures
from jaxdet.data.finding.splits import Entry, kind_of
from jaxdet.data.finding.survey import Survey
from jaxdet.data.listing import Folder, exists, folded
from jaxdet.data.paths import image_name
from jaxdet.data.yolo import is_row

_IMAGES, _LABELS = ("images", "jpegimages"), ("labels",)


class Pairs:
    """Pictures and label files, paired. A text file with no picture is a label file if it holds rows.

    Attributes:
        visited: the folders that images were found in, and their twins.
    """

    def __init__(self, survey: Survey) -> None:
        self.survey, self.listing = survey, survey.listing
        self._pictures = Pictures(survey)
        self._set_aside: dict[Path, set[str]] = {}
        self.visited: set[Path] = set()
        self._by_stem: dict[Path, dict[str, Entry]] = {}

    def set_aside(self, files: Iterable[Path]) -> None:
        """Text files that name classes or list pictures are no labels, whatever they are called."""
        for file in files:
            self._set_aside.setdefault(file.parent, set()).add(file.name)

    def is_there(self, place: Path) -> bool:
        """Whether a folder of pictures exists, or at least that of their labels."""
        return any(exists(folder) for folder in (place, self._twin(place, _IMAGES, _LABELS)))

    def under(self, place: Path) -> list[Entry]:
        """The images at any depth in a folder, and then the labels for it that have no picture."""
        places = dict.fromkeys([place, self._twin(place, _IMAGES, _LABELS)])
        return self.among(itertools.chain.from_iterable(map(self.listing.walk, places)))

    def among(self, folders: Iterable[Folder]) -> list[Entry]:
        """The images that belong in these folders, or whose labels lie in them."""
        homes = (home for folder in folders for home in (folder.path, self._twin(folder.path, _LABELS, _IMAGES)))
        here: list[Entry] = []
        elsewhere: list[Entry] = []
        for home in dict.fromkeys(homes):
            for entry in self.by_stem(home).values():
                (here if entry.picture or entry.source.parent == home else elsewhere).append(entry)
        return here + elsewhere

    def named(self, place: Path, name: str) -> Entry | None:
        """The image that a list names in a folder."""
        folder, entries = self.listing[place], self.by_stem(place)
        name = folder.spelling(name) or name
        entry = entries.get(image_name(name)) or entries.get(name)
        if entry and entry.picture and entry.picture.name != name and name in folder.exact and name[-4:] != ".txt":
            return Entry(entry.labels, place / name)
        return entry

    def by_stem(self, place: Path) -> dict[str, Entry]:
        """The images whose pictures lie, or would lie, right in a folder."""
        if place not in self._by_stem:
            self._by_stem[place] = self._paired(place)
        return self._by_stem[place]

    def with_other_pictures(self, entries: list[Entry], *, empty_too: bool) -> list[Entry]:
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

    def _paired(self, place: Path) -> dict[str, Entry]:
        twin = self._twin(place, _IMAGES, _LABELS)
        texts = self._texts(place) | self._texts(twin)
        pictures = self.survey.pictures_in(self.listing[place])
        # `A.txt` and `a.jpg.txt` go with `a.jpg` too, unless they have pictures of their own.
        loose = {folded(image_name(stem)): stem for stem in texts if stem not in pictures}
        entries = {}
        for stem, name in pictures.items():
            own = stem if stem in texts else loose.pop(folded(stem), None)
            entries[stem] = Entry(None if own is None else texts.pop(own), place / name)
        if pictures or self._twin(place, _LABELS, _IMAGES) == place:  # A folder of labels is paired from its twin.
            for stem, file in texts.items():
                if is_row(line := first_line_of(file)) or not (line or pictures):
                    entries[stem] = Entry(file)
        self.visited |= {place, twin} if entries else set()
        return dict(sorted(entries.items(), key=lambda item: (item[1].picture or item[1].source).name))

    def _texts(self, place: Path) -> dict[str, Path]:
        folder = self.listing[place]
        if folder.problem:
            raise DataError(f"{place}: {folder.problem}")
        others = self._set_aside.get(place, ())
        return {name[:-4]: place / name for name in folder.with_suffix(".txt") if name not in others}

    def _twin(self, place: Path, old: tuple[str, ...], new: tuple[str, ...]) -> Path:
        """The folder on the other side, if the last side that its path names is `old`; or else itself."""
        parts = place.parts
        sides = [depth for depth, part in enumerate(parts) if part.lower() in _IMAGES + _LABELS]
        if not sides or parts[sides[-1]].lower() not in old:
            return place
        base = Path(*parts[: sides[-1]])
        top = next(iter(self.listing.children(base, *new)), base / new[0])
        return self.listing.spelled(top, parts[sides[-1] + 1 :])
