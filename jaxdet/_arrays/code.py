"""Code as an argument: when may a program that was compiled for one callable run for another?"""

import dataclasses
import inspect
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from enum import Enum
from functools import partial
from types import MethodType, ModuleType, SimpleNamespace
from typing import Any

import jax
import numpy as np

_KEPT = 64  # Programs for each function.
_VALUES = (type(None), int, float, complex, str, bytes, type, Enum, np.generic)


def fingerprint(value: Any, held: list[Any], within: tuple[int, ...] = ()) -> Hashable:
    """What `value` is now, so that a changed field changes it. What counts by its identity is added to `held`.

    The fingerprint is good only while those objects live, and it does not keep them alive.
    """

    def of(*parts: Any) -> Hashable:
        return type(value), *(fingerprint(part, held, (*within, id(value))) for part in parts)

    if isinstance(value, _VALUES):
        return type(value), value
    if id(value) in within:
        return within.index(id(value))
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, hash(value.tobytes())
    if isinstance(value, list | tuple | set | frozenset):
        return of(*value)
    if isinstance(value, Mapping):
        return of(*value.items())
    if isinstance(value, MethodType):
        return of(value.__func__, value.__self__)
    if isinstance(value, partial):
        return of(value.func, value.args, value.keywords)
    if dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace):
        return of(object.__getstate__(value))
    held.append(value)
    is_function = inspect.isroutine(value) or hasattr(value, "__wrapped__")
    if is_function or isinstance(value, jax.Array | ModuleType):
        return id(value)
    slots = [slot for kind in type(value).__mro__ for slot in vars(kind).get("__slots__", ()) if slot[:2] != "__"]
    return id(value), of(getattr(value, "__dict__", None), *(getattr(value, slot, None) for slot in slots))


@jax.tree_util.register_static
class Code:
    """Carries a plain callable through `jit` inside a pytree, as part of its structure."""

    def __init__(self, value: Any) -> None:
        self.value, self.held = value, list[Any]()
        self.key = fingerprint(value, self.held)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and self.key == other.key


def is_code(node: Any) -> bool:
    """For `is_leaf`."""
    return isinstance(node, Code)


class Programs:
    """A jitted function for each fingerprint. One is freed along with the code that it was compiled for."""

    def __init__(self, new: Callable[[], Callable[..., Any]]) -> None:
        self._new = new
        self._entries: OrderedDict[Hashable, tuple[Callable[..., Any], list[Any]]] = OrderedDict()

    def get(self, key: Hashable, held: list[Any]) -> Callable[..., Any]:
        """The one for `key`, which `fingerprint` made along with `held`."""
        entry = self._entries.pop(key, None) or (self._new(), [self._watched(value, key) for value in held])
        self._entries[key] = entry
        if len(self._entries) > _KEPT:
            self._entries.popitem(last=False)
        return entry[0]

    def _watched(self, value: Any, key: Hashable) -> Any:
        try:
            return weakref.ref(value, lambda _: self._entries.pop(key, None))
        except TypeError:  # It allows no weak reference, so it is kept, and no other object can take its id.
            return value
