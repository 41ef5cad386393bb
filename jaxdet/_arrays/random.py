"""Random draws that do not depend on the batch, the padding or the devices."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

Keys = Array
"""One random key, or one for each image. Raw `uint32` keys do too."""


def typed(key: Keys) -> Array:
    """Threefry keys from any. Under `vmap`, an `rbg` generator would draw every image's numbers from the first key."""
    if not jax.dtypes.issubdtype(getattr(key, "dtype", type(key)), jax.dtypes.prng_key):
        if getattr(key, "dtype", None) != jnp.uint32 or key.shape[-1:] not in ((2,), (4,)):
            raise ValueError(f"key: expected a key from jax.random.key, got {jax.typeof(key).str_short()}")
        words = key
    elif "rbg" in str(jax.random.key_impl(key)):
        words = jax.random.key_data(key)
    else:
        return key
    if words.shape[-1] == 4:  # A seed stands in both halves, so an even factor keeps distinct seeds apart.
        words = words[..., :2] * jnp.uint32(0x9E3779B8) + words[..., 2:]
    return jax.random.wrap_key_data(words, impl="threefry2x32")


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
