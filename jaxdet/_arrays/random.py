"""Random draws that do not depend on the batch, the padding or the devices."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

Keys = Array
"""One random key, or one for each image. Raw `uint32` keys do too."""


def typed(key: Keys) -> Array:
    """New-style keys from either style."""
    if jax.dtypes.issubdtype(getattr(key, "dtype", type(key)), jax.dtypes.prng_key):
        return key
    if getattr(key, "dtype", None) != jnp.uint32 or key.ndim == 0:
        raise ValueError(f"key: expected a key from jax.random.key, got {jax.typeof(key).str_short()}")
    return jax.random.wrap_key_data(key)


def split_each(keys: Array, n: int) -> tuple[Array, ...]:
    """From a key for each image, `n` such arrays of keys."""
    return tuple(jax.vmap(lambda key: jax.random.split(key, n), out_axes=1)(keys))


def image_keys(key: Keys, batch: tuple[int, ...]) -> Array:
    """A key for each image: the caller's own, or its one key split."""
    key = typed(key)
    if key.ndim == 0:
        return jax.random.split(key, batch) if batch else key
    if key.shape != batch:
        raise ValueError(f"key: expected one key, or keys of shape {batch}, got {key.shape}")
    return key
