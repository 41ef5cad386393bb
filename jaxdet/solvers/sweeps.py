"""Assignment in few large steps, which suits an accelerator. It runs with float64 enabled.

A round finds every row's cheapest way to a free column, by Bellman-Ford sweeps over the whole matrix. Of the unmatched
rows whose ways end at one free column, the first then moves. Ways to different free columns share nothing.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet._arrays.batching import take
from jaxdet._arrays.loops import while_loop
from jaxdet._arrays.numerics import indices, masked
from jaxdet._arrays.ranking import max_with_index
from jaxdet.solvers.magnitudes import Magnitudes

_NONE = -1
_SWEEPS_A_TRIP = 4


class _State(NamedTuple):
    """`cost + price - paid` is never negative, and is 0 for the pairs that are matched."""

    column: Int[Array, " rows"]
    row: Int[Array, " columns"]
    price: Float[Array, " columns"]
    paid: Float[Array, " rows"]
    distance: Float[Array, " rows"]  # Of the best way to a free column that is known,
    via: Int[Array, " rows"]  # and the first column on it.


def solve_by_sweeps(cost: Float[Array, "rows columns"], rows: Array, columns: Array) -> Int[Array, " rows"]:
    """Each row's column, or -1."""
    cost = jnp.where(jnp.isfinite(cost) & rows[:, None] & columns[None], cost, jnp.inf)
    column = _solve(cost, rows).column if len(rows) <= len(columns) else _solve(cost.T, columns).row
    return masked(column, (column >= 0) & (jax.vmap(take)(cost, column) < jnp.inf), _NONE)


def _solve(cost: Float[Array, "rows columns"], rows: Bool[Array, " rows"]) -> _State:
    """Serve every real row, if need be by a forbidden pair, which costs more than any sum of others."""
    (n, m), ceiling = cost.shape, Magnitudes.of(cost).ceiling(len(rows))

    def sweep(state: _State) -> _State:
        costs = jnp.where(cost < jnp.inf, jnp.clip(cost.astype(jnp.float64), -ceiling, ceiling), (2 * n + 2) * ceiling)
        onward = masked(take(state.distance, state.row), state.row >= 0)
        # Rounding must not make a step negative, or the ways could run in a circle.
        ways = jnp.maximum(costs + state.price[None] - state.paid[:, None], 0) + onward[None]
        # Among equal ways each row starts from a column of its own, so that rows with equal costs do not queue.
        turn = indices(m)[None] - indices(n)[:, None]
        best, turn = max_with_index(-ways, jnp.where(turn < 0, turn + m, turn), axis=1)
        nearer = rows & (-best < state.distance)
        via = jnp.where(nearer, jax.lax.rem(turn + indices(n), jnp.int32(m)), state.via)
        return state._replace(distance=jnp.where(nearer, -best, state.distance), via=via)

    def trip(state: _State) -> _State:
        for _ in range(_SWEEPS_A_TRIP):
            before, state = state.distance, sweep(state)
        settled = ~(state.distance < before).any()
        return jax.tree.map(lambda new, old: jnp.where(settled, new, old), _augmented(state, rows), state)

    start = _State(
        column=jnp.full(n, _NONE, jnp.int32),
        row=jnp.full(m, _NONE, jnp.int32),
        price=jnp.zeros(m, jnp.float64),
        paid=jnp.full(n, -ceiling),
        distance=jnp.full(n, jnp.inf, jnp.float64),
        via=jnp.zeros(n, jnp.int32),
    )
    return while_loop(lambda state: (rows & (state.column < 0)).any(), trip, start, data=(cost, rows))


def _augmented(state: _State, rows: Bool[Array, " rows"]) -> _State:
    """Move the rows along one way to each free column that an unmatched row reaches. The distances must be final."""
    n, place = len(rows), indices(len(rows))
    holder = take(state.row, state.via)
    # `leaps[i]` is the row 2**i steps along each row's way, or the last on it.
    leaps, steps = [jnp.where(holder >= 0, holder, place)], (holder >= 0).astype(jnp.int32)
    for _ in range((n - 1).bit_length()):
        steps += take(steps, leaps[-1])
        leaps.append(take(leaps[-1], leaps[-1]))
    end = take(state.via, leaps[-1])
    mover = jnp.where((end[:, None] == end[None]) & (rows & (state.column < 0))[None], place[None], n).min(1)
    ahead, reached = take(steps, mover) - steps, mover
    for bit, leap in enumerate(leaps[:-1]):
        reached = jnp.where(ahead >> bit & 1 == 1, take(leap, reached), reached)
    moves = rows & (mover < n) & (ahead >= 0) & (reached == place)

    distance = masked(state.distance, rows & (state.distance < jnp.inf))
    return _State(
        column=jnp.where(moves, state.via, state.column),
        row=state.row.at[masked(state.via, moves, len(state.row))].set(place, mode="drop"),
        price=state.price + masked(take(distance, state.row), state.row >= 0),
        paid=state.paid + distance,
        # Ways whose end is still free now cost nothing.
        distance=jnp.where(mover < n, jnp.inf, jnp.zeros_like(distance)),
        via=state.via,
    )
