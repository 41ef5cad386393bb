"""Why a result is what it is, from the verdicts at a protocol's lowest threshold."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxdet.metrics.coco import Coco
from jaxdet.metrics.curves import Verdicts, average_precision, mean, ranking
from jaxdet.metrics.pairs import Pairs, iou_between, overlapping, places_in_groups, share
from jaxdet.metrics.tables import DetectionTable, ObjectTable
from jaxdet.metrics.voc import Voc

NEAR, SMALL_AREA, CROWDED_IMAGE, OVERLAPPED = 0.1, 32**2, 10, 0.3


class Curve(NamedTuple):
    """Precision and recall at each distinct score, from the highest down."""

    score: NDArray[np.float64]
    precision: NDArray[np.float64]
    recall: NDArray[np.float64]


class OperatingPoint(NamedTuple):
    """A score threshold, and what the detections at or above it achieve over all classes."""

    threshold: float
    f1: float
    precision: float
    recall: float


@dataclass(frozen=True)
class Analysis:
    """The detections are in the order of `ranking`. `uncapped` is for where a cap left some of them unscored."""

    found: DetectionTable
    objects: ObjectTable
    verdicts: Verdicts
    classes: int
    protocol: Coco | Voc
    uncapped: Coco | None = None

    @property
    def iou_threshold(self) -> float:
        return self.protocol.iou_threshold

    @cached_property
    def partner(self) -> NDArray[np.int64]:
        """The object that each detection matched, or -1."""
        partner = np.full(len(self.found), -1)
        partner[self.verdicts.rows] = self.verdicts.partner[0]
        return partner

    @cached_property
    def hit(self) -> NDArray[np.bool_]:
        return np.append(self.verdicts.wanted, False)[self.partner]

    @cached_property
    def wrong(self) -> NDArray[np.bool_]:
        return self.verdicts.counted & (self.partner < 0)

    def curve(self, label: int | None) -> Curve:
        """One class's, or that of all together."""
        rows, wanted = self.hit | self.wrong, self.verdicts.wanted
        if label is not None:
            rows, wanted = rows & (self.found.label == label), wanted & (self.objects.label == label)
        scores, level = np.unique(-self.found.score[rows], return_inverse=True)
        hits, seen = np.bincount(level, self.hit[rows]).cumsum(), np.bincount(level).cumsum()
        return Curve(-scores, share(hits, seen), share(hits, wanted.sum()))

    def best_f1(self) -> OperatingPoint:
        score, precision, recall = self.curve(None)
        if not len(score):
            return OperatingPoint(np.nan, 0.0, np.nan, 0.0)
        f1 = share(2 * precision * recall, precision + recall)
        return OperatingPoint(*(float(values[f1.argmax()]) for values in (score, f1, precision, recall)))

    def confusion(self, score_threshold: float) -> NDArray[np.int64]:
        shown, background = self.found.score >= score_threshold, self.classes
        partner = np.where(self.hit & shown, self.partner, -1)
        missed = self.verdicts.wanted & ~np.isin(np.arange(len(self.objects)), partner)
        pairs = self._near.where(~self._same_class & (self._near.overlap >= self.iou_threshold))
        best = pairs.where((self.wrong & shown)[pairs.detection] & missed[pairs.object]).best()
        best = self._first_of_each_object(best)
        partner[best.detection], missed[best.object] = best.object, False
        matrix, rows = np.zeros((background + 1, background + 1), int), (self.hit | self.wrong) & shown
        np.add.at(matrix, (np.append(self.objects.label, background)[partner[rows]], self.found.label[rows]), 1)
        matrix[:background, background] = np.bincount(self.objects.label[missed], minlength=background)
        return matrix

    def errors(self) -> dict[str, float]:
        near, close, wanted = self._near, self._near.overlap >= self.iou_threshold, self.verdicts.wanted
        unexplained, explained = self.wrong.copy(), {}
        for kind, fits in ("duplicate", self._same_class & close), ("class", close), ("location", self._same_class):
            explained[kind] = near.where(fits & unexplained[near.detection]).best()
            unexplained[explained[kind].detection] = False
        found = np.isin(np.arange(len(wanted)), self.partner)
        noticed = np.isin(
            np.arange(len(wanted)),
            np.concatenate([explained["class"].object, explained["location"].object, self._lifted.partner]),
        )

        def with_fixed(pairs: Pairs) -> float:
            """Each object not yet found gets the best of these detections, and the others go."""
            partner, counted = self.partner.copy(), self.wrong.copy()
            rescues = self._first_of_each_object(pairs.where(~found[pairs.object]))
            partner[rescues.detection], counted[pairs.detection] = rescues.object, False
            return self._ap(partner, counted, wanted)

        fixed = {
            **{kind: with_fixed(explained[kind]) for kind in ("class", "location", "duplicate")},
            "background": self._ap(self.partner, self.wrong & ~unexplained, wanted),
            "missed": self._ap(self.partner, self.wrong, wanted & (found | noticed)),
        }
        if self.uncapped:
            fixed["cap"] = self._ap(self._lifted.partner, self._lifted.wrong, wanted)
        now = self._ap(self.partner, self.wrong, wanted)
        return {kind: value - now for kind, value in fixed.items()}

    def slices(self) -> dict[str, float]:
        found, objects, wanted = self.found, self.objects, self.verdicts.wanted
        images, counts = np.unique(objects.image[~objects.crowd], return_counts=True)
        crowded = images[counts >= CROWDED_IMAGE]
        pairs = overlapping(objects.image, objects.image, iou_between(objects, objects), OVERLAPPED)
        pairs = pairs.where((pairs.detection != pairs.object) & ~objects.crowd[pairs.object])
        overlapped = np.isin(np.arange(len(objects)), pairs.detection)
        at_overlapped = np.isin(np.arange(len(found)), self._near.detection[overlapped[self._near.object]])
        slices = {
            "small": (found.box_area <= SMALL_AREA, objects.area <= SMALL_AREA),
            "crowded": (np.isin(found.image, crowded), np.isin(objects.image, crowded)),
            "overlapped": (at_overlapped, overlapped),
        }
        return {name: self._ap(self.partner, self.wrong & rows, wanted & own) for name, (rows, own) in slices.items()}

    @cached_property
    def _lifted(self) -> "Analysis":
        """As it would be with no cap."""
        if self.uncapped is None:
            return self
        verdicts = self.uncapped.figures(self.found, self.objects, self.classes).verdicts
        return dataclasses.replace(self, verdicts=verdicts, uncapped=None)

    @cached_property
    def _near(self) -> Pairs:
        """Detections with the wanted objects of any class that they come near."""
        pairs = overlapping(
            self.found.image,
            self.objects.image,
            self.protocol.similarity(self.found, self.objects),
            min(NEAR, self.iou_threshold),
        )
        return pairs.where(self.verdicts.wanted[pairs.object])

    @cached_property
    def _same_class(self) -> NDArray[np.bool_]:
        return self.found.label[self._near.detection] == self.objects.label[self._near.object]

    def _first_of_each_object(self, pairs: Pairs) -> Pairs:
        pairs = pairs.where(np.argsort(-self.found.score[pairs.detection], kind="stable"))
        return pairs.where(places_in_groups(pairs.object) == 0)

    def _ap(self, partner: NDArray, counted: NDArray, wanted: NDArray) -> float:
        """The mean AP if the detections had these partners, and their partners' labels."""
        label = np.where(partner >= 0, np.append(self.objects.label, 0)[partner], self.found.label)
        order = ranking(dataclasses.replace(self.found, label=label))
        rows = np.flatnonzero(partner[order] >= 0)
        verdicts = Verdicts(counted[order], wanted, rows, partner[order[rows]][None])
        return mean(average_precision(verdicts, label[order], self.objects.label, self.classes, self.protocol.recalls))
