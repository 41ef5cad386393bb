"""Object keypoint similarity, COCO's counterpart of the IoU for sets of points."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real
from numpy.typing import NDArray

from jaxdet._arrays.annotations import Secondary
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import masked, safe_divide

Points = Float[Array, "*#batch keypoints coordinates"]
Keypoints = Float[Array, "*#batch keypoints 3"]
Area = Float[Array, " *#batch"]
Sigmas = Secondary[Real[Array, " keypoints"]] | None

_PERSON = np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000


def usual_sigmas(keypoints: int) -> NDArray[np.float64]:
    """COCO's for a person's 17 points. Any other number of points each get their mean, 0.067."""
    return _PERSON if keypoints == len(_PERSON) else np.full(keypoints, _PERSON.mean().round(3))


@compiled
def oks(points: Points, keypoints: Keypoints, area: Area, *, sigmas: Sigmas = None) -> Float[Array, " *batch"]:
    """The mean of `exp(−d² / (8·σ²·area))` over an object's labelled keypoints, or 0 if it has none.

    Args:
        points: `[..., K, 2]`, the predictions. A third column is passed over.
        keypoints: `[..., K, 3]`, the truth's.
        area: `[...]`, the object's.
        sigmas: `[K]`, how far annotators scatter round each point, as a share of the object's size. By default COCO's
            for 17 points, and otherwise their mean, 0.067.

    >>> jaxdet.oks([[0, 0], [90, 0], [5, 5]], [[0, 0, 2], [0, 0, 1], [0, 0, 0]], 100).item()
    0.5
    """
    if points.shape[-1] not in (2, 3):
        raise ValueError(f"points: expected shape [..., K, 2] or [..., K, 3], got {points.shape}")
    sigmas = jnp.asarray(usual_sigmas(points.shape[-2]), points.dtype) if sigmas is None else sigmas
    labelled = keypoints[..., 2] > 0
    dx, dy = (masked(points[..., axis] - keypoints[..., axis], labelled) for axis in (0, 1))
    spread = 8 * jnp.expand_dims(sigmas, range(area.ndim)) ** 2 * jnp.maximum(area, 1e-12)[..., None]
    closeness = masked(jnp.exp(-(dx**2 + dy**2) / spread), labelled)
    return safe_divide(closeness.sum(-1), labelled.astype(points.dtype).sum(-1))


@compiled
def oks_loss(points: Points, keypoints: Keypoints, area: Area, *, sigmas: Sigmas = None) -> Float[Array, " *batch"]:
    """`1 − oks` (Maji et al. 2022). It is 0 for an object with no labelled keypoint.

    Args:
        points: `[..., K, 2]`, the predictions. A third column is passed over.
        keypoints: `[..., K, 3]`, the truth's.
        area: `[...]`, the object's.
        sigmas: `[K]`, as for `oks`.
    """
    return masked(1 - oks(points, keypoints, area, sigmas=sigmas), (keypoints[..., 2] > 0).any(-1))
