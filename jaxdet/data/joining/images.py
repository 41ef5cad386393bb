"""Which image of the truth each result is for."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from jaxdet.data.dataset import Dataset
from jaxdet.data.joining.keys import Keys, places_of
from jaxdet.data.paths import Parts, Tails, image_name, parts_of, telling
from jaxdet.data.sample import Sample

ImagesBy = Literal["id", "name"]


class ImageJoin:
    """Finds results' images in a data set."""

    def __init__(self, dataset: Dataset, keys: Keys, by: ImagesBy | None) -> None:
        self.samples, self.keys, self.by = dataset.samples, keys, by
        self._ids = places_of(sample.id for sample in self.samples)
        self._named: dict[int, tuple[int | str, Parts]] = {}

    def places(self) -> NDArray[np.int64]:
        """Each result's image, as its place in the data set."""
        return self.keys.joined(self._find)

    def may_be_by_ultralytics(self) -> bool:
        """Whether each result has a file's name, and an id that is its stem or that the truth has no use for."""
        return all(name and (not self._ids or _is_stem(id, name)) for id, name in self.keys.distinct)

    def _find(self, id: int | str, file_name: str | None) -> int:
        if self.by == "id":
            return _only(self._by_id(id), id)
        if file_name and self._has_names:
            return self._only_one_key(self._by_both(id, file_name), id, file_name)
        place = _only(self._by_id_or_name(id), id)
        return self._only_one_key(place, "", id) if isinstance(id, str) and id not in self._ids else place

    def _by_id_or_name(self, key: int | str) -> list[int]:
        """A lone key is read as all the others can be. Where they are a mixture, a number is an id and text a name."""
        if self.by is None and self._all_are_ids:
            return self._ids[key]
        if self.by == "name" or self._all_are_names or not self._ids:
            return self._by_name(key)
        return self._ids.get(key) or (self._by_name(key) if isinstance(key, str) else []) or self._by_id(key)

    def _by_both(self, id: int | str, file_name: str) -> int:
        """By the file's name. The id must be that image's or its name, unless the truth has nothing to hold it to."""
        found = self._by_name(file_name)
        if not found and self._by_id(id) and self.by is None:
            raise ValueError(f"the truth has no image {file_name!r}, though it has the id {id!r}; see --images-by")
        if len(found) == 1 and (self.by == "name" or _is_stem(id, file_name)):
            return found[0]
        meant = {*self._by_id(id), *self._by_name(id)}
        place = _only([place for place in found if place in meant] or found, file_name)
        own = self.samples[place].id
        if place not in meant and (own is not None or (isinstance(id, str) and meant)):
            truth = "another image" if own is None else f"the truth's image {own!r}"
            raise ValueError(
                f"its image_id is {id!r}, but {file_name!r} is {truth}; choose with --images-by name or --images-by id"
            )
        return place

    def _only_one_key(self, place: int, id: int | str, written: str) -> int:
        """Results for `day/1.jpg` and for `night/1.jpg` cannot both be for one image."""
        key = "" if isinstance(id, str) else id, parts_of(written)[:-1]
        if self._named.setdefault(place, key) != key:
            name = self.samples[place].name
            raise ValueError(f"two images of the results are the truth's {name!r}; give those of one run and split")
        return place

    def _by_id(self, id: int | str) -> list[int]:
        other = int(id) if isinstance(id, str) and id.isascii() and id.isdecimal() else str(id)
        return self._ids.get(id) or self._ids.get(other, [])

    def _by_name(self, key: int | str) -> list[int]:
        """42 is the name 000042."""
        if isinstance(key, int):
            return self._numbers.get(key, [])
        if len(found := self._names.get(key, [])) == 1:
            return found
        *folders, name = parts_of(key) or ("",)
        return self._tails.find((*telling(folders), name)) or self._tails.find((*telling(folders), image_name(name)))

    @cached_property
    def _all_are_ids(self) -> bool:
        return all(id in self._ids for id, _ in self.keys.distinct)

    @cached_property
    def _all_are_names(self) -> bool:
        return all(self._by_name(id) for id, _ in self.keys.distinct)

    @cached_property
    def _has_names(self) -> bool:
        return any(sample.id is None or sample.file_name for sample in self.samples)

    @cached_property
    def _names(self) -> dict[str, list[int]]:
        return places_of(sample.name for sample in self.samples)

    @cached_property
    def _tails(self) -> Tails[int]:
        return Tails((parts, place) for place, sample in enumerate(self.samples) for parts in _paths_of(sample))

    @cached_property
    def _numbers(self) -> dict[int, list[int]]:
        return places_of(int(sample.name) if sample.name.isdecimal() else None for sample in self.samples)


def _only(places: Sequence[int], key: int | str) -> int:
    if len(places) > 1:
        raise ValueError(f"the truth has more than one image {key!r}; choose its part with --split")
    if not places:
        raise ValueError(f"the truth has no image {key!r}")
    return places[0]


def _is_stem(id: int | str, file_name: str) -> bool:
    stem = image_name(file_name)
    return id == stem or (stem.isdecimal() and id == int(stem))


def _paths_of(sample: Sample) -> set[Parts]:
    """An image goes by its name, with or without its picture's suffix, after any number of its folders."""
    *folders, last = sample.image.parts if sample.image else parts_of(sample.file_name) or sample.source.parts
    names = {sample.name, image_name(last), last} if sample.image or sample.file_name else {sample.name}
    return {(*telling(folders), name) for name in names}
