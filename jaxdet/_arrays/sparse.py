"""Work on the few rows that matter, at a cost that follows their number. None of it has a gradient."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jaxtyping import Array, Bool

from jaxdet._arrays.batching import take
from jaxdet._arrays.loops import for_blocks
from jaxdet._arrays.numerics import count, indices, true_first
from jaxdet._arrays.platform import by_platform

T = TypeVar("T")


def for_rows(wanted: Bool[Array, " n"], size: int, body: Callable[[Array, T], T], start: T, *, data: Any) -> T:
    """Fold `body(rows, state)` over the wanted rows' numbers, `size` at a time and from the last block to the first.

    The first row fills up its block, so `body` must not mind seeing a row twice. `data` is what it reads.
    """
    order, total, size = true_first(wanted), count(wanted), min(size, len(wanted))

    def next_block(offset: Array, state: T) -> T:
        return body(take(order, total - offset - size + indices(size)), state)

    return for_blocks(total, size, next_block, start, data=(wanted, data)) if size else start


def with_rows(start: T, wanted: Bool[Array, " n"], function: Callable[..., T], *trees: Any, block: int) -> T:
    """`start`, with each wanted row replaced by `function` of that row of `trees`. A CPU takes a `block` at a time."""

    def replaced(rows: Array, done: T) -> T:
        results = function(*take(trees, rows))
        return jax.tree.map(lambda old, new: old.at[rows].set(new, wrap_negative_indices=False), done, results)

    return for_rows(wanted, by_platform(cpu=block, accelerator=len(wanted)), replaced, start, data=(start, trees))


def on_fewer_rows(function: Callable[[Array], T], wanted: Bool[Array, " n"], *, least: int) -> T:
    """`function(rows)` for work that needs all the wanted rows at once. They come first, and others may follow.

    A CPU compiles it for `least` rows, eight times as many and so on, and runs the smallest that holds them.
    """
    n, order = len(wanted), true_first(wanted)
    sizes = [size for power in range(n.bit_length()) if (size := least * 8**power) < by_platform(cpu=n, accelerator=0)]
    branches = [lambda size=size: function(order[:size]) for size in (*sizes, n)]
    return jax.lax.switch(sum((count(wanted) > size).astype(order.dtype) for size in sizes), branches)
