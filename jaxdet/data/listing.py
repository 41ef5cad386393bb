"""What is on the disk. Each folder is listed once, however often it is asked about."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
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

    @cached_property
    def subfolders_by_folded_name(self) -> dict[str, str]:
        return {folded(name): name for name in self.subfolders}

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

    @cached_property
    def exact(self) -> set[str]:
        """The names of its files and folders."""
        return {*self.names, *self.subfolders}

    def with_suffix(self, *suffixes: str) -> list[str]:
        """The names of the files with one of the suffixes, in any letter case."""
        return sorted(name for suffix in suffixes for name in self._by_suffix.get(suffix, ()))

    def files(self, *suffixes: str) -> list[Path]:
        """The same files, as paths."""
        return [self.path / name for name in self.with_suffix(*suffixes)]

    def spelling(self, name: str) -> str | None:
        """The name of the file or folder that Windows or macOS would open for `name`."""
        return name if name in self.exact else self._folded.get(folded(name))

    @cached_property
    def _by_suffix(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.names:
            names[suffix_of(name)].append(name)
        return names

    @cached_property
    def _folded(self) -> dict[str, str]:
        return {folded(name): name for name in self.names + self.subfolders}


class Listing(dict[Path, Folder]):
    """Folders by their paths, listed when they are first needed."""

    def __missing__(self, path: Path) -> Folder:
        self[path] = Folder(path)
        return self[path]

    def children(self, path: Path, *names: str) -> list[Path]:
        """Those of these subfolders that a folder has, in any letter case."""
        subfolders = self[path].subfolders_by_folded_name
        return [path / subfolders[name] for name in map(folded, names) if name in subfolders]

    def spelled(self, path: Path, parts: Iterable[str]) -> Path:
        """The place that `parts` lead to from a folder, in the disk's own letter case as far as it exists."""
        for part in parts:
            path = above(path) if part == ".." else path / (self[path].spelling(part) or part)
        return path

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


def above(folder: Path) -> Path:
    """The folder that `..` leads to."""
    return folder / ".." if folder.name in ("", "..") or os.path.islink(folder) else folder.parent  # noqa: PTH114


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, it does not raise for another user's folder, or for text that is no path at all."""
    return os.path.exists(path)  # noqa: PTH110


def suffix_of(name: str) -> str:
    """A file name's suffix, in small letters."""
    return name[name.rfind(".") :].lower() if "." in name else ""


def is_hidden(name: str) -> bool:
    """Whether a folder is some tool's own, as `.git` and `.ipynb_checkpoints` are."""
    return name.startswith(".")


def folded(name: str) -> str:
    """A name without the differences that Windows and macOS overlook: letter case, and how accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()
