"""Scoring detections against the truth."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jaxdet.metrics.analysis import Analysis
from jaxdet.metrics.coco import Coco
from jaxdet.metrics.curves import mean, ranking
from jaxdet.metrics.report import Report
from jaxdet.metrics.tables import DetectionTable, ObjectTable, Shape, detection_table, tables
from jaxdet.metrics.voc import Voc
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth

if TYPE_CHECKING:
    from jaxdet.data.dataset import Dataset


def evaluate(
    detections: Detections | DetectionTable,
    truth: "GroundTruth | Dataset",
    *,
    protocol: Coco | Voc | None = None,
    class_names: Sequence[str] | None = None,
) -> Report:
    """Average precision over a whole data set. Equal scores rank by image and then by slot.

    Args:
        detections: `[..., K]`, with the same batch axes as `truth`; or what `read_detections` gives.
        truth: `[..., M]`; or the `Dataset` that the detections were read for.
        protocol: the rules. By default `Coco()`, or a data set's own `protocol()`. Results from a file that has only
            masks or only keypoints are scored by those.
        class_names: by label. By default the data set's, or the labels' numbers.

    >>> truth = jaxdet.GroundTruth.from_lists([[[0, 0, 2, 2], [3, 0, 5, 2]]], [[0, 0]])
    >>> found = jaxdet.postprocess(jnp.array([[[0, 0, 2, 2]]]), jnp.array([[[0.9]]]))
    >>> jaxdet.evaluate(found, truth, protocol=jaxdet.Voc()).summary
    {'AP': 0.5, 'AP50': 0.5}
    """
    if isinstance(truth, GroundTruth) or not hasattr(truth, "class_names"):  # A `Dataset` is of the layer above.
        protocol = checked(protocol or Coco())
        return score(*tables(detections, truth, shape=protocol.shape), protocol, class_names)  # type: ignore[arg-type]
    protocol = checked(protocol or truth.protocol(**dict.fromkeys(sole_shape(detections), True)))
    objects = truth.objects_with(protocol.shape)
    if not isinstance(detections, DetectionTable):
        sizes = dict(enumerate(sample.size for sample in truth.samples))
        detections = detection_table(detections, (len(truth),), [protocol.shape] if protocol.shape else [], sizes)
    return score(detections, objects, protocol, truth.class_names if class_names is None else class_names)


def sole_shape(detections: Detections | DetectionTable) -> list[Shape]:
    """What results that have no boxes do have."""
    if not isinstance(detections, DetectionTable) or detections.has_boxes:
        return []
    return ["keypoints" if detections.instance_masks is None else "instance_masks"]


def checked(protocol: Coco | Voc) -> Coco | Voc:
    """The protocol, if it is one."""
    if not isinstance(protocol, Coco | Voc):
        raise ValueError(f"protocol: expected Coco() or Voc(), got {protocol!r}")
    return protocol


def score(
    found: DetectionTable, objects: ObjectTable, protocol: Coco | Voc, class_names: Sequence[str] | None
) -> Report:
    """`evaluate`, for tables."""
    found, objects = protocol.measured(found, objects)
    if len(found) and len(objects) and protocol.shape is None and (found.rotated is None) != (objects.rotated is None):
        expected, got = ("upright", "rotated")[:: 1 if objects.rotated is None else -1]
        raise ValueError(
            f"detections.boxes: expected {expected} ones, as the truth has, got {got} ones; read_dataset gives either "
            "kind by its `rotated`"
        )
    used = 1 + int(max(found.label.max(initial=-1), objects.label.max(initial=-1)))
    names = tuple(map(str, range(used)) if class_names is None else class_names)
    if len(names) < used:
        raise ValueError(f"class_names: expected a name for label {used - 1}, got {len(names)} names")
    found = found[order := ranking(found)]
    figures = protocol.figures(found, objects, len(names), order)
    uncapped = protocol.uncapped(len(found)) if isinstance(protocol, Coco) and figures.over_cap else None
    analysis = Analysis(found, objects, figures.verdicts, len(names), protocol, uncapped)
    summary = {name: mean(values) for name, values in figures.per_class.items()}
    return Report(summary, figures.per_class, names, analysis, order, figures.over_cap)
