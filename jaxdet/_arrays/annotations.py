"""What an annotation means at run time. `compiled` states the rules, and `Record` reads annotations by them too."""

from collections.abc import Callable
from inspect import Parameter
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

from jaxtyping import AbstractArray, Array, Real

T = TypeVar("T")

Uncast = Annotated[T, "uncast"]
"""An array that keeps its own type, where others are cast to the call's float type."""

Secondary = Annotated[T, "secondary"]
"""An array that has no say in the call's float type: a float64 weight does not widen a float32 loss."""

Scalar = float | Secondary[Real[Array, ""]]
"""A weight or threshold. It is traced, so changing it compiles nothing."""

ImageSize = tuple[float, ...] | Secondary[Real[Array, "*#batch 2"]]
"""`(height, width)`, or an array with one such pair for each image."""


class ArraySpec(NamedTuple):
    """A jaxtyping annotation taken apart."""

    kind: type
    batched: bool
    axes: tuple[str, ...]
    uncast: bool
    secondary: bool

    def __str__(self) -> str:
        return f"[{', '.join(['...'] * self.batched + list(self.axes))}]"


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or the annotation alone."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def array_specs(annotation: Any) -> list[ArraySpec]:
    """The arrays that an annotation admits."""
    specs = []
    for member in alternatives(annotation):
        array, *marks = get_args(member) if get_origin(member) is Annotated else (member,)
        if isinstance(array, type) and issubclass(array, AbstractArray):
            axes = array.dim_str.split()
            named = tuple(axis for axis in axes if not axis.startswith(("*", "...")))
            specs.append(ArraySpec(array.dtype, len(named) < len(axes), named, "uncast" in marks, "secondary" in marks))
    return specs


def is_open_ended(annotation: Any) -> bool:
    """Whether values of this type may be of the caller's own classes, as a matcher, a coder or any pytree may."""
    first = alternatives(annotation)[0]
    if get_origin(first) is tuple:
        return is_open_ended(get_args(first)[0])
    is_protocol = getattr(first, "_is_protocol", False)
    return (
        Callable in (first, get_origin(first)) or is_protocol or isinstance(first, TypeVar) or first is Parameter.empty
    )


def is_static(annotation: Any) -> bool:
    """Whether values of this type fix a shape or a branch, and so are not traced."""
    if get_origin(annotation) in (Union, UnionType, tuple):
        return all(is_static(member) for member in get_args(annotation))
    return annotation in (int, bool, str, NoneType, ...) or get_origin(annotation) is Literal


def resolved(annotation: Any, names: dict[str, Any]) -> Any:
    """The annotation itself, also where `from __future__ import annotations` has left it as text."""
    return eval(annotation, names) if isinstance(annotation, str) else annotation
