"""Assignment by Dijkstra's search, one row at a time, which suits a CPU. It runs with float64 enabled."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import take
from jaxdet._arrays.loops import varying_as, while_loop
from jaxdet._arrays.numerics import count, indices, is_label, masked, ordered_bits
from jaxdet.solvers.magnitudes import Magnitudes

_NONE = -1


def solve_by_search(cost: Float[Array, "rows columns"], rows: Array, columns: Array) -> Int[Array, " rows"]:
    """Each row's column, or -1."""
    if len(rows) <= len(columns):
        return _solve(cost, rows, columns).column
    # The search is far shorter from the smaller side, and only the masks tell which that is.
    return jax.lax.cond(
        count(rows) > count(columns),
        lambda: _solve(cost.T, columns, rows).row,
        lambda: _solve(cost, rows, columns).column,
    )


class _Matching(NamedTuple):
    column: Int[Array, " rows"]
    row: Int[Array, " columns"]
    price: Float[Array, " columns"]


class _Search(NamedTuple):
    """Dijkstra's state. `nearest` is the open column to visit next, and `reach` its distance."""

    distance: Float[Array, " columns"]
    via: Int[Array, " columns"]
    open: Bool[Array, " columns"]
    nearest: Int[Array, ""]
    reach: Float[Array, ""]


class _Asking(NamedTuple):
    wishes: Int[Array, " rows"]
    taker: Int[Array, " columns"]
    unasked: Bool[Array, " rows"]


def _solve(cost: Float[Array, "rows columns"], rows: Array, columns: Array) -> _Matching:
    (n, m), size = cost.shape, min(4, len(rows))

    def costs_from(first: Array, size: int) -> Array:
        block = jax.lax.dynamic_slice_in_dim(cost, first, size, allow_negative_indices=False)
        return jnp.where(jnp.isfinite(block) & columns[None], block, jnp.inf)

    def ask(state: _Asking) -> _Asking:
        """Rows ask for their cheapest column, and the first to ask gets it. Only the others will have to search."""
        first = jnp.minimum(_first(state.unasked), n - size)
        costs = masked(costs_from(first, size), jax.lax.dynamic_slice_in_dim(state.unasked, first, size), jnp.inf)
        least, asking = _least(costs), first + indices(size)
        wish = masked(_first(costs == least[:, None]), least < jnp.inf, _NONE)
        return _Asking(
            jnp.maximum(state.wishes, jnp.where(is_label(asking, n), wish[:, None], _NONE).max(0)),
            jnp.minimum(state.taker, jnp.where(is_label(wish, m), asking[:, None], n).min(0)),
            state.unasked & (indices(n) >= first + size),
        )

    def search(ceiling: Array, state: tuple[_Matching, Array]) -> tuple[_Matching, Array]:
        matching, new = state[0], _first(state[1])

        def costs_of(row: Array) -> Array:
            costs = costs_from(row, 1)[0]
            # Under vmap a finished problem still runs this body, with no row to add. Its search must then find nothing.
            allowed = (costs < jnp.inf) & (new < n)
            return masked(jnp.clip(costs, -ceiling, ceiling), allowed, jnp.inf).astype(jnp.float64)

        return _add_row(costs_of, new, matching), state[1] & (indices(n) != new)

    def attempt(state: tuple[_Matching, Array, Array]) -> tuple[_Matching, Array, Array]:
        """Finding a ceiling takes two passes over the costs, so it waits until a huge one proves to be in the sums."""
        is_first, start = state[1] == 0, (granted, (wishes >= 0) & ~served)
        ceiling = jax.lax.cond(is_first, lambda: varying_as(jnp.array(jnp.inf, cost.dtype), data), lowest_ceiling)
        found = while_loop(lambda state: state[1].any(), partial(search, ceiling), start, data=data)[0]
        paid = masked(jax.vmap(_at)(cost, jnp.maximum(found.column, 0)), found.column >= 0)
        swamped = start[1].any() & Magnitudes.of(paid).swamped_by(-_least(-found.price))
        return found, state[1] + 1, is_first & swamped

    def lowest_ceiling() -> Array:
        return Magnitudes.of(masked(costs_from(jnp.int32(0), n), rows)).ceiling(n).astype(cost.dtype)

    data = cost, rows, columns
    unasked = _Asking(jnp.full(n, _NONE, jnp.int32), jnp.full(m, n, jnp.int32), rows)
    wishes, taker, _ = while_loop(lambda state: state.unasked.any(), ask, unasked, data=data)
    served = take(taker, wishes) == indices(n)
    granted = _Matching(masked(wishes, served, _NONE), masked(taker, taker < n, _NONE), jnp.zeros(m, jnp.float64))
    return while_loop(lambda state: state[2], attempt, (granted, jnp.int32(0), jnp.bool_(True)), data=data)[0]


