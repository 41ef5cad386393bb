"""What an annotation means at run time.

A signature is the one statement of what a function takes. `compiled` and `Record` both read it:

| Annotation | The value is |
| --- | --- |
| `int`, `bool`, `str`, a `Literal`, a tuple of ints | static |
| `Float[Array, ...]` | cast to the call's float type, which is the widest of these and at least float32 |
| `Inexact[Array, ...]` | a `Float` that is not cast, so that large logits need not be copied |
| `Real[Array, ...]` | cast to the call's float type, and has no say in it (weights, thresholds, sizes) |
| `Num[Array, ...]` | left in its own type (images, features) |
| `Int[Array, ...]`, `Bool[Array, ...]` | required to be of that kind; integers become int32 |

Named axes must agree across the arguments of a call. `*#batch` axes must broadcast, and are brought to one rank.
"""

from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

from jaxtyping import AbstractArray, Array, Real

Scalar = float | Real[Array, ""]
"""A weight or threshold. It is traced, so changing it compiles nothing."""

ImageSize = tuple[float, ...] | Real[Array, "*#batch 2"]
"""`(height, width)`, or an array with one such pair for each image."""


class ArraySpec(NamedTuple):
    """A jaxtyping annotation taken apart."""

    kind: type
    batched: bool
    axes: tuple[str, ...]

    def __str__(self) -> str:
        return f"[{', '.join(['...'] * self.batched + list(self.axes))}]"


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or the annotation alone."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def array_spec(annotation: Any) -> ArraySpec | None:
    """The array that an annotation admits, if it admits one."""
    for member in alternatives(annotation):
        if isinstance(member, type) and issubclass(member, AbstractArray):
            axes = member.dim_str.split()
            named = tuple(axis for axis in axes if not axis.startswith("*"))
            return ArraySpec(member.dtype, len(named) < len(axes), named)
    return None


def is_open_ended(annotation: Any) -> bool:
    """Whether values of this type may be of the caller's own classes, as a matcher, a coder or any pytree may."""
    first = alternatives(annotation)[0]
    return get_origin(first) is Callable or getattr(first, "_is_protocol", False) or isinstance(first, TypeVar)


def is_static(annotation: Any) -> bool:
    """Whether values of this type fix a shape or a branch, and so are not traced."""
    if get_origin(annotation) in (Union, UnionType, tuple):
        return all(is_static(member) for member in get_args(annotation))
    return annotation in (int, bool, str, NoneType, ...) or get_origin(annotation) is Literal


def holds_static_tuple(annotation: Any) -> bool:
    """Whether it is static and may be a tuple."""
    return is_static(annotation) and any(get_origin(member) is tuple for member in alternatives(annotation))
