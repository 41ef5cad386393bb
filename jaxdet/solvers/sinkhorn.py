"""Entropic optimal transport (Cuturi 2013): a relaxation of assignment through which gradients pass."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Real

from jaxdet._arrays.annotations import Scalar, Secondary
from jaxdet._arrays.batching import per_image
from jaxdet._arrays.checks import check_at_least
from jaxdet._arrays.compiled import compiled
from jaxdet._arrays.loops import varying_as
from jaxdet._arrays.numerics import masked


@compiled
def sinkhorn(
    cost: Float[Array, "*#batch rows columns"],
    *,
    temperature: Scalar,
    row_mask: Bool[Array, "*#batch rows"] | None = None,
    column_mask: Bool[Array, "*#batch columns"] | None = None,
    row_marginals: Secondary[Real[Array, "*#batch rows"]] | None = None,
    column_marginals: Secondary[Real[Array, "*#batch columns"]] | None = None,
    iterations: int = 100,
) -> Float[Array, "*batch rows columns"]:
    """The plan that minimises `Σ plan·cost − temperature·entropy`, with the given sums along rows and columns.

    Where the two sides' totals differ, the smaller is met and the larger is a capacity. So with the default marginals
    of 1, the plan tends to `linear_assignment`'s as the temperature falls. A cost that is not finite forbids its pair.

    The iterations run in the log domain, and the first half cool from the costs' range down to `temperature`. The
    gradient is that of the iterations as they ran, and needs memory for one matrix only.

    Args:
        cost: `[..., rows, columns]`.
        temperature: above 0, in the cost's unit.
        row_mask: `[..., rows]`, false for padding.
        column_mask: `[..., columns]`.
        row_marginals: `[..., rows]`, from 0 up.
        column_marginals: `[..., columns]`.
        iterations: more are needed at lower temperatures.

    >>> jaxdet.sinkhorn(jnp.array([[1, 2, 9], [1, 5, 9]]), temperature=0.01).round(1).tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0]]
    """
    check_at_least(1, iterations=iterations)

    def one_problem(cost: Array, masks: tuple, marginals: tuple) -> Array:
        supply, demand = (
            masked(jnp.ones(n, cost.dtype) if given is None else given, mask)
            for n, mask, given in zip(cost.shape, masks, marginals, strict=True)
        )
        allowed = jnp.isfinite(cost) & (supply > 0)[:, None] & (demand > 0)[None]
        supply, demand = masked(supply, allowed.any(1)), masked(demand, allowed.any(0))
        cost = masked(cost, allowed)
        least = cost.min(where=allowed, initial=jnp.finfo(cost.dtype).max)
        cost = masked(cost - least, allowed)

        # One more row and one more column, at no cost, take up the surplus of the larger side.
        surplus = demand.sum() - supply.sum()
        supply, demand = jnp.append(supply, jnp.maximum(surplus, 0)), jnp.append(demand, jnp.maximum(-surplus, 0))
        allowed = jnp.pad(allowed, (0, 1), constant_values=True) & (supply > 0)[:, None] & (demand > 0)[None]
        return _balance(jnp.pad(cost, (0, 1)), allowed, supply, demand, temperature, iterations)[:-1, :-1]

    return per_image(
        one_problem, cost.ndim - 2, cost, (row_mask, column_mask), (row_marginals, column_marginals), loops=True
    )


def _balance(cost: Array, allowed: Array, supply: Array, demand: Array, temperature: Scalar, iterations: int) -> Array:
    cooling = jnp.linspace(1, -1, iterations + 1, dtype=cost.dtype)[1:].clip(0)
    temperatures = temperature * jnp.maximum(cost.max() / temperature, 1) ** cooling

    def potential(other: Array, mass: Array, heat: Array, axis: int) -> Array:
        gain = jnp.expand_dims(other, 1 - axis) - cost
        peak = jax.lax.stop_gradient(masked(gain.max(axis, where=allowed, initial=-jnp.inf), mass > 0))
        sums = jnp.exp(masked(gain - jnp.expand_dims(peak, axis), allowed) / heat).sum(axis, where=allowed)
        return heat * jnp.log(masked(mass, mass > 0, 1) / masked(sums, mass > 0, 1)) - peak

    @jax.checkpoint
    def iterate(potentials: tuple[Array, Array], heat: Array) -> tuple[tuple[Array, Array], None]:
        columns = potential(potentials[0], demand, heat, 0)
        return (potential(columns, supply, heat, 1), columns), None

    start = varying_as((jnp.zeros_like(supply), jnp.zeros_like(demand)), (cost, allowed, supply, demand, temperature))
    rows, columns = jax.lax.scan(iterate, start, temperatures)[0]
    return masked(jnp.exp(masked(columns[None] - cost + rows[:, None], allowed) / temperature), allowed)
