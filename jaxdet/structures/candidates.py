"""What a matcher chooses among."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.annotations import ImageSize, Uncast
from jaxdet._arrays.batching import take
from jaxdet._arrays.numerics import at_least_float32, masked
from jaxdet._arrays.record import Record
from jaxdet.boxes.geometry import AnyBox, has_nan
from jaxdet.boxes.rotated import OrRotated


class Anchors(Record):
    """Reference boxes, ordered by level, row, column, then place in the cell.

    Attributes:
        boxes: `[..., N, 4]`, or rotated. An anchor-free point is its cell's square.
        strides: `[..., N]`, the side of each anchor's cell.
        level_sizes: how many anchors each level holds.
        grid_sizes: `(rows, columns)` of each level.
    """

    boxes: Float[Array, "*#batch N 4"] | OrRotated
    _: KW_ONLY
    strides: Float[Array, "*#batch N"] | None = None
    level_sizes: tuple[int, ...] | None = None
    grid_sizes: tuple[tuple[int, int], ...] | None = None

    def levels(self) -> list[slice]:
        """Each level's anchors. Without `level_sizes` they are all one level."""
        n = self.boxes.shape[-2]
        if sum(sizes := self.level_sizes or (n,)) != n:
            raise ValueError(f"anchors.level_sizes: expected a sum of {n}, got {sizes}")
        return [slice(start, end) for start, end in pairwise(accumulate(sizes, initial=0))]

    def per_cell(self) -> list[int]:
        """How many anchors a cell has, on each level. Without `grid_sizes` each anchor is a cell."""
        sizes = [level.stop - level.start for level in self.levels()]
        cells = [rows * columns for rows, columns in self.grid_sizes] if self.grid_sizes else sizes
        return [size // max(own, 1) for size, own in zip(sizes, cells, strict=True)]


class Anchor(Anchors):
    """One anchor, as coders take it: `boxes` is `[4]`, and `strides` a scalar."""

    boxes: AnyBox
    _: KW_ONLY
    strides: Float[Array, " *#batch"] | None = None


AnyAnchors = Anchors | Float[Array, "*#batch N 4"] | OrRotated
"""`Anchors`, or their boxes alone."""


def as_anchors(anchors: AnyAnchors) -> Anchors:
    """`Anchors` from either form."""
    return anchors if isinstance(anchors, Anchors) else Anchors(anchors)


class LazyScores(Record):
    """Scores that are worked out only where a matcher reads them, which saves an array of the logits' size.

    Attributes:
        function: from rows of `output` to their C scores, each row on its own. With `jax.nn.sigmoid`, a matcher
            can also read one class alone.
        output: `[..., N, columns]`, such as logits.

    >>> jaxdet.Candidates(scores=jaxdet.LazyScores(jax.nn.sigmoid, jnp.zeros((1, 2)))).scores.tolist()
    [[0.5, 0.5]]
    """

    function: Callable[[Array], Array]
    output: Uncast[Float[Array, "*#batch N columns"]]

    def of(self, rows: Array) -> Array:
        """The scores of some rows of `output`."""
        return self.function(at_least_float32(rows))


def _as_given(scores: Array) -> Array:
    return scores


class _Scores:
    """The field `Candidates.scores`, which reads as an array even where it holds `LazyScores`."""

    def __get__(self, candidates: "Candidates | None", _: type) -> Any:
        scores = None if candidates is None else vars(candidates)["scores"]
        return scores.of(masked(scores.output, candidates.mask)) if isinstance(scores, LazyScores) else scores  # type: ignore[union-attr]

    def __set__(self, candidates: "Candidates", scores: Any) -> None:
        vars(candidates)["scores"] = scores


class Candidates(Record):
    """The N places that may learn from an object. Each matcher reads only the fields that it needs.

    Attributes:
        anchors: `Anchors`, or `[..., N, 4]`.
        boxes: `[..., N, 4]` or rotated, the decoded predictions.
        scores: `[..., N, C]`, class probabilities. They may be given as `LazyScores`, and still read as an array.
        mask: `[..., N]`, false for candidates that are neither positive nor negative.
        image_size: `(height, width)`, or `[..., 2]`.
        keypoints: `[..., N, K, 2]`, the decoded points. A third column is passed over.
        mask_logits: `[..., N, h, w]`, the predicted instance masks.
        mask_points: `[..., P, 2]`, where to compare those with the truth's, as x and y in 0..1. By default everywhere.
    """

    _: KW_ONLY
    anchors: AnyAnchors | None = None
    boxes: Float[Array, "*#batch N 4"] | OrRotated | None = None
    scores: Uncast[Float[Array, "*#batch N C"]] | LazyScores | None = _Scores()  # type: ignore[assignment]
    mask: Bool[Array, "*#batch N"] | None = None
    image_size: ImageSize | None = None
    keypoints: Float[Array, "*#batch N keypoints coordinates"] | None = None
    mask_logits: Uncast[Float[Array, "*#batch N logit_height logit_width"]] | None = None
    mask_points: Float[Array, "*#batch P 2"] | None = None

    def scores_at(self, rows: Int[Array, "..."], by: object) -> Float[Array, "... C"]:
        """The scores of a few of one image's candidates. `by` is the matcher that needs them."""
        scores = self._lazy(by)
        return scores.of(take(scores.output, rows)).astype(self.places.dtype)

    def class_scores(self, labels: Int[Array, "..."], by: object, rows: Int[Array, "..."] | None = None) -> Array:
        """One image's scores at `[rows, labels]`, which broadcast. By default all rows, along a last axis."""
        if rows is not None:
            return jnp.vectorize(take, signature="(c),()->()")(self.scores_at(rows, by), labels)
        scores, dtype = self._lazy(by), self.places.dtype

        def of_class(label: Array) -> Array:
            column = partial(jax.lax.dynamic_index_in_dim, axis=1, keepdims=False, allow_negative_indices=False)
            if scores.function in (jax.nn.sigmoid, _as_given):
                return scores.of(masked(column(scores.output, label), self.mask)).astype(dtype)
            return column(scores.of(masked(scores.output, self.mask)), label).astype(dtype)

        return jnp.vectorize(of_class, signature="()->(n)")(labels)

    def _lazy(self, by: object) -> LazyScores:
        given = vars(self)["scores"]
        return given if isinstance(given, LazyScores) else LazyScores(_as_given, self.need("scores", by))

    def need(self, field: str, by: object) -> Any:
        """A field such as `"boxes"` or `"anchors.strides"`, or an error that says which matcher (`by`) lacks it."""
        value: Any = self if self.anchors is None else self.replace(anchors=as_anchors(self.anchors))
        for name in field.split("."):
            if (value := getattr(value, name)) is None:
                raise ValueError(f"candidates.{field}: {type(by).__name__} needs it, got None")
        return value

    def frame(self, by: object) -> ImageSize:
        """`image_size` or, failing that, what the first grid of anchors covers."""
        anchors = self.anchors
        if (
            self.image_size is None
            and isinstance(anchors, Anchors)
            and anchors.grid_sizes
            and anchors.strides is not None
        ):
            stride = anchors.strides[..., :1].max(-1, initial=0)
            return jnp.stack([cells * stride for cells in anchors.grid_sizes[0]], -1)
        return self.need("image_size", by)

    @property
    def places(self) -> Any:
        """Where the candidates are: their anchors or, if they have none, their predictions. Bare masks are nowhere."""
        if self.anchors is not None:
            return as_anchors(self.anchors).boxes
        if self.boxes is not None:
            return self.boxes
        if (shapes := self.keypoints if self.mask_logits is None else self.mask_logits) is None:
            raise ValueError("candidates: expected anchors or boxes, got neither")
        return jnp.zeros_like(shapes[..., 0, :1], at_least_float32(shapes).dtype).repeat(4, -1)

    def eligible(self) -> "Candidates":
        """Only the `places`, as anchors, with those that are masked or NaN emptied so that they overlap nothing."""
        return Candidates(anchors=masked(self.places, self.usable & ~has_nan(self.places)))

    @property
    def usable(self) -> Bool[Array, "*batch N"]:
        """`mask`, which is all true if none was given."""
        return jnp.ones(self.places.shape[:-1], bool) if self.mask is None else self.mask
