"""Taking images out of a container."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxdet._arrays.annotations import array_spec


class ByImage:
    """Lets a record be indexed along its batch axes, as an array is: `truth[0]`, `truth[2:4]`, `truth[flags]`."""

    def __getitem__(self, index: Any) -> Self:
        index, batch = index if isinstance(index, tuple) else (index,), self._batch()
        if not any(isinstance(part, jax.core.Tracer) for part in index):
            np.broadcast_to(False, batch)[index]  # NumPy refuses an index past the end, which JAX would clamp.
        chosen = {}
        for name, (array, own_shape) in self._arrays().items():
            on_host = not any(isinstance(part, jax.Array) for part in (array, *index))
            library: Any = np if on_host else jnp
            whole = library.asarray(array)
            whole = whole if whole.shape == batch + own_shape else library.broadcast_to(whole, batch + own_shape)
            chosen[name] = whole[*index, *[slice(None)] * len(own_shape)]
        return dataclasses.replace(self, **chosen)  # type: ignore[type-var]

    def __iter__(self) -> Iterator[Self]:
        if not (batch := self._batch()):
            raise TypeError(f"this {type(self).__name__} is of one image, and has no batch axis to go along")
        return (self[image] for image in range(batch[0]))

    def _arrays(self) -> dict[str, tuple[Any, tuple[int, ...]]]:
        """Each field that is given, and its shape for one image."""
        arrays = {}
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            if (array := getattr(self, field.name)) is not None and (spec := array_spec(field.type)):
                arrays[field.name] = array, np.shape(array)[np.ndim(array) - len(spec.axes) :]
        return arrays

    def _batch(self) -> tuple[int, ...]:
        shapes = [np.shape(array)[: np.ndim(array) - len(own_shape)] for array, own_shape in self._arrays().values()]
        return np.broadcast_shapes(*shapes)
