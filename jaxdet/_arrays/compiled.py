"""The decorator behind every public array function."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np

from jaxdet._arrays.annotations import is_behaviour, is_static
from jaxdet._arrays.checks import conform

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F, refine: Callable[[dict[str, Any]], dict[str, Any]] = lambda _: {}) -> F:
    """Jit `function`, and hold its arguments to their annotations (see `jaxdet._arrays.annotations`).

    An argument annotated as a `Callable` or a `Protocol` may be a pytree, whose arrays are traced, or any other object.
    Where one argument decides the shape of another, `refine` maps the arguments to the annotations that then hold.
    """
    signature = inspect.signature(function)
    annotations = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    callables = [name for name in annotations if name == "self" or is_behaviour(annotations[name])]

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = {name: _thawed(value) if name in callables else value for name, value in bound.arguments.items()}
        return function(**conform(values, annotations | refine(values)))

    jitted = jax.jit(checked, static_argnames=[name for name in annotations if is_static(annotations[name])])
    if not callables:
        return cast(F, jitted)
    positions = {list(annotations).index(name) for name in callables}

    @functools.wraps(function)
    def with_callables(*args: Any, **kwargs: Any) -> Any:
        return jitted(
            *(_frozen(value) if position in positions else value for position, value in enumerate(args)),
            **{name: _frozen(value) if name in callables else value for name, value in kwargs.items()},
        )

    return cast(F, with_callables)


@jax.tree_util.register_static
class _Opaque:
    """Carries a leaf that is no array through `jit`, as part of the cache key."""

    def __init__(self, value: Any) -> None:
        self.value = self.key = value
        try:
            hash(value)
        except TypeError:
            self.key = id(value)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Opaque) and self.key == other.key


def _frozen(tree: Any) -> Any:
    traceable = (jax.Array, np.ndarray, np.generic, float)
    return jax.tree.map(lambda leaf: leaf if isinstance(leaf, traceable) else _Opaque(leaf), tree)


def _thawed(tree: Any) -> Any:
    def is_opaque(node: Any) -> bool:
        return isinstance(node, _Opaque)

    return jax.tree.map(lambda leaf: leaf.value if is_opaque(leaf) else leaf, tree, is_leaf=is_opaque)
