"""The decorator behind every public array function."""

import functools
import inspect
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from jaxdet._arrays.annotations import is_open_ended, is_static, resolved
from jaxdet._arrays.checks import conform
from jaxdet._arrays.code import Code, Programs, fingerprint, is_code
from jaxdet._arrays.record import as_tuples, with_float_weights

Refine = Callable[[dict[str, Any]], dict[str, Any]]

_TRACEABLE = (jax.Array, np.ndarray, np.generic, float)
_CODE: ContextVar[dict[str, "_Untraced"]] = ContextVar("code")  # It goes round jit, whose cache would keep it alive.


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Jit a function, and hold its arguments to their annotations.

    | Annotation | The argument is |
    | --- | --- |
    | `int`, `bool`, `str`, a `Literal`, a tuple of ints | static |
    | A jaxtyping array | checked for shape and kind. Named axes must agree across the call. |
    | A union of such arrays | taken as the one that has as many batch axes as the first other array |
    | The union of an array of boxes and `RotatedBoxes` | of either kind. Elsewhere rotated boxes are refused. |
    | A `Record`, such as `GroundTruth` | checked field by field |
    | A `Callable`, a `Protocol`, or none | any object. The arrays and floats of a pytree are traced. |

    `*#batch` axes must broadcast, and the function sees the same number of them on every array. Integers arrive as
    int32. All other numbers arrive in the call's float type, which is float32, or float64 if an array is. Two marks
    from `jaxdet.typing` make exceptions: `Uncast[...]` keeps its own type, and `Secondary[...]` has no say in the
    choice. A container has a say only where there is no bare array.

    A plain callable is traced once for each state of its fields, and its program is freed when it is.

    Args:
        function: one whose arguments are annotated.

    >>> from jaxdet.typing import Boxes, Scalar
    >>> @jaxdet.compiled
    ... def grown(boxes: Boxes, margin: Scalar = 1.0):
    ...     return boxes + margin * jnp.array([-1, -1, 1, 1])
    >>> grown([[2, 2, 4, 4]]).tolist()
    [[1.0, 1.0, 5.0, 5.0]]
    >>> try:
    ...     grown([[2, 2, 4]])
    ... except ValueError as error:
    ...     print(error)
    boxes: expected shape [..., N, 4], got (1, 3)
    """
    return compiled_with(lambda _: {})(function)


def compiled_with[F: Callable[..., Any]](refine: Refine) -> Callable[[F], F]:
    """`compiled`, where one argument decides the shape of another: `refine` gives the annotations that then hold."""

    def decorate(function: F) -> F:
        prepared = functools.cache(lambda: _Compiled(function, refine))  # Annotations may name what is defined later.

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return prepared()(args, kwargs)

        return cast(F, call)

    return decorate


class _Compiled:
    def __init__(self, function: Callable[..., Any], refine: Refine) -> None:
        self.function, self.refine, self.signature = function, refine, inspect.signature(function)
        names = inspect.unwrap(function).__globals__
        self.annotations = {name: resolved(own.annotation, names) for name, own in self.signature.parameters.items()}
        self.names = list(self.annotations)
        self.static = {name for name in self.names if is_static(self.annotations[name])}
        self.open_ended = {name for name in self.names if is_open_ended(self.annotations[name])}
        self.programs, self.plain = Programs(self.jitted), self.jitted()

    def __call__(self, args: tuple, kwargs: dict[str, Any]) -> Any:
        code: dict[str, _Untraced] = {}

        def for_jit(name: str, value: Any) -> Any:
            if name in self.open_ended:
                value, code[name] = _taken_apart(value)
            return as_tuples(value) if name in self.static else value

        args = (*map(for_jit, self.names, args), *args[len(self.names) :])
        kwargs = {name: for_jit(name, value) for name, value in kwargs.items()}
        held: list[Any] = []
        key = tuple([(name, untraced.key(held)) for name, untraced in code.items()])
        token = _CODE.set(code)
        try:
            return (self.programs.get(key, held) if code else self.plain)(*args, **kwargs)
        finally:
            _CODE.reset(token)

    def jitted(self) -> Callable[..., Any]:
        @functools.wraps(self.function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            bound = self.signature.bind(*args, **kwargs)
            bound.apply_defaults()
            values = bound.arguments
            values.update({name: untraced.joined(values[name]) for name, untraced in _CODE.get().items()})
            values.update(conform(values, self.annotations | self.refine(values)))
            return self.function(*bound.args, **bound.kwargs)

        return jax.jit(checked, static_argnames=list(self.static))


class _Untraced(NamedTuple):
    """All of a caller's object but its arrays, whose places among the `leaves` hold `None`."""

    leaves: list[Any]
    structure: Any
    classes: tuple[type, ...]  # The structures of two `register_dataclass` classes compare equal, whatever their code.

    def key(self, held: list[Any]) -> Hashable:
        leaves = [fingerprint(leaf.value if isinstance(leaf, Code) else leaf, held) for leaf in self.leaves]
        return self.structure, self.classes, *leaves

    def joined(self, arrays: list[Any]) -> Any:
        traced = iter(arrays)
        return self.structure.unflatten([next(traced) if leaf is None else leaf for leaf in self.leaves])


def _taken_apart(tree: Any) -> tuple[list[Any], _Untraced]:
    classes = []

    def note_class(node: Any) -> bool:
        if not isinstance(node, _TRACEABLE):
            classes.append(type(node))
        return is_code(node)

    leaves, structure = jax.tree.flatten(tree, is_leaf=note_class)
    if int in classes:
        classes.clear()
        leaves, structure = jax.tree.flatten(with_float_weights(tree), is_leaf=note_class)
    others = [None if isinstance(leaf, _TRACEABLE) else leaf for leaf in leaves]
    return [leaf for leaf in leaves if isinstance(leaf, _TRACEABLE)], _Untraced(others, structure, tuple(classes))
