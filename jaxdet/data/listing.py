"""What is on the disk. Each folder is listed once, however often it is asked about."""

import os
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path


class Folder:
    """One folder's contents. A folder that is absent has none.

    Attributes:
        names: its files' names, sorted. The `._*` files in which macOS keeps attributes are left out.
        subfolders: its folders' names, sorted.
        problem: why it cannot be listed, if it is there.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.problem = path, ""
        self.names: list[str] = []
        self.subfolders: list[str] = []
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    self._add(entry)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            pass
        except OSError as error:
            self.problem = str(error.strerror)
        self.names.sort()
        self.subfolders.sort()

    def _add(self, entry: os.DirEntry) -> None:
        if entry.name.startswith("._") or entry.name == "__MACOSX":
            return
        if entry.is_symlink():  # A broken link counts as a file, so that whatever needs it names it.
            (self.subfolders if os.path.isdir(entry) else self.names).append(entry.name)  # noqa: PTH112
        elif entry.is_dir():
            self.subfolders.append(entry.name)
        elif entry.is_file():
            self.names.append(entry.name)

    @cached_property
    def real(self) -> Path:
        """Where it is, whatever links led to it."""
        return Path(os.path.realpath(self.path))

    def files(self, *suffixes: str) -> list[Path]:
        """The files with one of the suffixes, in any letter case."""
        return [self.path / name for name in self.names if name.lower().endswith(suffixes)]

    def spelling(self, name: str) -> str | None:
        """The name of the file or folder that Windows or macOS would open for `name`."""
        return name if name in self._exact else self._folded.get(folded(name))

    @cached_property
    def _exact(self) -> set[str]:
        return {*self.names, *self.subfolders}

    @cached_property
    def _folded(self) -> dict[str, str]:
        return {folded(name): name for name in self.names + self.subfolders}


class Listing(dict[Path, Folder]):
    """Folders by their paths, listed when they are first needed."""

    def __missing__(self, path: Path) -> Folder:
        self[path] = Folder(path)
        return self[path]

    def walk(self, root: Path) -> Iterator[Folder]:
        """`root` and all folders under it but hidden ones, each before its subfolders.

        Each link is followed once, and none to a folder that it lies in, so loops end.
        """
        waiting, entered = [self[root]], set()
        while waiting:
            yield (folder := waiting.pop())
            for name in reversed(folder.subfolders):
                if is_hidden(name) or (folder.real, name) in entered:
                    continue
                inner = self[folder.path / name]
                if inner.path.is_symlink():
                    entered.add((folder.real, name))
                    if folder.real.is_relative_to(inner.real) or self[root].real.is_relative_to(inner.real):
                        continue
                waiting.append(inner)


def is_hidden(name: str) -> bool:
    """Whether a folder is some tool's own, as `.git` and `.ipynb_checkpoints` are."""
    return name.startswith(".")


def folded(name: str) -> str:
    """A name without the differences that Windows and macOS overlook: letter case, and how accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()
