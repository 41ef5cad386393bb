"""What a trained model scores on the held-out images, and the files that show it."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxdet.metrics.accumulator import Accumulator
from jaxdet.metrics.report import Report
from jaxdet.plot import plot_detections, plot_losses
from jaxdet.train.progress import SCORES, Row
from jaxdet.train.recipe import SURE
from jaxdet.train.sources import FileSource, SceneSource
from jaxdet.train.step import Log

_PICTURES = 6
_KINDS = {"instance_masks": "mask", "keypoints": "keypoint"}


class Outcome(NamedTuple):
    """The scores, and a few images with their detections and their truth.

    `scores` are the boxes'. A recipe's masks or keypoints have theirs in `more`, under `mask` or `keypoint`.
    """

    scores: Report
    shown: tuple
    more: dict[str, Report]

    @property
    def headline(self) -> Row:
        """The figures that a run's course records."""
        return {name: self.scores.summary[name] for name in SCORES}

    def draw(self, folder: Path, log: Log, scored: list[Row]) -> None:
        """Write detections.png, and loss.png from the log of every step and the rows that have scores."""
        plot_detections(*self.shown, class_names=self.scores.class_names).savefig(folder / "detections.png")
        scores = {name: {int(row["step"]): row[name] for row in scored} for name in SCORES}
        plot_losses({"total": sum(log.terms.values()), **log.terms}, scores=scores).savefig(folder / "loss.png")

    def metrics(self, log: Log) -> dict[str, Any]:
        """For metrics.json."""
        return {
            **self.scores.summary,
            **{f"{kind}_{name}": own for kind, report in self.more.items() for name, own in report.summary.items()},
            "AP50_per_class": _by_name(self.scores.class_names, self.scores.per_class["AP50"].tolist()),
            "unmatched_share": float(log.unmatched.sum() / max(log.objects.sum(), 1)),
            "loss": float(sum(values[-20:].mean() for values in log.terms.values())),
            "steps": len(log.objects),
        }


def evaluated(source: SceneSource | FileSource, model: Any, *, glance: bool = False) -> Outcome:
    """Score the held-out images of all processes, by their own rules but with every detection that the recipe keeps.

    A `glance` scores only as many of them as are quick to score.
    """
    recipe = source.plan.recipe

    def accumulator(**asked: bool) -> Accumulator:
        protocol = source.protocol(**asked)
        if recipe.max_detections > max(protocol.max_detections):
            protocol = replace(protocol, max_detections=(*protocol.max_detections, recipe.max_detections))
        return Accumulator(protocol, class_names=source.class_names)

    accumulators = {"box": accumulator()} | {_KINDS[shape]: accumulator(**recipe.asked) for shape in recipe.asked}
    detect, shown = recipe.detector(model), ()
    for batch in source.held_out(glance):
        restored = batch.restore(found := detect(batch.images))
        for own in accumulators.values():
            own.update(restored, batch.original, mask=batch.mask, image_ids=batch.index)
        sure = found.replace(mask=found.mask & (found.scores >= SURE))
        shown = shown or jax.tree.map(
            lambda leaf, real=batch.mask: leaf[real][:_PICTURES], (batch.images, sure, batch.truth)
        )
    reports = {kind: own.all_gather().report() for kind, own in accumulators.items()}
    return Outcome(reports.pop("box"), shown, reports)


def _by_name(class_names: tuple[str, ...], figures: list[float]) -> dict[str, float]:
    """A name that several classes share goes to the first with objects, and the others have their label after it."""
    keys: dict[str, int] = {}
    for label in np.argsort(np.isnan(figures), kind="stable").tolist():
        name = class_names[label]
        keys[f"{name} ({label})" if name in keys else name] = label
    return {key: figures[keys[key]] for key in sorted(keys, key=keys.__getitem__)}
