"""Scoring detections against the truth."""

import numpy as np

from jaxdet.metrics.curves import mean
from jaxdet.metrics.report import Report
from jaxdet.metrics.table import tables
from jaxdet.metrics.voc import Voc
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth


def evaluate(detections: Detections, truth: GroundTruth, *, protocol: Voc) -> Report:
    """Average precision over a whole data set. Equal scores rank by image and then by slot.

    Args:
        detections: `[..., K]`, with the same batch axes as `truth`.
        truth: `[..., M]`.
        protocol: the rules.

    >>> truth = jaxdet.GroundTruth.from_lists([[[0, 0, 2, 2], [3, 0, 5, 2]]], [[0, 0]])
    >>> found = jaxdet.postprocess(jnp.array([[[0, 0, 2, 2]]]), jnp.array([[[0.9]]]))
    >>> jaxdet.evaluate(found, truth, protocol=jaxdet.Voc()).summary
    {'AP': 0.5, 'AP50': 0.5}
    """
    found, objects = tables(detections, truth)
    classes = 1 + max(found.label.max(initial=-1), objects.label.max(initial=-1))
    per_class = protocol.figures(found[np.lexsort((-found.score, found.label))], objects, int(classes))
    return Report({name: mean(values) for name, values in per_class.items()}, per_class)
