"""Imports of optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from jaxdet._errors import UserError


class MissingExtraError(UserError, ImportError):
    """A feature was used without the extra that it needs."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into a message that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed; it comes with jaxdet's {extra!r} extra: "
            f'run pip install ".[{extra}]" in the jaxdet checkout'
        ) from error
