"""A function under test, and one way to look at whatever it returns."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdet.matchers.assignment import Assignment
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.testing.scene import Scene


@dataclass(frozen=True)
class Subject:
    """A function under test.

    Attributes:
        name: for messages.
        call: from a `Scene` with any batch axes to arrays or containers with the same batch axes.
        masks: whether `call` passes the candidates' mask on, so that what lies under it must have no effect.
        grids: `(rows, columns)` of each level of anchors.
        smooth: for finite differences, the same call with nothing held constant. False if there is none.
        relaxed: whether it is a matcher through which gradients are meant to pass.
        solves: whether it finds an optimum, so that its choice among ties is merely deterministic.
        widens: whether it takes floats, so that float64 in means float64 out.
        classes: whether it is a loss that knows C, and so can tell that a label is too large.
        weighted: whether it is a loss to which `call` passes on the scene's `class_weights` and `image_weights`.
    """

    name: str
    call: Callable[[Scene], Any]
    _: KW_ONLY
    masks: bool = True
    grids: tuple[tuple[int, int], ...] = ((4, 4), (2, 2))
    smooth: Callable[[Scene], Any] | bool = True
    relaxed: bool = False
    solves: bool = False
    widens: bool = True
    classes: bool = True
    weighted: bool = False

    @cached_property
    def scene(self) -> Scene:
        """The ordinary input."""
        return Scene.random(self.grids)

    @cached_property
    def returns(self) -> type:
        """The type of the result."""
        return type(jax.eval_shape(self.call, self.scene))

    @cached_property
    def run(self) -> Callable[[Scene], tuple[Any, dict[str, Array]]]:
        """`differentiate`, jitted."""
        return jax.jit(self.differentiate)

    @cached_property
    def expected(self) -> tuple[Any, dict[str, np.ndarray]]:
        """What `run` gives on the ordinary input."""
        return jax.device_get(self.run(self.scene))

    def observe(self, scene: Scene, axis_name: str | None = None) -> tuple[Array, Any]:
        """A number that depends on the whole result, and the result in a form that ignores which slots hold objects."""
        result = self.call(scene)
        view = _view(result, scene.truth)
        if isinstance(result, Loss):
            return (result.psum(axis_name) if axis_name else result).total, view
        floats = [leaf for leaf in jax.tree.leaves(view) if jnp.issubdtype(leaf.dtype, jnp.floating)]
        number = sum((jnp.sin(leaf).sum().astype(scene.raw.dtype) for leaf in floats), jnp.zeros((), scene.raw.dtype))
        return (jax.lax.psum(number, axis_name) if axis_name and floats else number), view

    def differentiate(self, scene: Scene, observe: Any = None) -> tuple[Any, dict[str, Array]]:
        """`observe`, and the gradient of its number in the predictions."""
        observe = observe or self.observe
        return jax.value_and_grad(lambda changed: observe(scene.replace(**changed)), has_aux=True)(scene.predictions)


def assert_same(actual: Any, expected: Any, what: str, tolerance: float = 2e-5) -> None:
    """Hold two pytrees equal: floats to within `tolerance` of their largest value, and finite."""
    for (path, a), b in zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        bound = tolerance * max(np.abs(b).max(initial=0), 1) if b.dtype.kind == "f" else 0
        message = f"{what}: {jax.tree_util.keystr(path)}"
        np.testing.assert_allclose(a, b, rtol=0, atol=bound, equal_nan=False, err_msg=message, strict=True)


def assert_finite(tree: Any, what: str) -> None:
    """Hold every number in a pytree finite."""
    for path, leaf in jax.tree.leaves_with_path(tree):
        assert np.isfinite(leaf).all(), f"{what}: {jax.tree_util.keystr(path)} is not finite"


def _view(result: Any, truth: GroundTruth) -> Any:
    def one(part: Any) -> Any:
        match part:
            case Loss():
                sums = {name: (term.sum, term.normalizer) for name, term in part.parts.items()}
                counts = {"objects": part.objects, "positives": part.positives, "unmatched": part.unmatched}
                return {"parts": sums, **counts, "assignment": one(part.assignment)}
            case Assignment():
                target = part.gather(truth)
                return {"positive": part.positive, "negative": part.negative, "quality": part.quality, "target": target}
            case GroundTruth():
                return jax.tree.map(lambda leaf: leaf.sum(part.mask.ndim - 1), part.keep(part.mask))
        return part

    return jax.tree.map(one, result, is_leaf=lambda node: isinstance(node, Loss | Assignment | GroundTruth))
