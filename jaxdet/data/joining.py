"""Where results meet the truth. Whatever ids and names a result has must all lead to one image and one class."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from jaxdet.data.dataset import Dataset
from jaxdet.data.errors import DataError
from jaxdet.data.paths import Parts, Tails, image_name, parts_of, telling
from jaxdet.data.sample import BLANK, Sample

ImagesBy = Literal["id", "name"]
ClassesBy = Literal["id", "name", "from-0", "from-1"]

# The ids of COCO's 80 classes, which Ultralytics writes when it knows the data to be COCO.
_COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})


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


class ImageJoin:
    """Finds results' images in a data set."""

    def __init__(self, dataset: Dataset, keys: Keys, by: ImagesBy | None) -> None:
        self.samples, self.keys, self.by = dataset.samples, keys, by
        self._ids: dict[int | str, list[int]] = defaultdict(list)
        for place, sample in enumerate(self.samples):
            if sample.id is not None:
                self._ids[sample.id].append(place)
        self._named: dict[int, tuple[int | str, Parts]] = {}

    def places(self) -> NDArray[np.int64]:
        """Each result's image, as its place in the data set."""
        return self.keys.joined(self._find)

    def may_be_by_ultralytics(self) -> bool:
        """Whether each result has a file's name, and an id that is its stem or that the truth has no use for."""
        return all(name and (not self._ids or _is_stem(id, name)) for id, name in self.keys.distinct)

    def _find(self, id: int | str, file_name: str | None) -> int:
        if file_name and self.by != "id" and self._has_names:
            return self._only_one_key(self._by_both(id, file_name), id, file_name)
        if self.by == "id" or (self.by is None and self._all_are_ids):
            return _only(self._by_id(id), id)
        if self.by == "name" or self._all_are_names:
            found = self._by_name(id)
        else:
            found = self._ids.get(id) or (self._by_name(id) if isinstance(id, str) or not self._ids else [])
        place = _only(found or ([] if self.by else self._by_id(id)), id)
        return self._only_one_key(place, "", id) if isinstance(id, str) else place

    def _by_both(self, id: int | str, file_name: str) -> int:
        found = self._by_name(file_name)
        meant = {*self._by_id(id), *self._by_name(id)}
        if not found and self._by_id(id) and self.by is None:
            raise ValueError(f"the truth has no image {file_name!r}, though it has the id {id!r}; see --images-by")
        place = _only([place for place in found if place in meant] or found if len(found) > 1 else found, file_name)
        own = self.samples[place].id
        can_be_checked = own is not None or (isinstance(id, str) and meant)
        if self.by is None and can_be_checked and place not in meant and not _is_stem(id, file_name):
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
    def _tails(self) -> Tails[int]:
        return Tails((parts, place) for place, sample in enumerate(self.samples) for parts in _paths_of(sample))

    @cached_property
    def _numbers(self) -> dict[int, list[int]]:
        numbers = defaultdict(list)
        for place, sample in enumerate(self.samples):
            if sample.name.isdecimal():
                numbers[int(sample.name)].append(place)
        return numbers


