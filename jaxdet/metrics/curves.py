"""From a protocol's verdicts to average precision."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxdet.metrics.pairs import stable_order
from jaxdet.metrics.tables import DetectionTable


class Verdicts(NamedTuple):
    """How ranked detections fared, at each of T thresholds. Most touch no object, and only the others are listed.

    Attributes:
        counted: `[detections]`, whether one that matches nothing is a false positive, and not ignored.
        wanted: `[objects]`, whether it must be found. A detection that matches any other is ignored.
        rows: the detections that may have matched, rising.
        partner: `[T, rows]`, the object that each matched, or -1.
    """

    counted: NDArray[np.bool_]
    wanted: NDArray[np.bool_]
    rows: NDArray[np.int64]
    partner: NDArray[np.int32]

    @property
    def hits(self) -> NDArray[np.bool_]:
        """`[T, rows]`, the true positives."""
        return np.append(self.wanted, False)[self.partner]


@dataclass(frozen=True)
class Figures:
    """What a protocol works out.

    Attributes:
        per_class: each figure for each class.
        verdicts: at its lowest threshold, on all sizes.
        over_cap: how many detections a cap kept from being scored.
    """

    per_class: dict[str, NDArray[np.float64]]
    verdicts: Verdicts
    over_cap: int = 0


def ranking(found: DetectionTable) -> NDArray[np.int64]:
    """The rows by label, then best first, then by image, and then as they stand."""
    _, rank = np.unique(-found.score, return_inverse=True)
    by_image = stable_order(found.image)
    return by_image[stable_order((found.label * len(found) + rank)[by_image])]


def average_precision(
    verdicts: Verdicts, labels: NDArray, object_labels: NDArray, classes: int, recalls: NDArray | None
) -> NDArray[np.float64]:
    """`[T, classes]`: the area under each interpolated precision-recall curve, or NaN for a class with nothing to find.

    Args:
        verdicts: on the detections, which are ranked.
        labels: theirs.
        object_labels: the objects'.
        classes: C.
        recalls: where to sample a curve. `None` integrates it exactly.
    """
    counted, _, rows, partner = verdicts
    hits, wanted = verdicts.hits, np.bincount(object_labels[verdicts.wanted], minlength=classes)
    before = np.concatenate([[0], np.cumsum(counted)])
    first = before[np.searchsorted(labels, np.arange(classes))]
    bounds = np.searchsorted(labels[rows], np.arange(classes + 1))
    correction = np.where(partner >= 0, hits, counted[rows]).view(np.int8) - counted[rows].view(np.int8)
    result = np.full((len(partner), classes), np.nan)
    for label in np.flatnonzero(wanted):
        own, n = slice(*bounds[label : label + 2]), wanted[label]
        lane, place = hits[:, own].nonzero()
        so_far = np.arange(1, len(lane) + 1) - np.searchsorted(lane, lane)
        ranks = before[rows[own][place] + 1] - first[label] + correction[:, own].cumsum(1, dtype=np.int32)[lane, place]
        precision = np.zeros((len(partner), n + 1))  # Column i is for recall i / n.
        precision[lane, so_far] = so_far / ranks
        envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
        samples = slice(1, None) if recalls is None else np.searchsorted(np.arange(n + 1) / n, recalls)
        result[:, label] = envelope[:, samples].mean(1)
    return result


def mean(values: NDArray) -> float:
    """The mean of the figures that have ground truth behind them; NaN if none has."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else np.nan
