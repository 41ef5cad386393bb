"""D-FINE's boxes: a distribution for how far each edge of a reference box moves."""

from dataclasses import KW_ONLY

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.annotations import Scalar, Uncast
from jaxdet._arrays.batching import per_image
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import at_least_float32
from jaxdet._arrays.record import Record
from jaxdet.boxes.formats import convert_boxes
from jaxdet.typing import Boxes


class Edges(Record):
    """Distributions over bins that are fine near "stay" and coarse far from it (Peng et al. 2025).

    Boxes here are `(cx, cy, w, h)`, in any one unit.

    Attributes:
        logits: `[..., N, 4, bins]`, for the left, top, right and bottom. The paper has 33 bins.
        references: `[..., N, 4]`, the boxes that every layer refines.
        aux_logits: `[..., K, N, 4, bins]`, the earlier layers'. Only a loss reads them.
        reach: the released code's `up`. The outermost bins move an edge by twice this many sides.
        curvature: its `reg_scale`. The larger it is, the finer the middle bins are.

    >>> edges = jaxdet.Edges(jnp.zeros((1, 4, 5)), jnp.array([[4.0, 4, 2, 2]]))
    >>> edges.shifts().tolist(), edges.boxes().tolist()
    ([-1.0, -0.5, 0.0, 0.5, 1.0], [[4.0, 4.0, 2.0, 2.0]])
    """

    logits: Uncast[Float[Array, "*#batch N 4 bins"]]
    references: Float[Array, "*#batch N 4"]
    _: KW_ONLY
    aux_logits: Uncast[Float[Array, "*#batch K N 4 bins"]] | None = None
    reach: Scalar = 0.5
    curvature: Scalar = 4.0

    @compiled
    def shifts(self) -> Float[Array, " bins"]:
        """How far each bin moves an edge outwards, in sides of the reference: the paper's weighting function."""
        half, odd = divmod(self.logits.shape[-1], 2)
        if not odd or half < 2:
            raise ValueError(f"logits: expected an odd number of bins, from 5 up, got {self.logits.shape}")
        steps = jnp.linspace(0, 1, half, dtype=self.references.dtype)
        outwards = jnp.append(((1 + self.reach * self.curvature) ** steps - 1) / self.curvature, 2 * self.reach)
        return jnp.concatenate([-outwards[:0:-1], outwards])

    @compiled
    def boxes(self) -> Boxes:
        """`[..., N, 4]`, the references with each edge moved by its distribution's mean."""
        shifts = self.shifts()

        def one(logits: Array, reference: Array) -> Array:
            moves = (jax.nn.softmax(at_least_float32(logits)) * shifts[None]).sum(-1)
            return convert_boxes(reference, "cxcywh", "xyxy") + moves * _outwards(reference)

        return convert_boxes(per_image(one, self.references.ndim - 1, self.logits, self.references), "xyxy", "cxcywh")

    @compiled
    def positions(self, boxes: Boxes) -> Float[Array, "*batch N 4"]:
        """Where these boxes' edges lie among the bins: 2.25 is a quarter of the way from bin 2 to bin 3.

        An edge out of reach gets the outermost bin. No gradient passes.
        """
        shifts = self.shifts()

        def one(box: Array, reference: Array) -> Array:
            ours, theirs = (convert_boxes(own, "cxcywh", "xyxy") for own in (reference, box))
            moves = (theirs - ours) / _outwards(jnp.where(reference == 0, 1e-16, reference))
            return ((moves[:, None] - shifts[None, :-1]) / jnp.diff(shifts)[None]).clip(0, 1).sum(-1)

        return jax.lax.stop_gradient(per_image(one, boxes.ndim - 1, *jax.lax.stop_gradient((boxes, self.references))))


def _outwards(reference: Float[Array, "4"]) -> Float[Array, "4"]:
    return jnp.concatenate([-reference[2:], reference[2:]])
