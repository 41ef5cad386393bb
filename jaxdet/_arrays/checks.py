"""Trace-time checks of arguments against their annotations."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args, get_origin

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from jaxdet._arrays.annotations import ArraySpec, alternatives, array_specs
from jaxdet._arrays.record import Record, stored_fields
from jaxdet._arrays.wrapper import Wrapper

_KINDS: dict[Any, tuple[str, tuple[str, ...]]] = {Bool: ("booleans", ("bool",)), Int: ("integers", ("integral",))}
_NUMBERS = ("real numbers", ("integral", "real floating"))
_SHARES = ("booleans or real numbers", ("bool", "integral", "real floating"))


class _Argument(NamedTuple):
    name: str
    array: Array
    spec: ArraySpec

    @property
    def batch(self) -> tuple[int, ...]:
        return self.array.shape[: self.array.ndim - len(self.spec.axes)]

    def has_batch_axes(self, rank: int) -> bool:
        return self.array.ndim - len(self.spec.axes) == (rank if self.spec.batched else 0)


def conform(values: Mapping[str, Any], annotations: Mapping[str, Any]) -> dict[str, Any]:
    """Check `values`, then return them with one float type and one number of batch axes.

    Raises:
        ValueError: naming the argument, what was expected and what came.
    """
    options = [found for name, value in values.items() for found in _arrays_in(name, value, annotations.get(name))]
    usual = next((len(own[0].batch) for own in options if len(own) == 1 and own[0].spec.batched), 0)
    arguments = [next((one for one in own if one.has_batch_axes(usual)), own[0]) for own in options]
    _check_axes(arguments)
    rank = len(_batch_shape(arguments))
    dtype = _float_type(arguments)
    arrays = {argument.name: _converted(argument, dtype, rank) for argument in arguments}
    return {name: _rebuilt(name, value, arrays) for name, value in values.items()}


def check_at_least(minimum: int, **settings: int | Sequence[Any] | None) -> None:
    """Refuse static settings that are not whole numbers from `minimum` up. `None` passes."""
    for name, value in settings.items():
        if not all(hasattr(part, "__index__") and part >= minimum for part in jax.tree.leaves(value)):
            raise ValueError(f"{name}: expected whole numbers of at least {minimum}, got {value!r}")


def _arrays_in(name: str, value: Any, annotation: Any) -> Iterator[list[_Argument]]:
    """Each array, in every way that its annotation lets it be read."""
    members = alternatives(annotation)
    if value is None and type(None) in members:
        return
    if isinstance(value, Wrapper):
        specs, (own,) = array_specs(annotation), array_specs(value._annotations["array"])
        if specs and type(value) not in members:
            raise value.refusal(name)
        array = _as_array(name, value.array, own)
        yield [_Argument(name, array, spec._replace(axes=(*spec.axes[:-1], *own.axes))) for spec in specs or [own]]
    elif isinstance(value, Record):
        for field, part in stored_fields(value).items():
            yield from _arrays_in(f"{name}.{field}", part, value._annotations[field])
    elif specs := array_specs(annotation):
        array = _as_array(name, value, specs[0])
        yield [_Argument(name, array, spec) for spec in specs]
    elif isinstance(members[0], type) and issubclass(members[0], Record):
        raise ValueError(f"{name}: expected {members[0].__name__}, got {type(value).__name__}")
    elif get_origin(annotation) is Literal and value not in get_args(annotation):
        raise ValueError(f"{name}: expected one of {', '.join(map(repr, get_args(annotation)))}, got {value!r}")


def _as_array(name: str, value: Any, spec: ArraySpec) -> Array:
    description, kinds = _KINDS.get(spec.kind, _SHARES if spec.kind is Shaped else _NUMBERS)
    try:
        with jax.numpy_dtype_promotion("standard"):
            array = jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name}: expected an array of shape {spec}, got {type(value).__name__}") from error
    if not jnp.isdtype(array.dtype, kinds):
        raise ValueError(f"{name}: expected {description}, got {array.dtype}")
    return array


def _check_axes(arguments: list[_Argument]) -> None:
    seen: dict[str, tuple[int, str]] = {}
    for name, array, spec in arguments:
        spare = array.ndim - len(spec.axes)
        if spare < 0 or (spare and not spec.batched):
            raise ValueError(f"{name}: expected shape {spec}, got {array.shape}")
        for axis, size in zip(spec.axes, array.shape[spare:], strict=True):
            expected, source = (int(axis), "") if axis.isdigit() else seen.setdefault(axis, (size, name))
            if size != expected:
                reason = f" with {axis} = {expected} as in {source}" if source else ""
                raise ValueError(f"{name}: expected shape {spec}{reason}, got {array.shape}")


def _batch_shape(arguments: list[_Argument]) -> tuple[int, ...]:
    batch: tuple[int, ...] = ()
    for argument in arguments:
        try:
            batch = jnp.broadcast_shapes(batch, argument.batch)
        except (TypeError, ValueError):
            raise ValueError(
                f"{argument.name}: expected shape {argument.spec} with batch axes that broadcast with {batch}, "
                f"got {argument.array.shape}"
            ) from None
    return batch


def _float_type(arguments: list[_Argument]) -> Any:
    """Containers follow the bare arrays, so that truth read as float64 does not widen a float32 loss."""
    floats = [argument for argument in arguments if argument.spec.kind not in _KINDS and not argument.spec.secondary]
    voters = [argument for argument in floats if "." not in argument.name] or floats
    return jnp.float64 if any(voter.array.dtype == jnp.float64 for voter in voters) else jnp.float32


def _converted(argument: _Argument, dtype: Any, rank: int) -> Array:
    _, array, spec = argument
    is_of_its_kind = spec.kind is not Float or jnp.issubdtype(array.dtype, jnp.floating)
    if spec.kind is not Bool and not (spec.uncast and is_of_its_kind):
        array = array.astype(jnp.int32 if spec.kind is Int else dtype)
    return jnp.expand_dims(array, range(rank - len(argument.batch))) if spec.batched else array


def _rebuilt(name: str, value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, Wrapper):
        return value.replace(array=arrays[name])
    if isinstance(value, Record):
        fields = stored_fields(value)
        return value.replace(**{key: _rebuilt(f"{name}.{key}", part, arrays) for key, part in fields.items()})
    return arrays.get(name, value)
