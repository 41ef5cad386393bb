"""What an evaluation returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from jaxdet._text import printable
from jaxdet.metrics.analysis import Analysis, Curve, OperatingPoint


@dataclass(frozen=True, eq=False)
class Report:
    """Figures in 0..1, and what explains them. `print(report)` gives a table.

    A figure with no ground truth behind it is NaN, and is left out of the means. The explanations are worked out when
    first asked for, at the protocol's lowest IoU threshold.

    Attributes:
        summary: figure's name → mean over the classes.
        per_class: figure's name → `[C]`, indexed by label.
        class_names: by label.
        over_cap: how many detections went unscored, since their image had too many of their class.
    """

    summary: dict[str, float]
    per_class: dict[str, NDArray[np.float64]] = field(repr=False)
    class_names: tuple[str, ...] = field(repr=False)
    _analysis: Analysis = field(repr=False)
    _order: NDArray[np.int64] = field(repr=False)
    over_cap: int = field(default=0, repr=False)

    @property
    def iou_threshold(self) -> float:
        """The one at which the result is explained."""
        return self._analysis.iou_threshold

    @property
    def similarity(self) -> str:
        """What that threshold is of: `IoU`, `mask IoU` or `OKS`."""
        protocol = self._analysis.protocol
        return "mask " * (protocol.shape == "instance_masks") + protocol.similarity_name

    @cached_property
    def true_positive(self) -> NDArray[np.bool_]:
        """A flag for each real detection, in the order given: that of `detections.scores[detections.mask]`."""
        return self._analysis.hit[np.argsort(self._order)]

    @cached_property
    def false_positive(self) -> NDArray[np.bool_]:
        """As `true_positive`. A detection that is neither was ignored, or was over the cap."""
        return self._analysis.wrong[np.argsort(self._order)]

    def curve(self, label: int | None = None) -> Curve:
        """`(score, precision, recall)` for one class, or for all together."""
        return self._analysis.curve(label)

    @cached_property
    def best_f1(self) -> OperatingPoint:
        """`(threshold, f1, precision, recall)` at the score threshold that gives the best F1."""
        return self._analysis.best_f1()

    def confusion(self, score_threshold: float | None = None) -> NDArray[np.int64]:
        """`[C+1, C+1]` counts by true and then predicted class, background last. By default at the best F1."""
        return self._analysis.confusion(self.best_f1.threshold if score_threshold is None else score_threshold)

    @cached_property
    def errors(self) -> dict[str, float]:
        """The AP gained by fixing one kind of error alone: `class`, `location`, `duplicate`, `background`, `missed`.

        Where detections were over the cap, `cap` is the AP gained by scoring them too.
        """
        return self._analysis.errors()

    @cached_property
    def slices(self) -> dict[str, float]:
        """The AP on `small` objects, in `crowded` images, and on objects `overlapped` by another."""
        return self._analysis.slices()

    def __str__(self) -> str:
        names = list(map(printable, self.class_names))
        known = np.flatnonzero(~np.isnan(self.per_class["AP"]))
        width = max([5, *(len(names[label]) for label in known)])
        rows = [
            ("all", list(self.summary.values())),
            *((names[i], [v[i] for v in self.per_class.values()]) for i in known),
        ]
        lines = [f"{'class':{width}}" + "".join(f"{name:>7}" for name in self.summary)]
        lines += [f"{name:{width}}" + "".join(f"{_figure(value):>7}" for value in values) for name, values in rows]
        lines += ["", f"At {self.similarity} {self.iou_threshold:g}:", _line("best F1 at", self.best_f1._asdict())]
        return "\n".join([*lines, _line("AP lost to", self.errors), _line("AP on", self.slices)])


def _line(title: str, figures: Mapping[str, float]) -> str:
    return f"  {title:11}" + ", ".join(f"{name} {_figure(value)}" for name, value in figures.items())


def _figure(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.3f}"
