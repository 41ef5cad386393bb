"""The first and last steps of every loss, which give them all one meaning of masks, weights and NaN."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import count, masked, nan_where
from jaxdet._arrays.record import Record, stored_fields
from jaxdet._arrays.rows import RowFunction, Rows, run_rows
from jaxdet._cpu.sums import summed
from jaxdet.boxes.overlap import iou
from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.matchers.assignment import Assignment, Matcher, match, over_objects
from jaxdet.structures.candidates import Anchor, Anchors, Candidates, as_anchors
from jaxdet.structures.detections import Selection
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss, Term
from jaxdet.supervision.strips import Strips
from jaxdet.supervision.sums import holds_nan, sum_of_few, sum_of_many
from jaxdet.supervision.target import Target
from jaxdet.typing import AnyBoxes, CandidateMask, ClassLoss, ImageSize, ImageWeights, SoftmaxWeights

LEAST_QUALITY = 1e-6
"""An object whose positives all have less teaches nothing, and counts as unmatched."""
_MASKS = 3, jnp.bool_  # The rank and type of the truth's, which the sums themselves close over.


class Supervision(Record):
    """Matched candidates, and the sums that a loss is made of. `supervise` makes it.

    Each `over_...` method gives a sum for every image. It calls your function as `function(target, *rows)` on one
    candidate at a time, with that candidate's `Target` and its row of each `[..., N, *rest]` array. The function
    returns a number, or a tuple or dict of them. Further keywords are arrays with a value for each image, and reach it
    under the same names. It may close over anything but a batched array.

    Rows arrive in float32 or wider. A row that a sum leaves out cannot reach its gradient, but a NaN in any row that is
    not masked makes its image's sum NaN.

    Attributes:
        assignment: the matcher's verdict.
        quality: `[..., N]`, the class targets. They are the assignment's, but for `with_quality`.
        truth: the objects, with zeros for padding in all but `instance_masks`, which are not copied.
        anchors: the candidates' anchors or, if they have none, their boxes.
        mask: `[..., N]`, false for candidates that are masked or whose image has weight 0.
        image_size: the candidates'.
        class_weights: as given to `supervise`.
        image_weights: as given to `supervise`.
        classes: C, or 0 if the candidates had no scores.
    """

    assignment: Assignment
    quality: Float[Array, "*#batch N"]
    truth: GroundTruth
    anchors: Anchors
    mask: CandidateMask
    image_size: ImageSize | None
    class_weights: SoftmaxWeights
    image_weights: ImageWeights
    classes: int

    @property
    def positive(self) -> Bool[Array, "*batch N"]:
        """The candidates that learn an object."""
        return self.assignment.positive

    @property
    def counted(self) -> Bool[Array, "*batch N"]:
        """The positives and the negatives: all candidates that are not ignored."""
        return self.assignment.positive | self.assignment.negative

    @property
    def positives(self) -> Int[Array, " *batch"]:
        """How many positives each image has."""
        return count(self.positive)

    @property
    def objects(self) -> Int[Array, " *batch"]:
        """How many objects each image has, other than crowds."""
        return count(self.truth.countable)

    @property
    def pairs(self) -> Int[Array, " *batch"]:
        """A set loss's divisor: each image's objects, or its positives where groups of queries make those more."""
        return jnp.maximum(self.objects, self.positives)

    def over_positives[T](self, function: Callable[..., T], *rows: Any, **per_image: Any) -> T:
        """The sum over the positives, however many there are. Time and memory follow their number."""
        return self.over_sample(self.positive, function, *rows, **per_image)

    def over_sample[T](
        self, chosen: Bool[Array, "*batch N"], function: Callable[..., T], *rows: Any, **per_image: Any
    ) -> T:
        """The sum over a few `chosen` candidates, such as the positives and the hard negatives."""
        return self._sum(sum_of_few, chosen & self.counted, function, rows, per_image)

    def over_pixels[T](
        self, function: Callable[..., T], features: Float[Array, "*batch h w D"], *rows: Any, **per_image: Any
    ) -> T:
        """The sum over the positives, and over the pixels of a map that lie in each one's object's box.

        It calls `function(target, covered, pixel, *rows)`, where `covered` is the object's instance mask at the
        pixel's centre, from 0 to 1, and `pixel` is the `[D]` features there. The map spans the candidates'
        `image_size`. Time follows the boxes' heights, and no mask is made for any candidate.
        """
        rank, dtype, size = self.quality.ndim - 1, self.quality.dtype, self.image_size
        if size is None:
            raise ValueError("candidates.image_size: expected it, to place boxes on the map, got None")
        if jnp.ndim(features) != rank + 3:
            raise ValueError(f"features: expected {rank} batch axes and then [h, w, D], got {jnp.shape(features)}")
        strips = Strips.of(features)
        chosen = strips.touched(self.assignment.gather(self.truth).boxes, size) & self.positive[..., None, :]

        def of_strip(target: Target, *rows: Any, _strip: tuple[Array, Array], **named: Any) -> T:
            inside, covered = strips.under(target, _strip[0])
            each = jax.vmap(lambda covered, pixel: function(target, covered, pixel, *rows, **named))
            results = each(covered, _strip[1].astype(dtype))
            return jax.tree.map(lambda result: masked(result, inside).sum(0), results)

        own, rows, per_image = jax.tree.map(lambda leaf: jnp.expand_dims(leaf, rank), (self, rows, per_image))
        schedule, keywords = partial(sum_of_few, parts=strips.number), per_image | {"_strip": strips.cut(features)}
        sums = own._sum(schedule, chosen, of_strip, rows, keywords, in_parts=True)
        unsound = nan_where(holds_nan(features, rank, None) & self.counted.any(-1), dtype)
        return jax.tree.map(lambda of_strips: of_strips.sum(-1) + unsound, sums)

    def over_negatives[T](self, function: Callable[..., T], *rows: Any, **per_image: Any) -> T:
        """The sum over the negatives."""
        return self._sum(sum_of_many, self.assignment.negative, function, rows, per_image)

    def over_candidates[T](self, function: Callable[..., T], *rows: Any, **per_image: Any) -> T:
        """The sum over the positives and the negatives."""
        return self._sum(sum_of_many, self.counted, function, rows, per_image)

    def over_classes(self, loss: ClassLoss, logits: Float[Array, "*batch N C"]) -> Float[Array, " *batch"]:
        """The sum of an elementwise `loss(logits, targets)` over those and all classes, each at its class's weight.

        No one-hot target is built, nor any other array of the logits' size but their gradient.
        """
        if not self.classes:
            raise ValueError("candidates.scores: expected them, since they tell how many classes there are, got None")
        if jnp.shape(logits)[-1:] != (self.classes,):
            raise ValueError(f"logits: expected shape [..., N, {self.classes}], got {jnp.shape(logits)}")

        def of_row(target: Target, row: Array) -> Array:
            return summed(target.class_weights * loss(row, target.scores), true=target.index >= 0)

        return self.over_candidates(of_row, logits)

    @compiled
    def with_quality(self, quality: Float[Array, "*#batch N"]) -> "Supervision":
        """The same with other class targets for the positives, such as their IoUs. They are held constant."""
        return self.replace(quality=masked(jax.lax.stop_gradient(quality), self.positive))

    @compiled
    def with_iou_targets(self, boxes: AnyBoxes | None = None) -> "Supervision":
        """`with_quality` of each positive's IoU with its object. By default the boxes are those of `anchors`."""
        boxes = jax.lax.stop_gradient(self.anchors.boxes if boxes is None else boxes)
        return self.with_quality(iou(boxes, self.assignment.gather(self.truth).boxes))

    @compiled
    def only(self, sample: Selection) -> "Supervision":
        """The same with all candidates ignored but those of a sample."""

        def one_image(like: Array, sample: Selection) -> Array:
            return jnp.zeros_like(like).at[masked(sample.index, sample.mask, len(like))].set(True, mode="drop")

        kept = per_image(one_image, self.quality.ndim - 1, self.positive, sample)
        assignment, quality = jax.tree.map(lambda leaf: masked(leaf, kept), (self.assignment, self.quality))
        return self.replace(assignment=assignment, quality=quality)

    def loss(self, **terms: Term) -> Loss:
        """The `Loss` of these terms, whose sums and normalisers are those of each image.

        It weighs the images and counts the objects. A real label outside `0..C-1` makes its image's sums NaN.
        """
        truth, assignment, dtype = self.truth, self.assignment, self.quality.dtype
        unknown = (truth.labels < 0) | ((truth.labels >= self.classes) & (self.classes > 0))
        unsound = nan_where((truth.mask & unknown).any(-1), dtype)
        weight = jnp.ones(self.quality.shape[:-1], dtype) * (1 if self.image_weights is None else self.image_weights)

        def weighed(name: str, term: Term) -> Term:
            if not isinstance(term, Term) or jnp.ndim(term.sum) != weight.ndim:
                got = jnp.shape(term.sum) if isinstance(term, Term) else type(term).__name__
                raise ValueError(f"{name}: expected a Term with a sum for each image of {weight.shape}, got {got}")
            return term.replace(
                sum=weight * (term.sum + unsound), normalizer=weight * jnp.asarray(term.normalizer, dtype)
            )

        taught = over_objects("max", assignment.quality, assignment, truth) >= LEAST_QUALITY
        objects, positives, unmatched = jnp.broadcast_arrays(
            self.objects, self.positives, count(truth.countable & ~taught)
        )
        parts = {name: weighed(name, term) for name, term in terms.items()}
        return Loss(parts, assignment=assignment, objects=objects, positives=positives, unmatched=unmatched)

    def _sum[T](
        self,
        schedule: Any,
        chosen: Array,
        function: Callable[..., T],
        rows: tuple,
        keywords: dict,
        *,
        in_parts: bool = False,
    ) -> T:
        dtype, (*batch, n) = self.quality.dtype, self.quality.shape
        rows, keywords = _with_batch_axes("rows", rows, (*batch, n)), _with_batch_axes("keywords", keywords, (*batch,))

        def of_row(row: Any, image: Any, masks: Any = None) -> T:
            (index, positive, quality, anchor, strides, own), (truth, size, weights, named) = row, image
            box, label = (masked(leaf, positive) for leaf in take((truth.boxes, truth.labels), index))
            weights = jnp.ones(max(self.classes, 1), dtype) if weights is None else weights
            anchor = Anchor(anchor, strides=strides)
            target = Target(positive, box, label, index, quality, anchor, size, weights, self.classes, truth, masks)
            own = jax.tree.map(lambda leaf: leaf.astype(dtype) if _is_float(leaf) else leaf, own)
            results = jax.tree.map(lambda result: jnp.asarray(result, dtype), function(target, *own, **named))
            if shapes := [result.shape for result in jax.tree.leaves(results) if result.ndim]:
                raise ValueError(f"function: expected it to return numbers for one candidate, got shape {shapes[0]}")
            return results

        per_row = self.assignment.index, self.positive, self.quality, self.anchors.boxes, self.anchors.strides, rows
        shared = self.truth.replace(instance_masks=None), self.image_size, self.class_weights, keywords
        batched = [(*batch, size) for size in (n, self.truth.mask.shape[-1])] if batch else []
        options: dict = {"large": self.truth.instance_masks, "in_parts": in_parts}
        sums = run_rows(partial(_checked, schedule, batched), of_row, chosen, per_row, shared, **options)
        unsound = [
            nan_where(holds_nan(own, len(batch), self.mask), dtype) for own in jax.tree.leaves(rows) if _is_float(own)
        ]
        return jax.tree.map(lambda own: sum(unsound, own), sums)