class ClassJoin:
    """Finds results' classes in a data set.

    Args:
        dataset: the truth.
        keys: the results'.
        by: the user's choice, if any.
        images: each result's image.
        names: what the results' class numbers stand for, if that is not what the truth's do.
        origin: `rows` for YOLO's text, which counts from 0; `ultralytics` for its JSON, which counts from 1.
    """

    def __init__(
        self,
        dataset: Dataset,
        keys: Keys,
        by: ClassesBy | None,
        images: NDArray[np.int64],
        names: Mapping[int, str] | None,
        origin: Literal["rows", "ultralytics", "other"],
    ) -> None:
        self.dataset, self.keys, self.by, self.images, self.names, self.origin = (
            dataset,
            keys,
            by,
            images,
            names,
            origin,
        )
        self._ids = {id: label for label, id in enumerate(dataset.category_ids or ())}
        self._labels: dict[str, list[int]] = defaultdict(list)
        for label, name in enumerate(dataset.class_names):
            self._labels[name].append(label)

    def labels(self) -> NDArray[np.int64]:
        """Each result's label."""
        return self.keys.joined(self._find)

    def _find(self, id: int | None, name: str | None) -> int:
        if name is not None and (id is None or self.by in (None, "name")):
            label = self._by_name(name, self._ids.get(id))  # type: ignore[arg-type]
            if id is not None and self.by is None and self._ids and not self._has_own_ids:
                self._check(id, name)
            return label
        if id is None or self.by == "name":
            raise ValueError(f"has no {'category_name' if self.by == 'name' else 'category_id'}")
        if id not in self._numbering:
            counted = "" if self.by else "; if its numbers count otherwise, see --classes-by and --classes"
            raise ValueError(f"the truth has no class {id}{counted}")
        meant = self._numbering[id]
        return meant if isinstance(meant, int) else self._by_name(meant, self._ids.get(id))

    def _by_name(self, name: str, by_id: int | None) -> int:
        """Some exports have two classes of one name, the first of which is a heading and has no objects."""
        labels = self._labels.get(name) or self._labels.get(name.strip(), [])
        if len(labels) > 1:
            used = [label for label in labels if label in self._truth_labels]
            also_found = any(self._ids.get(id) in used for id, _ in self.keys.distinct)
            labels = [by_id] if by_id in (labels if also_found else used) else used or labels[:1]
        if len(labels) != 1:
            raise ValueError(f"the truth has {'more than one' if labels else 'no'} class {name!r}")
        return labels[0]

    def _check(self, id: int, name: str) -> None:
        ids = (id, id - 1) if self.origin == "ultralytics" else (id,)
        names = [self.dataset.class_names[self._ids[one]] for one in ids if one in self._ids]
        if not {name, name.strip()}.intersection(names):
            raise ValueError(
                f"its category_name is {name!r}, but the truth's class {id} is {names[0] if names else None!r}; "
                "choose with --classes-by name or --classes-by id"
            )

    @cached_property
    def _has_own_ids(self) -> bool:
        """Whether the results plainly number their classes in a way of their own, as a model of other data does."""
        pairs = [(id, name) for id, name in self.keys.distinct if id is not None and name is not None]
        ids = {id for id, _ in pairs}
        return len(ids) == len(pairs) and not ids <= self._ids.keys()

    @cached_property
    def _numbering(self) -> Mapping[int, int | str]:
        """From the results' numbers to labels or names."""
        is_yolo = bool(self._ids) and all(sample.id is None for sample in self.dataset.samples)
        counted: Mapping[int, int | str] = self.names or (
            self._ids if is_yolo else dict(enumerate(range(len(self.dataset.class_names))))
        )
        from_1 = {number + 1: meant for number, meant in counted.items()}
        if self.by:
            return {"id": self._ids, "from-0": counted, "from-1": from_1}[self.by]
        if not self.names and not is_yolo:
            if self.origin == "rows" or not self._ids:
                raise ValueError(_NO_NAMES if self.origin == "rows" else _NO_IDS)
            return self._likeliest(self._ids, from_1, "id", "from-1") if self.origin == "ultralytics" else self._ids
        if self.origin == "rows":
            return counted
        if self.origin == "other":
            return self._likeliest(counted, from_1, "from-0", "from-1") if self._fits(counted) else counted
        if len(counted) == len(_COCO_IDS) and not self._fits(from_1):
            from_1 = dict(zip(_COCO_IDS, counted.values(), strict=True))
        return self._likeliest(from_1, counted, "from-1", "from-0")

    def _likeliest(
        self, usual: Mapping[int, int | str], other: Mapping[int, int | str], *flags: str
    ) -> Mapping[int, int | str]:
        """The usual numbering, unless only the other fits. If the other suits the truth better, the user must say."""
        if not self._fits(other):
            return usual
        if not self._fits(usual):
            return other
        if self._support(other) > self._support(usual):
            raise ValueError(
                f"its class numbers can be read in two ways; choose with --classes-by {' or --classes-by '.join(flags)}"
            )
        return usual

    def _fits(self, numbering: Mapping[int, int | str]) -> bool:
        return all(id in numbering for id, _ in self.keys.distinct if id is not None)

    def _support(self, numbering: Mapping[int, int | str]) -> int:
        """How many results would be of a class that their image has."""
        meanings = [numbering.get(id, -1) for id, _ in self.keys.distinct]
        labels = [one if isinstance(one, int) else self._labels.get(one, [-1])[-1] for one in meanings]
        stride, objects = len(self.dataset.class_names) + 1, self.dataset.objects
        found = self.images * stride + np.array(labels)[self.keys.index]
        return int(np.isin(found, objects.image * stride + objects.label).sum())

    @cached_property
    def _truth_labels(self) -> set[int]:
        return set(np.concatenate([sample.labels for sample in (BLANK, *self.dataset.samples)]).tolist())


_NO_NAMES = "YOLO predictions number their classes; put their names in a classes.txt among them, or give --classes FILE"
_NO_IDS = "the truth's classes have no ids to join by; each result needs a category_name, or give --classes FILE"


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
