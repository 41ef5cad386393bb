"""Masks at sampled points (Kirillov et al. 2020), or on another grid. A point is x and y as fractions of the image."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from jaxdet._arrays.annotations import Secondary, Uncast
from jaxdet._arrays.batching import per_image, per_image_pooled, take
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import indices, packed, tent
from jaxdet._arrays.platform import by_platform
from jaxdet._arrays.random import Keys, image_keys
from jaxdet._arrays.ranking import largest
from jaxdet._arrays.sparse import map_wanted
from jaxdet.structures.truth import GroundTruth

Mask = Secondary[Uncast[Shaped[Array, "*#batch h w"]]]
Points = Float[Array, "*#batch P 2"]


@compiled
def random_points(key: Keys, truth: GroundTruth, points: int) -> Float[Array, "*batch P 2"]:
    """So many uniform points for each image of the truth, from one key or from a key for each.

    Args:
        key: one, or one for each image.
        truth: gives the batch axes.
        points: how many for each image.
    """
    check_at_least(0, points=points)
    batch = truth.mask.shape[:-1]
    draws = per_image(lambda key: jax.random.uniform(key, (points, 2), jnp.float32), len(batch), image_keys(key, batch))
    return draws.astype(truth.boxes.dtype)


@compiled
def sample_mask(mask: Mask, points: Points) -> Float[Array, "*batch P"]:
    """A `[..., h, w]` mask, or its logits, at `[..., P, 2]` points: bilinear, and fading to 0 past the edge.

    Args:
        mask: `[..., h, w]`.
        points: `[..., P, 2]`: x and y, in fractions of the image.

    >>> jaxdet.sample_mask([[False, True]], [[0.25, 0.5], [0.5, 0.5], [1.0, 0.5]]).tolist()
    [0.0, 0.5, 0.5]
    """
    return per_image(sampled, mask.ndim - 2, mask, points)


@compiled
def uncertain_points(
    logits: Secondary[Uncast[Float[Array, "*#batch N h w"]]],
    points: Points,
    k: int,
    *,
    mask: Bool[Array, "*#batch N"] | None = None,
) -> Int[Array, "*batch N k"]:
    """For each mask, the numbers of the `k` points at which its logits are nearest to 0, in rising order.

    Args:
        logits: `[..., N, h, w]`.
        points: `[..., P, 2]`, for all the masks of an image.
        k: at most P. Ties go to the earlier point.
        mask: `[..., N]`, false for masks that need none, such as the negatives'. They get zeros, and take no time.

    >>> jaxdet.uncertain_points([[[9.0, -1.0]]], [[0.25, 0.5], [0.75, 0.5]], 1).tolist()
    [[1]]
    """
    check_at_least(0, k=k)
    if k > (total := points.shape[-2]):
        raise ValueError(f"k: expected at most the {total} points, got {k}")
    n = logits.shape[-3]

    def one_image(logits: Array, first: Array, points: Array, mask: Array | None) -> Array:
        def one_mask(row: Array) -> Array:
            chosen = largest(-abs(sampled(take(logits, row), points)), jnp.ones(total, bool), jnp.int32(k))
            return packed(jnp.zeros(k, jnp.int32), indices(total), chosen)

        wanted, at_once = jnp.ones(n, bool) if mask is None else mask, by_platform(cpu=1, accelerator=32)
        return map_wanted(one_mask, wanted, at_once, first + indices(n), data=(logits, points))

    return per_image_pooled(one_image, logits.ndim - 3, *jax.lax.stop_gradient((logits, points, mask)))


@compiled
def resize_masks(masks: Float[Array, "*#batch h w"], size: tuple[int, int]) -> Float[Array, "*batch H W"]:
    """Masks' logits or probabilities at another `(height, width)`, bilinearly. Resize first, and threshold after.

    Args:
        masks: `[..., h, w]`, as floats.
        size: the new `(height, width)`.

    >>> jaxdet.resize_masks([[0, 4]], (1, 4)).tolist()
    [[0.0, 1.0, 3.0, 4.0]]
    """
    check_at_least(1, size=size)
    return per_image(lambda mask: jax.image.resize(mask, size, "linear"), masks.ndim - 2, masks)


def sampled(image: Shaped[Array, "h w"], points: Float[Array, "P 2"]) -> Float[Array, " P"]:
    """`sample_mask` for one mask."""
    (height, width), table = image.shape, image.ravel()

    def along(fraction: Array, size: int) -> tuple[Array, Array, Array]:
        """The first of two neighbouring pixels for each point, and the weights of both."""
        place = fraction * size - 0.5
        pixel = jnp.floor(place).clip(0, max(size - 2, 0))
        return pixel.astype(jnp.int32), tent(place - pixel), tent(place - pixel - 1) * min(size - 1, 1)

    (x, left, right), (y, upper, lower) = along(points[:, 0], width), along(points[:, 1], height)
    # The barrier keeps this arithmetic out of the gathers, where it would not be vectorised.
    corner, left, right, upper, lower = jax.lax.optimization_barrier((y * width + x, left, right, upper, lower))
    a, b, c, d = (take(table, corner + step).astype(points.dtype) for step in (0, 1, width, width + 1))
    return upper * (left * a + right * b) + lower * (left * c + right * d)