@compiled
def supervise(
    matcher: Matcher,
    candidates: Candidates,
    truth: GroundTruth,
    *,
    class_weights: SoftmaxWeights = None,
    image_weights: ImageWeights = None,
) -> Supervision:
    """Match the candidates with the objects, as the first step of a loss. No gradient passes through the matching.

    Args:
        matcher: any matcher, or an `Assignment`.
        candidates: their `scores` also tell C, and only a loss with no class term can do without them. Nothing is
            computed for a field that the matcher does not read.
        truth: the objects.
        class_weights: `[..., C]`, or `[..., C+1]` to weigh a softmax's background too.
        image_weights: `[...]`. An image of weight k counts as k copies, and one of weight 0 is left out altogether.

    >>> anchors, logits = jaxdet.point_anchors((8, 16), [8]), jnp.zeros((1, 2, 3))
    >>> truth = jaxdet.GroundTruth.from_lists([[[0, 0, 8, 8]]], [[2]])
    >>> candidates = jaxdet.Candidates(anchors=anchors, scores=jax.nn.sigmoid(logits))
    >>> matched = jaxdet.supervise(jaxdet.FCOSMatcher(), candidates, truth)
    >>> errors = matched.over_classes(lambda logits, targets: (logits - targets) ** 2, logits)
    >>> float(matched.loss(squares=jaxdet.Term(errors, matched.positives)).total)
    1.0
    """
    classes = 0 if candidates.scores is None else candidates.need("scores", matcher).shape[-1]
    mask, counted = candidates.mask, truth.mask
    if classes and class_weights is not None and class_weights.shape[-1] not in (classes, classes + 1):
        expected = f"[..., {classes}], or [..., {classes + 1}] for a softmax"
        raise ValueError(f"class_weights: expected shape {expected}, got {class_weights.shape}")
    if image_weights is not None:
        counted = image_weights[..., None] != 0
        mask = candidates.usable & counted
    truth, given = truth.keep(counted).replace(instance_masks=truth.instance_masks), stored_fields(candidates)
    zeroed = {
        name: masked(given[name], mask)
        for name in ("boxes", "scores")
        if isinstance(given[name], jax.Array | RotatedBoxes)
    }
    candidates = candidates.replace(mask=mask, **zeroed)
    assignment = match(matcher, candidates, truth)
    anchors = as_anchors(jax.lax.stop_gradient(candidates.places) if candidates.anchors is None else candidates.anchors)
    shared = candidates.image_size, class_weights, image_weights
    return Supervision(assignment, assignment.quality, truth, anchors, mask, *shared, classes)


