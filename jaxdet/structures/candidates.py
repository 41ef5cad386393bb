"""What a matcher chooses among."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Inexact, Int

from jaxdet._arrays.annotations import ImageSize
from jaxdet._arrays.numerics import masked
from jaxdet._arrays.record import Record
from jaxdet.boxes.geometry import has_nan


class Anchors(Record):
    """Reference boxes, ordered by level, row, column, then place in the cell.

    Attributes:
        boxes: `[..., N, 4]`. An anchor-free point is its cell's square.
        strides: `[..., N]`, the side of each anchor's cell.
        level_sizes: how many anchors each level holds.
        grid_sizes: `(rows, columns)` of each level.
    """

    boxes: Float[Array, "*#batch N 4"]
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


AnyAnchors = Anchors | Float[Array, "*#batch N 4"]
"""`Anchors`, or their boxes alone."""


def as_anchors(anchors: AnyAnchors) -> Anchors:
    """`Anchors` from either form."""
    return anchors if isinstance(anchors, Anchors) else Anchors(anchors)


class Lookup(NamedTuple):
    """Scores on demand, from a network's raw `[..., N, columns]` output.

    `scores(at, labels)` gives those of the labels, where `at(columns)` reads the table in the rows that are wanted.
    """

    table: Array
    scores: Callable[[Callable[[Array], Array], Array], Array]


class Candidates(Record):
    """The N places that may learn from an object. Each matcher reads only the fields that it needs.

    Attributes:
        anchors: `Anchors`, or `[..., N, 4]`.
        boxes: `[..., N, 4]`, the decoded predictions.
        scores: `[..., N, C]`, class probabilities.
        mask: `[..., N]`, false for candidates that are neither positive nor negative.
        image_size: `(height, width)`, or `[..., 2]`.
        logits: if `scores` are the sigmoids of some logits, those. `class_scores` then reads only what it needs of
            them.
        lookup: the same for scores that are any other function of a network's output.
    """

    _: KW_ONLY
    anchors: AnyAnchors | None = None
    boxes: Float[Array, "*#batch N 4"] | None = None
    scores: Inexact[Array, "*#batch N C"] | None = None
    mask: Bool[Array, "*#batch N"] | None = None
    image_size: ImageSize | None = None
    logits: Inexact[Array, "*#batch N C"] | None = None
    lookup: Lookup | None = None

    def replace(self, **changes: Any) -> Self:
        """A copy with the given fields changed. New `scores` displace the old `logits` and `lookup`."""
        return super().replace(**({"logits": None, "lookup": None} if "scores" in changes else {}) | changes)

    def class_scores(self, labels: Int[Array, "..."], by: object, rows: Int[Array, "..."] | None = None) -> Array:
        """One image's probabilities at `[rows, labels]`, which broadcast. By default all rows, along a last axis."""
        table = self.need("scores", by) if self.logits is None else self.logits
        table = table if self.lookup is None else self.lookup.table

        def at(columns: Array) -> Array:
            values = table.at[slice(None) if rows is None else rows, columns].get(mode="clip").astype(self.places.dtype)
            return jnp.moveaxis(values, 0, -1) if rows is None else values

        if self.lookup is not None:
            return self.lookup.scores(at, labels)
        return at(labels) if self.logits is None else jax.nn.sigmoid(at(labels))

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
    def places(self) -> Float[Array, "*batch N 4"]:
        """Where the candidates are: their anchors or, if they have none, their predictions."""
        if self.anchors is not None:
            return as_anchors(self.anchors).boxes
        if self.boxes is None:
            raise ValueError("candidates: expected anchors or boxes, got neither")
        return self.boxes

    def eligible(self) -> "Candidates":
        """Only the `places`, as anchors, with those that are masked or NaN emptied so that they overlap nothing."""
        return Candidates(anchors=masked(self.places, self.usable & ~has_nan(self.places)))

    @property
    def usable(self) -> Bool[Array, "*batch N"]:
        """`mask`, which is all true if none was given."""
        return jnp.ones(self.places.shape[:-1], bool) if self.mask is None else self.mask