def _add_row(costs_of: Callable[[Array], Array], new: Array, matching: _Matching) -> _Matching:
    """The best matching of the rows so far and one more."""
    column, row, price = matching
    place = indices(len(row))

    def looking_on(distance: Array, via: Array, open: Array) -> _Search:
        reach = _least(masked(distance, open, jnp.inf))
        # Among equally near columns a free one ends the search, which matters where many costs are equal.
        rank = masked(place + len(row) * (row >= 0).astype(jnp.int32), open & (distance == reach), 2 * len(row)).min()
        return _Search(distance, via, open, jax.lax.rem(rank, jnp.int32(len(row))), reach)

    def visit(state: tuple[_Search, Array, Array]) -> tuple[_Search, Array, Array]:
        search, saving, cheapest = state
        holder, open = _at(row, search.nearest), search.open & (place != search.nearest)
        priced = costs_of(holder) + price
        change = search.reach - _at(priced, search.nearest)  # In the total, if the holder were simply to give way.
        nearer = open & (change + priced < search.distance)
        search_on = looking_on(
            jnp.where(nearer, change + priced, search.distance), jnp.where(nearer, holder, search.via), open
        )
        return search_on, jnp.minimum(change, saving), jnp.where(change < saving, search.nearest, cheapest)

    def unfinished(state: tuple[_Search, Array, Array]) -> Array:
        return (state[0].reach < jnp.inf) & (_at(row, state[0].nearest) >= 0)

    first = looking_on(costs_of(new) + price, jnp.full_like(row, new), jnp.ones(len(row), bool))
    start = first, jnp.zeros_like(first.reach), jnp.int32(_NONE)
    search, _, cheapest = while_loop(unfinished, visit, start, data=(first, matching))

    # With no free column in reach, the new row takes the place of the one that saves most, if any saves at all.
    found = search.reach < jnp.inf
    radius = jnp.where(found, search.reach, -_least(masked(-search.distance, ~search.open, jnp.inf)))
    price += masked(radius - search.distance, ~search.open)
    end = jnp.where(found, search.nearest, cheapest)
    return _Matching(*_shift(masked(column, column != end, _NONE), row, search.via, end), price)


def _shift(column: Array, row: Array, via: Array, end: Array) -> tuple[Array, Array]:
    """Walk the path back from column `end`, moving each row on it to its new column."""

    def move(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        column, row, here = state
        mover = _at(via, here)
        return _put(column, mover, here), _put(row, here, mover), _at(column, mover)

    return while_loop(lambda state: state[2] >= 0, move, (column, row, end), data=(column, row, via, end))[:2]


def _first(mask: Array) -> Array:
    n = mask.shape[-1]
    return jnp.where(mask, jnp.expand_dims(indices(n), range(mask.ndim - 1)), n).min(-1)


def _least(values: Array) -> Array:
    """The minimum along the last axis, taken among integers in the floats' order, as `one_kernel` needs."""
    return ordered_bits(ordered_bits(values).min(-1)).view(values.dtype)


def _at(array: Array, index: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def _put(array: Array, index: Array, value: Array) -> Array:
    return jnp.where(indices(len(array)) == index, value, array)
