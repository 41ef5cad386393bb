"""Taking images out of a container, and rows out of images."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxdet._arrays.annotations import array_specs
from jaxdet._arrays.batching import per_image, take
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.numerics import masked
from jaxdet._arrays.wrapper import Wrapper, library


class ByImage:
    """Lets a record be indexed along its batch axes, as an array is: `truth[0]`, `truth[2:4]`, `truth[flags]`."""

    def __getitem__(self, index: Any) -> Self:
        index, batch = index if isinstance(index, tuple) else (index,), self._batch()
        if not any(isinstance(part, jax.core.Tracer) for part in index):
            np.broadcast_to(False, batch)[index]  # NumPy refuses an index past the end, which JAX would clamp.
        chosen = {}
        for name, (array, own_shape) in self._arrays().items():
            xp = library(array, index)
            whole = xp.asarray(array.array if isinstance(array, Wrapper) else array)
            whole = whole if whole.shape == batch + own_shape else xp.broadcast_to(whole, batch + own_shape)
            part = whole[*index, *[slice(None)] * len(own_shape)]
            chosen[name] = array.replace(array=part) if isinstance(array, Wrapper) else part
        return dataclasses.replace(self, **chosen)  # type: ignore[type-var]

    def __iter__(self) -> Iterator[Self]:
        if not (batch := self._batch()):
            raise TypeError(f"this {type(self).__name__} is of one image, and has no batch axis to go along")
        return (self[image] for image in range(batch[0]))

    def _arrays(self) -> dict[str, tuple[Any, tuple[int, ...]]]:
        """Each field that is given, and its shape for one image."""
        arrays = {}
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            if (array := getattr(self, field.name)) is not None and (specs := array_specs(field.type)):
                is_encoded = getattr(array, "dtype", None) == np.object_  # Each mask is then one entry.
                axes = 1 if is_encoded else len(specs[0].axes)
                arrays[field.name] = array, np.shape(array)[np.ndim(array) - axes :]
        return arrays

    def _batch(self) -> tuple[int, ...]:
        shapes = [np.shape(array)[: np.ndim(array) - len(own_shape)] for array, own_shape in self._arrays().values()]
        return np.broadcast_shapes(*shapes)


@compiled
def rows_at[T](index: Int[Array, "*#batch K"], real: Bool[Array, "*#batch K"], tree: T, name: str, axis: str) -> T:
    """Each image's rows `index` of every array, with zeros where they are not `real`. The names are for an error."""
    batch = index.shape[:-1]
    for shape in map(np.shape, jax.tree.leaves(tree)):
        if len(shape) <= len(batch) or any(a != b and 1 not in (a, b) for a, b in zip(shape, batch, strict=False)):
            raise ValueError(f"{name}: expected the batch axes {batch} and then {axis}, got {shape}")

    def one_image(index: Array, real: Array, tree: T) -> T:
        return jax.tree.map(lambda rows: masked(rows, real), take(tree, index))

    return per_image(one_image, len(batch), index, real, tree)
