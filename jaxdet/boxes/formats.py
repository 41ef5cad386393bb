"""Conversion among box formats."""

from typing import Literal

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet._arrays.compiled import compiled

BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx"]


@compiled
def convert_boxes(boxes: Float[Array, "*#batch 4"], source: BoxFormat, target: BoxFormat) -> Float[Array, "*batch 4"]:
    """Rewrite boxes in another format.

    Args:
        boxes: `[..., 4]` in the `source` format.
        source: `"xyxy"` (corners), `"xywh"` (top left and size), `"cxcywh"` (centre and size) or `"yxyx"`.
        target: one of the same.

    >>> jaxdet.convert_boxes(jnp.array([0, 0, 2, 2]), "xyxy", "cxcywh")
    Array([1., 1., 2., 2.], dtype=float32)
    """
    if source == target:
        return boxes
    first, second = boxes[..., :2], boxes[..., 2:]
    # Sizes that were given are passed on as they are: a trip through the corners would round them.
    match source:
        case "xyxy":
            low, high, size = first, second, second - first
        case "yxyx":
            low, high, size = first[..., ::-1], second[..., ::-1], (second - first)[..., ::-1]
        case "xywh":
            low, high, size = first, first + second, second
        case "cxcywh":
            low, high, size = first - second / 2, first + second / 2, second
    halves = {
        "xyxy": (low, high),
        "yxyx": (low[..., ::-1], high[..., ::-1]),
        "xywh": (low, size),
        "cxcywh": ((low + high) / 2, size),
    }
    return jnp.concatenate(halves[target], axis=-1)
