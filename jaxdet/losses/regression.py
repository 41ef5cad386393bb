"""The box term of the detectors that regress a coder's deltas."""

import jax
from jaxtyping import Array, Float

from jaxdet._arrays.annotations import Scalar
from jaxdet._arrays.numerics import masked, total
from jaxdet.boxes.geometry import corners
from jaxdet.coders import Coder
from jaxdet.losses.elementwise import smooth_l1_loss
from jaxdet.structures.candidates import AnyAnchors
from jaxdet.structures.truth import GroundTruth


def delta_losses(
    deltas: Float[Array, "*batch N 4"], target: GroundTruth, anchors: AnyAnchors, coder: Coder, beta: Scalar
) -> Float[Array, " *batch"]:
    """Each image's smooth L1 between the deltas and the encoded targets, over the candidates that have a target."""
    sides = zip(corners(deltas), corners(jax.lax.stop_gradient(coder.encode(target.boxes, anchors))), strict=True)
    return total(smooth_l1_loss(masked(own - wanted, target.mask), 0, beta=beta) for own, wanted in sides).sum(-1)
