"""Errors in users' files, and lesser faults."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from jaxdet._errors import UserError

_RUN_SHOWN_WHOLE = 20


class DataError(UserError, ValueError):
    """A file cannot be used. The message is one line that names the file, the place and the cause."""


class Fault(NamedTuple):
    """A file, or something in one, that is unused, missing or doubtful."""

    file: Path
    problem: str

    def __str__(self) -> str:
        return f"{self.file}: {self.problem}"


def abridged(faults: Iterable[Fault]) -> Iterator[str]:
    """A line for each, but where many files of one folder have one problem, for the first few and then the rest."""
    for (folder, _), run in itertools.groupby(faults, lambda fault: (fault.file.parent, fault.problem)):
        alike = list(run)
        shown = alike if len(alike) <= _RUN_SHOWN_WHOLE else alike[:3]
        yield from map(str, shown)
        if len(shown) < len(alike):
            yield f"{folder}: and {len(alike) - len(shown):,} more like those, up to {alike[-1].file.name}"


@contextmanager
def reading(place: Path | str, *more: type[Exception]) -> Iterator[None]:
    """Turn what goes wrong inside the block into a `DataError` about `place`."""
    expected: tuple[type[Exception], ...] = (OSError, ValueError, *more)
    try:
        yield
    except DataError:
        raise
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{place}: line {line} is not UTF-8 text; save the file as UTF-8") from error
    except expected as error:
        raise DataError(f"{place}: {' '.join(str(getattr(error, 'strerror', None) or error).splitlines())}") from error


def each_row[T](read: Callable[[int], T], rows: int, where: Callable[[int], str]) -> list[T]:
    """`read` of each row, whose `ValueError` becomes a `DataError` about that row."""
    values: list[T] = []
    try:
        values.extend(map(read, range(rows)))
    except ValueError as error:
        raise DataError(f"{where(len(values))}: {error}") from None
    return values


@contextmanager
def noting(refusals: list[str]) -> Iterator[None]:
    """Add the message of a `DataError` inside the block to `refusals`, and go on."""
    try:
        yield
    except DataError as error:
        refusals.append(str(error))
