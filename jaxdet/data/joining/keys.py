"""The ids and names by which results refer to images and classes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jaxdet.data.errors import DataError


@dataclass(frozen=True)
class Keys:
    """How some results name their images, or their classes.

    Attributes:
        distinct: each `(id, name)`, once. Either may be `None`, and an image's id may be a name too.
        index: `[results]`, the place of each result's key in `distinct`.
        where: from a result's number to its file and place.
    """

    distinct: list
    index: NDArray[np.int64]
    where: Callable[[int], str]

    @classmethod
    def of(cls, ids: list, names: list | None, where: Callable[[int], str]) -> "Keys":
        """From each result's id and, if any has one, name."""
        keys = list(zip(ids, names, strict=True)) if names and any(names) else ids
        places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        index = np.fromiter(map(places.__getitem__, keys), np.int64, len(keys))
        return cls([(key, None) for key in places] if keys is ids else list(places), index, where)

    def joined(self, find: Callable[..., int]) -> NDArray[np.int64]:
        """`find(id, name)` for each result. Its `ValueError` becomes one about the first result with that key."""
        found = []
        for place, key in enumerate(self.distinct):
            try:
                found.append(find(*key))
            except ValueError as error:
                raise DataError(f"{self.where(int((self.index == place).argmax()))}: {error}") from None
        return np.array(found, np.int64)[self.index]


def places_of[T](keys: Iterable[T | None]) -> dict[T, list[int]]:
    """Where each of the truth's ids or names occurs."""
    places: dict[T, list[int]] = {}
    for place, key in enumerate(keys):
        if key is not None:
            places.setdefault(key, []).append(place)
    return places
