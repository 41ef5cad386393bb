import jax
import numpy as np
import pytest
from hypothesis import given, settings

import jaxdet
from tests.helpers import close, rngs


def test_by_hand():
    near = 1 / (1 + np.exp(-1 / 0.5))
    close(jaxdet.sinkhorn([[0, 1], [1, 0]], temperature=0.5), [[near, 1 - near], [1 - near, near]])


@settings(max_examples=8)
@given(rngs)
def test_against_plain_scaling(rng):
    cost, supply, demand = rng.random((4, 6)), rng.uniform(0.5, 2, 4), rng.uniform(0.5, 2, 6)
    cost[0, 0], demand = np.inf, demand * supply.sum() / demand.sum()
    plan = np.exp(-cost / 0.3)
    for _ in range(500):
        plan *= demand / plan.sum(0)
        plan *= (supply / plan.sum(1))[:, None]
    close(jaxdet.sinkhorn(cost, temperature=0.3, row_marginals=supply, column_marginals=demand), plan, 1e-4)


@pytest.mark.parametrize("shape", [(6, 6), (4, 9), (9, 4)])
@pytest.mark.thorough
def test_cold_plans_are_the_exact_answer(shape):
    cost = np.random.default_rng(0).random((5, *shape)) * 100 - 300
    exact = jaxdet.linear_assignment(cost)
    plan, gradient = jax.vjp(lambda cost: jaxdet.sinkhorn(cost, temperature=0.01, iterations=2000), np.float32(cost))
    close(plan, np.eye(shape[1])[exact.index] * exact.mask[..., None], 0.02)
    assert np.isfinite(gradient(np.float32(cost))).all()


def test_rows_with_no_way_out_get_nothing():
    plan = jaxdet.sinkhorn([[np.nan, np.inf], [1, 5], [0, 0]], temperature=0.01, row_mask=[True, True, False])
    close(plan, [[0, 0], [1, 0], [0, 0]], 0.02)
