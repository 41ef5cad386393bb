"""A costly test of many rows, of which a cheap one has already ruled out most."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxdet._arrays.batching import take
from jaxdet._arrays.platform import by_platform
from jaxdet._arrays.sparse import for_rows

_BLOCK = 64


def sieved(test: Callable[[Any], Bool[Array, " n"]], rows: Any, possible: Bool[Array, " n"]) -> Bool[Array, " n"]:
    """`test(rows)`, which need be right only for the `possible` rows.

    A CPU runs it on those alone, which makes the NMS of rotated boxes 3 times as fast.
    """
    if by_platform(cpu=len(possible) <= _BLOCK, accelerator=True):
        return test(rows)

    def next_block(places: Array, _: Array, passed: Array) -> Array:  # A filler is a second copy of a row.
        return passed.at[places].set(test(take(rows, places)), wrap_negative_indices=False)

    return for_rows(possible, _BLOCK, next_block, jnp.zeros_like(possible), data=rows)
