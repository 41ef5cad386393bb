"""LVIS's federated protocol."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxdet.metrics.coco import Coco
from jaxdet.metrics.curves import Figures
from jaxdet.metrics.pairs import places_in_groups
from jaxdet.metrics.tables import MAX_CLASSES, DetectionTable, ObjectTable


@dataclass(frozen=True, kw_only=True)
class Lvis(Coco):
    """`Coco`'s rules for images that are labelled for only some classes (Gupta et al. 2019).

    An image's best 300 detections count, of all classes together. One is left out unless its class is known to be in
    the image or to be absent from it. `Dataset.protocol` makes these rules from an LVIS file.

    Attributes:
        absent: for each image, the labels that it is known not to hold.
        incomplete: for each image, the labels of which some objects lack a box. Their false positives are ignored.
        frequencies: by label, `"r"`, `"c"` or `"f"` for rare, common or frequent. Each gives an `AP...`.
    """

    max_detections: tuple[int, ...] = (300,)
    absent: Sequence[Sequence[int]] = field(repr=False)
    incomplete: Sequence[Sequence[int]] = field(repr=False)
    frequencies: Sequence[str] = field(default=(), repr=False)

    @classmethod
    def by_name(
        cls, class_names: Sequence[str], lists: Sequence[Any], frequencies: Mapping[str, str], *, masks: bool = False
    ) -> "Lvis":
        """From each image's `(absent, incomplete)` class names, or `None` for one that is labelled for every class."""
        labels = {name: label for label, name in enumerate(class_names)}
        absent, incomplete = (
            tuple(tuple(labels[name] for name in names if name in labels) for names in column)
            for column in zip(*(own or (class_names, ()) for own in lists), strict=True)
        )
        by_label = tuple(frequencies.get(name, "") for name in class_names)
        return cls(absent=absent, incomplete=incomplete, frequencies=by_label, masks=masks)

    def figures(
        self, found: DetectionTable, objects: ObjectTable, classes: int, order: NDArray | None = None
    ) -> Figures:
        if (last := max(found.image.max(initial=-1), objects.image.max(initial=-1))) >= len(self.absent):
            raise ValueError(
                f"protocol: expected one made for these images, got {len(self.absent)} and no image {last}"
            )
        figures, groups = (
            super().figures(found, objects, classes, order),
            np.array([*self.frequencies, *[""] * classes]),
        )
        by_frequency = {
            f"AP{kind}": np.where(groups[:classes] == kind, figures.per_class["AP"], np.nan) for kind in "rcf"
        }
        recalls = {name: own for name, own in figures.per_class.items() if name.startswith("AR")}
        precisions = {name: own for name, own in figures.per_class.items() if name not in recalls}
        return dataclasses.replace(figures, per_class=precisions | by_frequency | recalls)

    def _places(self, found: DetectionTable, groups: NDArray, order: NDArray | None) -> NDArray[np.int64]:
        best_first = np.lexsort((np.arange(len(found)) if order is None else order, -found.score))
        places = np.empty(len(found), np.int64)
        places[best_first] = places_in_groups(found.image[best_first])
        return places

    def _punishable(self, found: DetectionTable, objects: ObjectTable) -> NDArray[np.bool_]:
        keys, present = (table.image * MAX_CLASSES + table.label for table in (found, objects))
        absent, incomplete = (
            np.array([image * MAX_CLASSES + label for image, own in enumerate(lists) for label in own], np.int64)
            for lists in (self.absent, self.incomplete)
        )
        return np.isin(keys, np.concatenate([present, absent])) & ~np.isin(keys, incomplete)
