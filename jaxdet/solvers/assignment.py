"""The linear assignment problem, by shortest augmenting paths (Jonker and Volgenant 1987).

Each column has a price, and a matched row always holds a column at which cost + price is least for it. A row without a
column finds the cheapest way to get one, moving other rows along as it goes. A CPU searches for one row at a time
(`search.py`), and an accelerator for all of them at once (`sweeps.py`).
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxdet._arrays.batching import mapped, per_device
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.loops import varying_as
from jaxdet._arrays.numerics import masked
from jaxdet._arrays.platform import by_platform, scheduled
from jaxdet._cpu.loops import one_kernel
from jaxdet.solvers.search import solve_by_search
from jaxdet.solvers.sweeps import solve_by_sweeps
from jaxdet.structures.detections import Selection


@compiled
def linear_assignment(
    cost: Float[Array, "*#batch rows columns"],
    *,
    row_mask: Bool[Array, "*#batch rows"] | None = None,
    column_mask: Bool[Array, "*#batch columns"] | None = None,
) -> Selection:
    """A column of its own for each row, at the least total cost.

    A cost that is not finite forbids its pair. Where not every row can be served, the result is the cheapest of the
    matchings that serve the most. Sums are taken in float64, and a constant that marks pairs to avoid, as trackers use,
    may be as large as you like. A CPU's time is at most cubic in the real rows and columns.

    Args:
        cost: `[..., rows, columns]`, of any shape and sign.
        row_mask: `[..., rows]`, false for padding.
        column_mask: `[..., columns]`, false for padding.

    Returns:
        Each row's column. `mask` is false for a row that got none, and `truncated` says that a real row did.

    >>> jaxdet.linear_assignment(jnp.array([[1, 2, 9], [1, 5, 9]])).index
    Array([1, 0], dtype=int32)
    """

    def one_problem(cost: Array, row_mask: Array | None, column_mask: Array | None) -> Selection:
        rows, columns = (
            masked(jnp.ones(n, bool), mask) for n, mask in zip(cost.shape, (row_mask, column_mask), strict=True)
        )
        solve = by_platform(cpu=solve_by_search, accelerator=solve_by_sweeps)
        with jax.enable_x64():  # In float32, the sums of a few large costs would swallow all the small ones.
            column = solve(cost, rows, columns) if cost.size else jnp.full(len(rows), -1, jnp.int32)
        return Selection(jnp.maximum(column, 0), column >= 0, (rows & (column < 0)).any())

    @scheduled
    def on_device(*problems: Array | None) -> Selection:
        return varying_as(one_kernel(partial(mapped, one_problem, cost.ndim - 2, loops=True))(*problems), problems)

    return per_device(on_device, cost.ndim - 2, jax.lax.stop_gradient(cost), row_mask, column_mask)
