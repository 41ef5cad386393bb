"""The decorator behind every public array function."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import jax
import numpy as np

from jaxdet._arrays.annotations import holds_static_tuple, is_open_ended, is_static
from jaxdet._arrays.checks import conform
from jaxdet._arrays.record import as_tuples

F = TypeVar("F", bound=Callable[..., Any])
_TRACEABLE = (jax.Array, np.ndarray, np.generic, float)


def compiled(function: F, refine: Callable[[dict[str, Any]], dict[str, Any]] = lambda _: {}) -> F:
    """Jit `function`, and hold its arguments to their annotations (see `jaxdet._arrays.annotations`).

    A `Callable`, `Protocol` or `TypeVar` argument may be a pytree, whose arrays are traced, or any other object.
    Where one argument decides the shape of another, `refine` maps the arguments to the annotations that then hold.
    """
    signature = inspect.signature(function)
    annotations = {name: parameter.annotation for name, parameter in signature.parameters.items()}

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = {name: _thawed(value) for name, value in bound.arguments.items()}
        return function(**conform(values, annotations | refine(values)))

    jitted = jax.jit(checked, static_argnames=[name for name in annotations if is_static(annotations[name])])
    # What jit cannot take as it is: code, the caller's own classes, and a list where a static tuple is meant.
    adapters: dict[str, Callable[[Any], Any]] = {
        name: as_tuples for name in annotations if holds_static_tuple(annotations[name])
    }
    adapters |= {name: _frozen for name in annotations if name == "self" or is_open_ended(annotations[name])}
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
    """Carries what is no array through `jit`, as part of the cache key."""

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


class _Frozen(NamedTuple):
    """A caller's object, taken apart for `jit`."""

    leaves: list[Any]
    structure: _Opaque
    classes: _Opaque  # The structures of two `register_dataclass` classes compare equal, whatever their code.


def _frozen(tree: Any) -> _Frozen:
    classes = []

    def note_class(node: Any) -> bool:
        if not isinstance(node, _TRACEABLE):
            classes.append(type(node))
        return False

    leaves, structure = jax.tree.flatten(tree, is_leaf=note_class)
    leaves = [leaf if isinstance(leaf, _TRACEABLE) else _Opaque(leaf) for leaf in leaves]
    return _Frozen(leaves, _Opaque(structure), _Opaque(tuple(classes)))


def _thawed(value: Any) -> Any:
    if not isinstance(value, _Frozen):
        return value
    return value.structure.value.unflatten(leaf.value if isinstance(leaf, _Opaque) else leaf for leaf in value.leaves)
