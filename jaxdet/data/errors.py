"""Errors in users' files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxdet._errors import UserError


class DataError(UserError, ValueError):
    """A file cannot be used. The message is one line that names the file, the place and the cause."""


@contextmanager
def reading(place: Path | str, *more: type[Exception]) -> Iterator[None]:
    """Turn what goes wrong inside the block into a `DataError` about `place`."""
    expected: tuple[type[Exception], ...] = (OSError, ValueError, *more)
    try:
        yield
    except expected as error:
        raise DataError(f"{place}: {' '.join(str(getattr(error, 'strerror', None) or error).splitlines())}") from error
