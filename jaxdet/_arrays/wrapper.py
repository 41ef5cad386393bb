"""A record that stands where an array would, and code that runs on the host as well as on a device."""

import functools
from collections.abc import Callable
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxdet._arrays.record import Record


class Wrapper(Record):
    """One `array`, whose last axis has a meaning of its own. It is measured and indexed as the array is.

    Where an annotation is the union of an array and a wrapper, the wrapper has that array's axes but for the last.
    """

    array: Any

    def __post_init__(self) -> None:
        if type(self.array) in (list, tuple):
            object.__setattr__(self, "array", library(self.array).asarray(self.array, float))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def dtype(self) -> Any:
        return self.array.dtype

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Any:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        index = index if isinstance(index, tuple) else (index,)
        if index and index[-1] is not ... and not (isinstance(index[-1], slice) and index[-1] == slice(None)):
            axes = sum(np.ndim(part) if _is_mask(part) else part is not None for part in index)
            if axes >= self.ndim or any(part is ... for part in index):
                raise self.refusal()
        return self.replace(array=self.array[index])

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise self.refusal()

    def refusal(self, name: str = ...) -> ValueError:
        """What a function that needs a bare array says. `name` is its argument."""
        raise NotImplementedError


def library(*trees: Any) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, and otherwise NumPy."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)) else np


def stored[T](tree: T) -> T:
    """Worked out once. XLA would otherwise repeat that work for each use, and might round it differently each time."""
    return tree if library(tree) is np else jax.lax.optimization_barrier(tree)


def on_host_or[F: Callable[..., Any]](compiler: Callable[[F], F]) -> Callable[[F], F]:
    """Compile a function for JAX's arrays, and leave it plain for NumPy's, which so keep their float64."""

    def decorate(function: F) -> F:
        on_device = compiler(function)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return (on_device if library(args, kwargs) is jnp else function)(*args, **kwargs)

        return cast(F, call)

    return decorate


def _is_mask(index: Any) -> bool:
    return getattr(index, "dtype", None) == np.bool_
