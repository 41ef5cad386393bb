"""bfloat16 on a CPU, which widens a whole array in order to read or write any part of it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxdet._arrays.platform import by_platform


def as_bits[T](tree: T) -> tuple[T, Callable[[Any], Any]]:
    """`tree` with its bfloat16 arrays viewed as integers on a CPU, and the way back for a like tree of their parts.

    It saves a float32 copy of the logits, and makes RetinaNet's bfloat16 loss and gradient 10 times as fast.
    """
    narrow = jax.tree.map(lambda leaf: by_platform(cpu=leaf.dtype == jnp.bfloat16, accelerator=False), tree)

    def viewed(tree: Any, dtype: Any) -> Any:
        return jax.tree.map(lambda is_narrow, leaf: leaf.view(dtype) if is_narrow else leaf, narrow, tree)

    return viewed(tree, jnp.uint16), lambda parts: viewed(parts, jnp.bfloat16)
