"""The decorator behind every public array function."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np

from jaxdet._arrays.annotations import holds_static_tuple, is_behaviour, is_static
from jaxdet._arrays.checks import conform
from jaxdet._arrays.record import as_tuples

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
    # What jit cannot take as it is: code, and a list where a static tuple is meant.
    adapters: dict[str, Callable[[Any], Any]] = {
        name: as_tuples for name in annotations if holds_static_tuple(annotations[name])
    }
    adapters |= dict.fromkeys(callables, _frozen)
    if not adapters:
        return cast(F, jitted)
    by_position = {place: adapters[name] for place, name in enumerate(annotations) if name in adapters}

    @functools.wraps(function)
    def adapted(*args: Any, **kwargs: Any) -> Any:
        return jitted(
            *(by_position[place](value) if place in by_position else value for place, value in enumerate(args)),
            **{name: adapters[name](value) if name in adapters else value for name, value in kwargs.items()},
        )

    return cast(F, adapted)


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
