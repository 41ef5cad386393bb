"""The first and last steps of every detector's loss, which give them all one meaning of masks, weights and NaN."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Real

from jaxdet._arrays.checks import conform
from jaxdet._arrays.numerics import count, masked
from jaxdet.structures.assignment import Assignment, Matcher
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.loss import Loss, Term
from jaxdet.structures.truth import GroundTruth

CandidateMask = Bool[Array, "*#batch N"] | None
ClassWeights = Real[Array, "*#batch C"] | None
ImageWeights = Real[Array, " *#batch"] | None
PerCandidate = Float[Array, "*batch N"]


def one_column(name: str, *, like: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """For `compiled`: let the `[..., N]` argument `name` be `[..., N, 1]` too. `flat` undoes that."""

    def refine(arguments: dict[str, Any]) -> dict[str, Any]:
        own, other = (getattr(arguments[key], "shape", ()) for key in (name, like))
        return {name: Float[Array, "*#batch N 1"]} if own == (*other[:-1], 1) else {}

    return refine


def flat(values: Array, like: Array) -> Array:
    """`[..., N]` from that or `[..., N, 1]`, given an `[..., N, k]` array."""
    return values[..., 0] if values.ndim == like.ndim else values


def in_play(
    truth: GroundTruth, mask: CandidateMask, image_weights: ImageWeights, n: int
) -> tuple[GroundTruth, CandidateMask]:
    """Truth with its padding zeroed, and the `n` candidates' mask. An image of weight 0 is left out of both."""
    if image_weights is None:
        return truth.keep(truth.mask), mask
    counted = image_weights[..., None] != 0
    return truth.keep(counted), counted.repeat(n, axis=-1) if mask is None else mask & counted


def match(matcher: Matcher, candidates: Candidates, truth: GroundTruth) -> Assignment:
    """Call any matcher, outside the gradient, and hold its answer to the candidates' shape and mask."""
    answer = jax.lax.stop_gradient(matcher(*jax.lax.stop_gradient((candidates, truth))))
    values = {"candidates": candidates, "truth": truth, "matcher's result": answer}
    answer = conform(values, {"matcher's result": Assignment})["matcher's result"]
    usable, quality = candidates.usable, answer.quality.astype(truth.boxes.dtype)
    positive = answer.positive & usable & answer.gather(truth).mask
    return Assignment.from_index(answer.index, positive, negative=answer.negative & usable, quality=quality)


def supervise(matcher: Matcher, truth: GroundTruth, **candidates: Any) -> tuple[Assignment, GroundTruth]:
    """`match` the `Candidates` with these fields, and give each one's target too."""
    assignment = match(matcher, Candidates(**candidates), truth)
    return assignment, assignment.gather(truth)


def check_class_weights(class_weights: ClassWeights, classes: int) -> None:
    """For the losses whose signatures do not show C."""
    if class_weights is not None and class_weights.shape[-1] != classes:
        raise ValueError(f"class_weights: expected shape [..., {classes}], got {class_weights.shape}")


def weighted(per_class: Array, class_weights: ClassWeights) -> Array:
    """`[..., N, C]` values, each column times its class's weight."""
    return per_class if class_weights is None else per_class * class_weights[..., None, :]


def sum_of(per_candidate: Array, counted: Bool[Array, "*batch N"]) -> Array:
    """Each image's sum over the candidates that count."""
    return masked(per_candidate, counted).sum(-1)


def finish(
    parts: Mapping[str, Term],
    assignment: Assignment,
    truth: GroundTruth,
    *,
    classes: int,
    predictions: Sequence[Array],
    image_weights: ImageWeights,
) -> Loss:
    """Weigh the images, count the objects, and turn an image's sums to NaN if its input is unsound.

    Args:
        parts: the terms, with a sum and a normaliser for each image.
        assignment: from `match`.
        truth: from `in_play`.
        classes: C. A real label outside `0..C-1` is unsound.
        predictions: batched arrays that are zero under the mask. A NaN in one is unsound, whether or not a term
            read it. Any sum that would carry the NaN of a large array can stand in for it.
        image_weights: the caller's.
    """
    rank = truth.mask.ndim - 1
    unsound = (truth.mask & ((truth.labels < 0) | (truth.labels >= classes))).any(-1)
    for prediction in predictions:
        unsound |= jnp.isnan(prediction.sum(tuple(range(rank, prediction.ndim))))

    def weighed(term: Term) -> Term:
        total = term.sum + masked(jnp.full(unsound.shape, jnp.nan, term.sum.dtype), unsound)
        weight = jnp.ones_like(total) * (1 if image_weights is None else image_weights)
        return term.replace(sum=weight * total, normalizer=weight * jnp.asarray(term.normalizer, total.dtype))

    objects, positives, unmatched = jnp.broadcast_arrays(
        count(truth.countable), count(assignment.positive), count(truth.countable & (assignment.counts(truth) == 0))
    )
    parts = {name: weighed(term) for name, term in parts.items()}
    return Loss(parts, assignment=assignment, objects=objects, positives=positives, unmatched=unmatched)
