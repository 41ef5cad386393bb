"""The parts of a matching cost. Each maps `(candidates, truth)` to `[..., M, N]`, and so may one of your own."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.annotations import ImageSize, Scalar
from jaxdet._arrays.batching import per_image
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import add_up, masked
from jaxdet._arrays.record import Record
from jaxdet.boxes.formats import convert_boxes
from jaxdet.boxes.geometry import AnyBox, box_area, corners, is_rotated, normalize_boxes, per_corner, rotated
from jaxdet.boxes.overlap import giou, iou_matrix
from jaxdet.keypoints import Sigmas, oks_loss
from jaxdet.losses.elementwise import focal_weight
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.truth import GroundTruth

CostMatrix = Float[Array, "*batch M N"]
Cost = Callable[[Candidates, GroundTruth], CostMatrix]


class PairCost(Record):
    """A cost that reads nothing but its two arguments, and so can be worked out for a few objects at a time."""


class ClassCost(PairCost):
    """DETR's: minus the probability of the object's class. It reads `scores`."""

    weight: Scalar = 1.0

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> CostMatrix:
        return -self.weight * _class_scores(candidates, truth, self)


class FocalCost(PairCost):
    """Deformable DETR's: what the focal loss of the object's class gains by being a positive. It reads `scores`."""

    weight: Scalar = 2.0
    alpha: Scalar = 0.25
    gamma: Scalar = 2.0

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> CostMatrix:
        return self.of(_class_scores(candidates, truth, self))

    def of(self, p: Array) -> Array:
        """The cost of these probabilities."""
        as_object, as_background = (focal_weight(p.clip(0, 1), target, self.alpha, self.gamma) for target in (1, 0))
        return self.weight * (as_object * surprise(p) - as_background * surprise(1 - p))


class L1Cost(PairCost):
    """The distance in `(cx, cy, w, h)`, as fractions. It reads `boxes`, and `image_size` or a grid of anchors.

    Rotated boxes add the angle, in half turns. The prediction is written nearest to upright, and the object nearest to
    the prediction.
    """

    weight: Scalar = 5.0

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> CostMatrix:
        size, ours, theirs = candidates.frame(self), candidates.need("boxes", self), truth.keep(truth.mask).boxes
        gaps = (_rotated_gaps if is_rotated(ours, theirs) else _upright_gaps)(ours, theirs, size)
        return self.weight * add_up(map(abs, gaps))


class GIoUCost(PairCost):
    """Minus the generalised IoU. It reads `boxes`."""

    weight: Scalar = 2.0

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> CostMatrix:
        return -self.weight * iou_matrix(truth.keep(truth.mask).boxes, candidates.need("boxes", self), overlap=giou)


class OKSCost(PairCost):
    """`oks_loss`, at the truth's `area` or else its box's (Shi et al. 2022). It reads `keypoints`.

    Attributes:
        weight: multiplies the cost.
        sigmas: as for `oks`.
    """

    weight: Scalar = 1.0
    sigmas: Sigmas = None

    @compiled
    def __call__(self, candidates: Candidates, truth: GroundTruth) -> CostMatrix:
        points, truth = masked(candidates.need("keypoints", self), candidates.mask), truth.keep(truth.mask)
        area = box_area(truth.boxes) if truth.area is None else truth.area
        pairs = points[..., None, :, :, :], truth.need("keypoints")[..., None, :, :], area[..., None]
        return self.weight * oks_loss(*pairs, sigmas=self.sigmas)


def surprise(probability: Array) -> Array:
    """−log p, kept finite at 0 by the constant that the reference implementations use."""
    return -jnp.log(jnp.maximum(probability, 0) + 1e-8)


def _upright_gaps(ours: Array, theirs: Array, size: ImageSize) -> list[Array]:
    both = (corners(convert_boxes(normalize_boxes(own, size), "xyxy", "cxcywh")) for own in (ours, theirs))
    return [a[..., None, :] - b[..., None] for a, b in zip(*both, strict=True)]


def _rotated_gaps(ours: AnyBox, theirs: AnyBox, size: ImageSize) -> list[Array]:
    guesses = rotated(ours).near(0.0)[..., None, :, :]
    objects = rotated(theirs)[..., None, :].near(guesses.columns[4])
    units: list = [*corners(per_corner(size, guesses).astype(guesses.dtype)), math.pi]
    return [(a - b) / unit for a, b, unit in zip(guesses.columns, objects.columns, units, strict=True)]


def _class_scores(candidates: Candidates, truth: GroundTruth, by: object) -> CostMatrix:
    labels = truth.keep(truth.mask).labels
    return per_image(lambda own, labels: own.class_scores(labels, by), labels.ndim - 1, candidates, labels)
