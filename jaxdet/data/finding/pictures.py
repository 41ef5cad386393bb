"""Finding the pictures that labels name.

The labels of one file or folder find their pictures a folder at a time, and never one by one. So a picture that is
missing stays missing, though a mask, a preview or another split's picture may have its name.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from jaxdet.data.errors import Fault
from jaxdet.data.finding.splits import is_usual, kind_of, spellings, word_in
from jaxdet.data.finding.survey import Survey
from jaxdet.data.images import has_picture_suffix
from jaxdet.data.listing import Folder, above, folded
from jaxdet.data.paths import LABEL_FOLDERS, PICTURE_FOLDERS, Parts, folder_and_name, parts_of

Found = dict[str, Path]


class Pictures:
    """The pictures near a survey's labels, or in the folder that the user gave."""

    def __init__(self, survey: Survey) -> None:
        self.survey, self.listing = survey, survey.listing
        self._loose: dict[Folder, dict[str, str]] = {}

    def find(self, source: Path, written: Sequence[str]) -> list[Path | None]:
        """The picture for each path or bare name in `source`, which is a file of labels or a folder of such files."""
        places = list(map(folder_and_name, written))
        wanted: dict[str, set[str]] = defaultdict(set)
        for folder, name in places:
            wanted[folder].add(name)
        bases = self._usual_bases(source)
        found = {folder: self._find(source, bases, folder, names - {""}) for folder, names in wanted.items()}
        if len(found) > 1:
            _drop_contested(found)
        return [found[folder].get(name) for folder, name in places]

    def _find(self, source: Path, bases: list[Path], written: str, names: set[str]) -> Found:
        """The pictures that are said to be in one folder. As much of its path counts as can be found."""
        parts = parts_of(written)
        if Path(written).is_absolute() and not self.survey.images and (found := self._among([Path(written)], names)):
            return found
        for start in range(len(parts) + 1):
            folders = [self.listing.spelled(base, parts[start:]) for base in bases]
            found = self._among(folders, names)
            if start < len(parts) and (
                found or any(self.survey.pictures_in(self.listing[folder]) for folder in folders)
            ):
                return found
        if found and not self.survey.images:
            return found
        return found | self._anywhere(source, parts, names, found)

    def _usual_bases(self, source: Path) -> list[Path]:
        """Beside the labels or one folder up: there or in `images`, and in a folder named as the labels are."""
        is_file = not source.is_dir()
        home, own = (source.parent, source.stem) if is_file else (source, source.name)
        nearby = [above(home), home] if home.name.lower() in LABEL_FOLDERS and not is_file else [home, above(home)]
        word = word_in([home.name if is_usual(home.name) else "", own])
        bases = []
        for near in [self.survey.images] if self.survey.images else nearby:
            for base in [near, *self.listing.children(near, *PICTURE_FOLDERS)]:
                bases += [*self.listing.children(base, own, own.rpartition("_")[2], *spellings(word)), base]
        return list(dict.fromkeys(bases))

    def _among(self, folders: Sequence[Path], names: set[str]) -> Found:
        """From the first folder that has most of them, and from others that have none of the same."""
        holdings = []
        for folder in folders:
            holdings.append(self._held(self.listing[folder], names))
            if len(holdings[-1]) == len(names) and not any(holdings[:-1]):
                return holdings[-1]
        found: Found = {}
        for held in sorted(holdings, key=lambda held: 2 * len(held) < len(names)):
            found |= held if found.keys().isdisjoint(held) else {}
        return found

    def _held(self, folder: Folder, names: set[str]) -> Found:
        """Those of the names that a folder has, in any letter case. A name with no suffix is a stem."""
        if not folder.names:
            return {}
        held = {name: name for name in names.intersection(folder.exact) if "." in name}
        if rest := names - held.keys():
            stems = self.survey.pictures_in(folder)
            held |= {name: stems[name] for name in rest.intersection(stems)}
        if rest := names - held.keys():
            loose, taken = self._loosely(folder), set(held.values())
            held |= {name: own for name in rest if (own := loose.get(folded(name))) and own not in taken}
        return {name: folder.path / own for name, own in held.items()}

    def _loosely(self, folder: Folder) -> dict[str, str]:
        if folder not in self._loose:
            pictures = self.survey.pictures_in(folder).items()
            self._loose[folder] = {folded(key): name for stem, name in pictures for key in (stem, name)}
        return self._loose[folder]

    def _anywhere(self, source: Path, written: Parts, names: set[str], found: Found) -> Found:
        """From the folders at any depth that suit the labels best. Two that suit as well settle nothing."""
        holdings = [
            (self._unlikeness(folder, source, written), folder, self._held(folder, own))
            for folder, own in self._candidates(source, written, names)
            if self.survey.images or not self._is_anothers(folder.path, source, written)
        ]
        ranked = sorted(holdings, key=lambda holding: (2 * len(holding[2]) < len(names), holding[0]))
        taken: dict[str, tuple[tuple, Folder, Path]] = {}
        for unlikeness, folder, held in ranked:
            rival = next((taken[name] for name in held if name in taken), None)
            if rival and rival[0] == unlikeness and 2 * len(held) >= len(names):
                doubt = f"its pictures are both in {rival[1].path} and in {folder.path}; choose with --images"
                self.survey.faults.append(Fault(source, doubt))
                return {}
            if not rival and found.keys().isdisjoint(held):
                taken |= {name: (unlikeness, folder, path) for name, path in held.items()}
        return {name: path for name, (_, _, path) in taken.items()}

    def _candidates(self, source: Path, written: Parts, names: set[str]) -> Iterator[tuple[Folder, set[str]]]:
        """Folders that may hold some of the names, and which. Videos' frames have like names in many folders."""
        namesakes = self._by_name.get(folded((written or source.parts or ("",))[-1]), [])
        neighbours = self.listing.walk(source.parent) if len(self.survey.inside(source)) > 1 else ()
        for folders in namesakes, () if self.survey.images else neighbours:
            if likely := [(folder, names) for folder in folders if self._held(folder, names)]:
                return iter(likely)
        holders: dict[Folder, set[str]] = defaultdict(set)
        for name in sorted(names):
            for folder in self._by_picture.get(_key(name), ()):
                holders[folder].add(name)
        return iter(holders.items())

    def _unlikeness(self, folder: Folder, source: Path, written: Parts) -> tuple:
        """Less for a folder whose path ends as the labels say or lie, that is of their split, and that is near them."""
        own, theirs = self.survey.inside(source), folder.path.parts
        return (
            -_in_common(theirs[::-1], (written or own)[::-1]),
            kind_of(self.survey.inside(folder.path)) != kind_of(own),
            -_in_common(theirs, source.parts),
            folder.path.name.lower() not in PICTURE_FOLDERS,
        )

    def _is_anothers(self, folder: Path, source: Path, written: Parts) -> bool:
        """Whether, after the ways to the two part, the folder's leads through another split or past other labels."""
        kinds = "", "trainval", kind_of(self.survey.inside(source)), kind_of(written)
        for depth in range(_in_common(folder.parts, source.parts), len(folder.parts)):
            step = self.listing[Path(*folder.parts[: depth + 1])]
            if kinds[2] not in ("", "trainval") and kind_of([step.path.name]) not in kinds:
                return True
            if step.with_suffix(".json", ".xml") or self.listing.children(step.path, *LABEL_FOLDERS):
                return True
        return False

    @cached_property
    def _everywhere(self) -> list[Folder]:
        folders = self.listing.walk(self.survey.images) if self.survey.images else self.survey.folders
        return list({folder.real: folder for folder in folders if self.survey.pictures_in(folder)}.values())

    @cached_property
    def _by_name(self) -> dict[str, list[Folder]]:
        folders = defaultdict(list)
        for folder in self._everywhere:
            folders[folded(folder.path.name)].append(folder)
        return folders

    @cached_property
    def _by_picture(self) -> dict[str, list[Folder]]:
        folders = defaultdict(list)
        for folder in self._everywhere:
            for name in self.survey.pictures_in(folder).values():
                folders[_key(name)].append(folder)
        return folders


def _key(name: str) -> str:
    return folded(name.rpartition(".")[0] if has_picture_suffix(name) else name)


def _in_common(one: Parts, other: Parts) -> int:
    """How many parts two paths start with alike."""
    pairs = list(zip(one, other, strict=False))
    return next((place for place, (a, b) in enumerate(pairs) if a != b), len(pairs))


def _drop_contested(found: dict[str, Found]) -> None:
    """Where `a/1.jpg` and `b/1.jpg` came to one picture, it stays only with a path that names its folder."""
    claims: dict[Path, list[tuple[str, str]]] = defaultdict(list)
    for written, own in found.items():
        for name, picture in own.items():
            claims[picture].append((written, name))
    for picture, claimants in claims.items():
        for written, name in claimants if len(claimants) > 1 else ():
            if parts_of(written)[-1:] not in ((), (picture.parent.name,)):
                del found[written][name]
