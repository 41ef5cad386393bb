"""From ranked hits and misses to average precision."""

import numpy as np
from numpy.typing import NDArray


def average_precision(ranks: NDArray, objects: int, recalls: NDArray | None) -> float:
    """The area under one class's interpolated precision-recall curve. NaN if it has no objects.

    Args:
        ranks: where the hits stand, from 1, among the class's detections that are not ignored.
        objects: how many there were to find.
        recalls: where to sample the curve. `None` integrates it exactly.
    """
    if objects == 0:
        return np.nan
    hits = np.arange(1, len(ranks) + 1)
    envelope = np.maximum.accumulate((hits / ranks)[::-1])[::-1]
    if recalls is None:
        return envelope.sum() / objects
    return np.append(envelope, 0)[np.searchsorted(hits / objects, recalls)].mean()


def mean(values: NDArray) -> float:
    """The mean of the figures that have ground truth behind them; NaN if none has."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else np.nan
