"""Which class of the truth each result is of."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from jaxdet.data.dataset import Dataset
from jaxdet.data.joining.keys import Keys, places_of
from jaxdet.data.sample import BLANK

ClassesBy = Literal["id", "name", "from-0", "from-1"]
Writer = Literal["rows", "ultralytics", "other"]
Numbering = Mapping[int, int | str]  # From the results' numbers to labels or names.

# The ids of COCO's 80 classes, which Ultralytics writes when it knows the data to be COCO.
_COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
_NO_NAMES = "YOLO predictions number their classes; put their names in a classes.txt among them, or give --classes FILE"
_NO_IDS = "the truth's classes have no ids to join by; each result needs a category_name, or give --classes FILE"


@dataclass
class ClassJoin:
    """Finds results' classes in a data set.

    Attributes:
        dataset: the truth.
        keys: the results'.
        by: the user's choice, if any.
        images: each result's image.
        names: what the results' class numbers stand for, if that is not what the truth's do.
        writer: `rows` for YOLO's text, which counts from 0; `ultralytics` for its JSON, which counts from 1.
    """

    dataset: Dataset
    keys: Keys
    by: ClassesBy | None
    images: NDArray[np.int64]
    names: Mapping[int, str] | None
    writer: Writer

    def __post_init__(self) -> None:
        self._ids = {id: label for label, id in enumerate(self.dataset.category_ids or ())}
        self._labels = places_of(self.dataset.class_names)

    def labels(self) -> NDArray[np.int64]:
        """Each result's label."""
        return self.keys.joined(self._find)

    def _find(self, id: int | None, name: str | None) -> int:
        if name is not None and (id is None or self.by in (None, "name")):
            label = self._by_name(name, id)
            if id is not None and self.by is None and self._ids and not self._has_own_ids:
                self._check(id, name)
            return label
        if id is None or self.by == "name":
            raise ValueError(f"has no {'category_name' if self.by == 'name' else 'category_id'}")
        if id not in self._numbering:
            counted = "" if self.by else "; if its numbers count otherwise, see --classes-by and --classes"
            raise ValueError(f"the truth has no class {id}{counted}")
        meant = self._numbering[id]
        return meant if isinstance(meant, int) else self._by_name(meant, id)

    def _by_name(self, name: str, id: int | None) -> int:
        labels = self._labels.get(name) or self._labels.get(name.strip(), [])
        labels = self._among_namesakes(labels, id) if len(labels) > 1 else labels
        if len(labels) != 1:
            raise ValueError(f"the truth has {'more than one' if labels else 'no'} class {name!r}")
        return labels[0]

    def _among_namesakes(self, labels: list[int], id: int | None) -> list[int]:
        """Some exports have a heading, with no objects, of a class's name. Only a model that knows both means that."""
        used = [label for label in labels if label in self._truth_labels]
        knows_both = any(self._ids.get(other) in used for other, _ in self.keys.distinct)
        if id is not None and self._ids.get(id) in (labels if knows_both else used):
            return [self._ids[id]]
        return used or labels[:1]

    def _check(self, id: int, name: str) -> None:
        ids = (id, id - 1) if self.writer == "ultralytics" else (id,)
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
    def _numbering(self) -> Numbering:
        """How the results' numbers are to be read. YOLO's are places in a list, and COCO's are ids."""
        is_yolo = bool(self._ids) and all(sample.id is None for sample in self.dataset.samples)
        places = {label: label for label in range(len(self.dataset.class_names))}
        from_0: Numbering = self.names or (self._ids if is_yolo else places)
        from_1 = {number + 1: meant for number, meant in from_0.items()}
        if self.by:
            return {"id": self._ids, "from-0": from_0, "from-1": from_1}[self.by]
        if self.names or is_yolo:
            return self._counted(from_0, from_1)
        if self.writer == "rows":
            raise ValueError(_NO_NAMES)
        if not self._ids:
            raise ValueError(_NO_IDS)
        return self._likeliest(self._ids, from_1, "id", "from-1") if self.writer == "ultralytics" else self._ids

    def _counted(self, from_0: Numbering, from_1: Numbering) -> Numbering:
        """Where numbers that count along a list start."""
        if self.writer == "ultralytics":
            if len(from_0) == len(_COCO_IDS) and not self._fits(from_1):
                from_1 = dict(zip(_COCO_IDS, from_0.values(), strict=True))
            return self._likeliest(from_1, from_0, "from-1", "from-0")
        if self.writer == "other" and self._fits(from_0):
            return self._likeliest(from_0, from_1, "from-0", "from-1")
        return from_0

    def _likeliest(self, usual: Numbering, other: Numbering, *flags: str) -> Numbering:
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

    def _fits(self, numbering: Numbering) -> bool:
        return all(id in numbering for id, _ in self.keys.distinct if id is not None)

    def _support(self, numbering: Numbering) -> int:
        """How many results would be of a class that their image has."""
        meanings = [numbering.get(id, -1) for id, _ in self.keys.distinct]
        labels = [one if isinstance(one, int) else self._labels.get(one, [-1])[-1] for one in meanings]
        stride, objects = len(self.dataset.class_names) + 1, self.dataset.objects
        found = self.images * stride + np.array(labels)[self.keys.index]
        return int(np.isin(found, objects.image * stride + objects.label).sum())

    @cached_property
    def _truth_labels(self) -> set[int]:
        return set(np.concatenate([sample.labels for sample in (BLANK, *self.dataset.samples)]).tolist())
