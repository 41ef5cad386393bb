"""The base of every container, matcher and coder."""

import dataclasses
import json
import sys
from collections.abc import Iterable
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np
from jax import export

from jaxdet._arrays.annotations import array_specs, is_open_ended, is_static, resolved
from jaxdet._arrays.code import Code, is_code


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Record:
    """A frozen dataclass that is a pytree. Derive your own matchers, coders and containers from it.

    Fields annotated `int`, `bool`, `str` or as tuples of those are static, and so is a plain function in a field
    annotated `Callable`. All others are traced, so changing them compiles nothing.

    >>> class Shrunk(jaxdet.Record):
    ...     factor: float = 0.5
    ...     def __call__(self, a, b):
    ...         return self.factor * jaxdet.iou(a, b)
    >>> jax.tree.leaves(Shrunk().replace(factor=0.25))
    [0.25]
    """

    _annotations: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
        names = {**getattr(sys.modules.get(cls.__module__), "__dict__", {}), cls.__name__: cls}
        cls._annotations = {field.name: resolved(field.type, names) for field in fields}
        _register(cls)
        if cls.__module__.startswith("jaxdet."):
            export.register_pytree_node_serialization(
                cls,
                serialized_name=f"jaxdet.{cls.__name__}",
                serialize_auxdata=lambda values: json.dumps(values).encode(),
                deserialize_auxdata=lambda text: as_tuples(json.loads(text)),
            )

    def replace(self, **changes: Any) -> Self:
        """A copy with the given fields changed."""
        return type(self)(**(stored_fields(self) | changes))


def stored_fields(record: Record) -> dict[str, Any]:
    """The fields as they were given, with none worked out."""
    return {name: vars(record)[name] for name in record._annotations}


def _register(cls: type[Record]) -> None:
    """Make `cls` a pytree whose structure equals that of no other class.

    `register_dataclass` would not do: its structures compare equal across classes, so that `jit` now and then runs one
    class's program for another.
    """
    static = [name for name, annotation in cls._annotations.items() if is_static(annotation)]
    leaves = [name for name in cls._annotations if name not in static]
    open_ended = {name for name in leaves if is_open_ended(cls._annotations[name])}
    keys = list(map(jax.tree_util.GetAttrKey, leaves))

    def flatten(record: Record) -> tuple[list, tuple]:
        own = vars(record)
        children = [_wrapped(own[name]) if name in open_ended else own[name] for name in leaves]
        return children, tuple([own[name] for name in static])

    def flatten_with_keys(record: Record) -> tuple[Iterable, tuple]:
        children, settings = flatten(record)
        return zip(keys, children, strict=True), settings

    def unflatten(settings: tuple, children: Iterable) -> Record:
        own = dict(zip(leaves, children, strict=False)) | dict(zip(static, settings, strict=False))
        return cls(**(own | {name: _unwrapped(own[name]) for name in open_ended & own.keys()}))

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


def _wrapped(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: Code(leaf) if callable(leaf) else leaf, tree)


def _unwrapped(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.value if is_code(leaf) else leaf, tree, is_leaf=is_code)


def with_float_weights(tree: Any) -> Any:
    """The same with floats for the Python ints in its records' weights and thresholds, so that those are traced."""

    def floated(value: Any) -> Any:
        return jax.tree.map(lambda leaf: float(leaf) if type(leaf) is int else leaf, value)

    def one(node: Any) -> Any:
        if not isinstance(node, Record):
            return node
        changes = {}
        for name, value in stored_fields(node).items():
            annotation = node._annotations[name]
            is_weight = annotation is float or any(spec.secondary for spec in array_specs(annotation))
            changes[name] = floated(value) if is_weight else with_float_weights(value)
        return node.replace(**changes)

    return jax.tree.map(one, tree, is_leaf=lambda node: isinstance(node, Record))


def as_tuples(value: Any) -> Any:
    """Lists and arrays, at any depth, as tuples."""
    value = value.tolist() if isinstance(value, np.ndarray | jax.Array) else value
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value
