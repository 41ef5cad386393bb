"""All that lies under a path, and an account of what was used."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from jaxdet.data.errors import DataError, Fault, reading
from jaxdet.data.files import first_line_of
from jaxdet.data.images import is_picture
from jaxdet.data.listing import Folder, Listing, is_hidden
from jaxdet.data.paths import Parts
from jaxdet.data.yolo import is_row

_LABEL_SUFFIXES = ".txt", ".xml", ".json", ".csv", ".names"
_NOTES = "readme", "license", "licence", "requirements"


class Survey:
    """The files that a path stands for.

    Attributes:
        path: as given.
        root: the folder that splits and depths are counted from.
        folders: those whose files must be accounted for, each before its subfolders. A file as `path` has none.
        images: where the user says that the pictures are.
        faults: what has been found doubtful so far.
    """

    def __init__(self, path: Path, images: Path | None = None) -> None:
        with reading(path):
            path.stat()
        if images is not None and not images.is_dir():
            raise DataError(f"{images}: expected a folder of pictures, and there is no such folder")
        self.path, self.images, self.listing = path, images, Listing()
        self.is_folder = path.is_dir()
        self.root = path if self.is_folder else path.parent
        self.folders = list(self.listing.walk(path)) if self.is_folder else []
        if self.folders and self.folders[0].problem:
            raise DataError(f"{path}: {self.folders[0].problem}")
        self.faults: list[Fault] = []
        self._used: dict[str, set[str]] = defaultdict(set)
        self._pictures: dict[Folder, dict[str, str]] = {}

    def cover(self, root: Path) -> None:
        """Account for a folder, once the file that was given turns out to describe it."""
        self.root, self.folders = root, list(self.listing.walk(root))

    def files(self, *suffixes: str) -> list[Path]:
        """Those with one of the suffixes, at any depth."""
        return [file for folder in self.folders for file in folder.files(*suffixes)]

    def every_file(self) -> list[Path]:
        """Whatever their suffixes."""
        return [folder.path / name for folder in self.folders for name in folder.names] or [self.path]

    def pictures_in(self, folder: Folder) -> dict[str, str]:
        """A folder's pictures' names by their stems. Of several with one stem, it has the last."""
        if folder not in self._pictures:
            names = (name for name in folder.names if is_picture(folder.path, name))
            self._pictures[folder] = {name.rpartition(".")[0] or name: name for name in names}
        return self._pictures[folder]

    def inside(self, path: Path) -> Parts:
        """The way from the root to a path. One that lies elsewhere is known by its last part alone."""
        start = len(self.root.parts)
        return path.parts[start:] if path.parts[:start] == self.root.parts else path.parts[-1:]

    def depth(self, folder: Path, label_folder: str) -> int:
        """How far down a folder is. A format's usual folder for labels counts as the one that holds it."""
        parts = self.inside(folder)
        return len(parts) - any(part.lower() == label_folder for part in parts)

    def use(self, files: Iterable[Path | None]) -> None:
        """Count these files as used."""
        for file in filter(None, files):
            folder, _, name = str(file).rpartition(os.sep)
            self._used[folder].add(name)

    def unused(self, folders: Iterable[Folder] | None = None, *, pictures: bool = True) -> list[Fault]:
        """Each picture and file of labels that was not used, and each folder that was not entered."""
        used: dict[Path, set[str]] = defaultdict(set)
        for path, names in self._used.items():
            used[self.listing[Path(path)].real] |= names
        if folders is None:
            folders = [*self.folders, *(self.listing.walk(self.images) if self.images else ())]
        faults = []
        for folder in {folder.real: folder for folder in reversed(list(folders))}.values():
            if folder.problem:
                faults.append(Fault(folder.path, f"is unused: {folder.problem}"))
            hidden = [name for name in folder.subfolders if is_hidden(name) and name != ".git"]
            faults += [Fault(folder.path / name, "is unused, since it is a hidden folder") for name in hidden]
            for name in sorted(set(folder.names) - used[folder.real]):
                if name.lower().endswith(_LABEL_SUFFIXES):
                    faults += [] if _is_note(folder.path / name) else [Fault(folder.path / name, "is unused")]
                elif pictures and is_picture(folder.path, name):
                    faults.append(Fault(folder.path / name, "is an unused picture"))
        return sorted(faults, key=lambda fault: (fault.problem, str(fault.file)))


def _is_note(file: Path) -> bool:
    return file.name.lower().startswith(_NOTES) and file.suffix.lower() == ".txt" and not is_row(first_line_of(file))
