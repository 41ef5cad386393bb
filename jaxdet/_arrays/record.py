"""The base of every container, matcher and coder."""

import dataclasses
import json
from collections.abc import Iterable
from typing import Any, Self, dataclass_transform

import jax
from jax import export

from jaxdet._arrays.annotations import is_static


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class Record:
    """A frozen dataclass that is a pytree and survives a serialised `jax.export`.

    Fields annotated `int`, `bool`, `str` or as tuples of those are static; all others are leaves.
    """

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
        static = [field.name for field in fields if is_static(field.type)]
        leaves = [field.name for field in fields if field.name not in static]
        _register(cls, leaves, static)
        if cls.__module__.startswith("jaxdet."):
            export.register_pytree_node_serialization(
                cls,
                serialized_name=f"jaxdet.{cls.__name__}",
                serialize_auxdata=lambda values: json.dumps(values).encode(),
                deserialize_auxdata=lambda text: as_tuples(json.loads(text)),
            )

    def replace(self, **changes: Any) -> Self:
        """A copy with the given fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


def _register(cls: type, leaves: list[str], static: list[str]) -> None:
    """Make `cls` a pytree whose structure equals that of no other class.

    `register_dataclass` would not do: its structures compare equal across classes, so that `jit` now and then runs one
    class's program for another.
    """
    keys, names = list(map(jax.tree_util.GetAttrKey, leaves)), leaves + static

    def flatten(record: Record) -> tuple[list, tuple]:
        return [getattr(record, name) for name in leaves], tuple([getattr(record, name) for name in static])

    def flatten_with_keys(record: Record) -> tuple[Iterable, tuple]:
        children, settings = flatten(record)
        return zip(keys, children, strict=True), settings

    def unflatten(settings: tuple, children: Iterable) -> Record:
        return cls(**dict(zip(names, (*children, *settings), strict=True)))

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


def as_tuples(value: Any) -> Any:
    """Lists, at any depth, as tuples."""
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value
