"""Scoring detections against the truth."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jaxdet.metrics.analysis import Analysis
from jaxdet.metrics.coco import Coco
from jaxdet.metrics.curves import mean, ranking
from jaxdet.metrics.report import Report
from jaxdet.metrics.tables import DetectionTable, ObjectTable, tables
from jaxdet.metrics.voc import Voc
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth

if TYPE_CHECKING:
    from jaxdet.data.dataset import Dataset


def evaluate(
    detections: Detections | DetectionTable,
    truth: "GroundTruth | Dataset",
    *,
    protocol: Coco | Voc = Coco(),
    class_names: Sequence[str] | None = None,
) -> Report:
    """Average precision over a whole data set. Equal scores rank by image and then by slot.

    Args:
        detections: `[..., K]`, with the same batch axes as `truth`; or what `read_detections` gives.
        truth: `[..., M]`; or the `Dataset` that the detections were read for.
        protocol: the rules.
        class_names: by label. By default the data set's, or the labels' numbers.

    >>> truth = jaxdet.GroundTruth.from_lists([[[0, 0, 2, 2], [3, 0, 5, 2]]], [[0, 0]])
    >>> found = jaxdet.postprocess(jnp.array([[[0, 0, 2, 2]]]), jnp.array([[[0.9]]]))
    >>> jaxdet.evaluate(found, truth, protocol=jaxdet.Voc()).summary
    {'AP': 0.5, 'AP50': 0.5}
    """
    if not isinstance(truth, GroundTruth) and hasattr(truth, "class_names"):  # A `Dataset`, of the layer above.
        class_names = truth.class_names if class_names is None else class_names
        if isinstance(detections, DetectionTable):
            return score(detections, truth.objects, protocol, class_names)
        truth.check_sizes()
        truth = truth.truth
    return score(*tables(detections, truth), protocol, class_names)  # type: ignore[arg-type]


def score(
    found: DetectionTable, objects: ObjectTable, protocol: Coco | Voc, class_names: Sequence[str] | None
) -> Report:
    """`evaluate`, for tables."""
    if not isinstance(protocol, Coco | Voc):
        raise ValueError(f"protocol: expected Coco() or Voc(), got {protocol!r}")
    used = 1 + int(max(found.label.max(initial=-1), objects.label.max(initial=-1)))
    names = tuple(map(str, range(used)) if class_names is None else class_names)
    if len(names) < used:
        raise ValueError(f"class_names: expected a name for label {used - 1}, got {len(names)} names")
    found = found[order := ranking(found)]
    figures = protocol.figures(found, objects, len(names))
    uncapped = protocol.uncapped(len(found)) if isinstance(protocol, Coco) and figures.over_cap else None
    analysis = Analysis(
        found, objects, figures.verdicts, len(names), protocol.iou_threshold, protocol.recalls, uncapped
    )
    summary = {name: mean(values) for name, values in figures.per_class.items()}
    return Report(summary, figures.per_class, names, analysis, order, figures.over_cap)