def _checked(schedule: Any, batched: list[tuple[int, ...]], function: RowFunction, rows: Rows) -> list[Array]:
    """Run the schedule, unless the function closed over an array whose first axes are among the `batched`."""
    for shape in (jnp.shape(own) for own in rows.constants if (jnp.ndim(own), jnp.result_type(own)) != _MASKS):
        if any(shape[: len(axes)] == axes for axes in batched):
            raise ValueError(
                f"function: expected it to close over no batched array, got one of shape {shape}. Pass a row for each "
                "candidate by position, and a value for each image by keyword."
            )
    return schedule(function, rows)


def _is_float(array: Array) -> bool:
    return jnp.issubdtype(array.dtype, jnp.floating)


def _with_batch_axes[T](name: str, tree: T, leading: tuple[int, ...]) -> T:
    """`tree` as arrays, whose first axes must be these, or 1 for a batch axis."""
    tree, batch = jax.tree.map(jnp.asarray, tree), len(leading) - (name == "rows")
    for shape in (leaf.shape for leaf in jax.tree.leaves(tree)):
        fits = all(
            a == b or (axis < batch and 1 in (a, b)) for axis, (a, b) in enumerate(zip(shape, leading, strict=False))
        )
        if len(shape) < len(leading) or not fits:
            raise ValueError(f"{name}: expected arrays whose first axes are {leading}, got {shape}")
    return tree
