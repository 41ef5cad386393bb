import itertools
from fractions import Fraction

import jax
import numpy as np
import pytest
from hypothesis import given
from scipy.optimize import linear_sum_assignment

import jaxdet
from tests.helpers import rngs

PLATFORMS = pytest.mark.parametrize("platform", ["cpu", "gpu"])
KINDS = {
    "uniform": lambda rng, n, m: rng.normal(size=(n, m)) * 100,
    "ties": lambda rng, n, m: rng.integers(3, size=(n, m)),
    "equal": lambda rng, n, m: np.ones((n, m)),
    "low rank": lambda rng, n, m: np.outer(rng.random(n), rng.random(m)),
    "contested": lambda rng, n, m: np.arange(m) + rng.random((n, m)),
}


def solve(cost, **masks):
    chosen = jax.device_get(jaxdet.linear_assignment(cost, **masks))
    rows = np.flatnonzero(chosen.mask)
    assert len(set(chosen.index[rows])) == len(rows)
    return rows, chosen.index[rows], chosen.truncated


def test_forbidden_rows_come_back_unmatched():
    rows, columns, truncated = solve(np.float32([[np.inf] * 3, [5, np.nan, 1], [np.nan, np.nan, 2]]))
    assert (rows.tolist(), columns.tolist(), truncated) == ([1, 2], [0, 2], True)
    assert not jaxdet.linear_assignment(np.full((3, 3), np.nan)).mask.any()


def test_padding_does_not_swallow_small_costs():
    cost = np.pad(np.float32([[0.9, 0.1], [0.1, 0.9]]), (0, 5), constant_values=-1e30)
    _, columns, truncated = solve(cost, row_mask=np.arange(7) < 2, column_mask=np.arange(7) < 2)
    assert (columns.tolist(), truncated) == ([1, 0], False)


@PLATFORMS
@pytest.mark.parametrize("shape", [(25, 25), (9, 40), (40, 9)])
@given(rng=rngs)
def test_totals_equal_scipys(platform, shape, rng):
    for draw in KINDS.values():
        cost = np.float32(draw(rng, *shape))
        (rows, columns) = (rng.random(n) < rng.choice([0.2, 0.9, 1]) for n in shape)
        with jaxdet.tuned_for(platform):
            mine = solve(cost, row_mask=rows, column_mask=columns)[:2]
        real = np.float64(cost[rows][:, columns])
        assert len(mine[0]) == min(real.shape)
        assert rows[mine[0]].all()
        assert columns[mine[1]].all()
        assert np.float64(cost[mine]).sum() - real[linear_sum_assignment(real)].sum() <= 1e-12 * abs(cost).max()


@PLATFORMS
def test_a_gate_by_hand(platform):
    with jaxdet.tuned_for(platform):
        assert solve(np.float32([[9, 4, 1e9], [1e9, 9, 1e9], [1e9, 8, 1e9]]))[1].tolist() == [0, 2, 1]


@PLATFORMS
@pytest.mark.parametrize("gates", [[1e5], [1e9], [3e38], [-1e30], [1e6, 1e9], [1e18, -1e18], [1e9, np.inf]], ids=str)
@given(rng=rngs)
def test_huge_costs_do_not_swallow_small_ones(platform, gates, rng):
    cost = np.float32(np.where(rng.random((4, 4)) < 0.6, rng.choice(gates, (4, 4)), rng.random((4, 4))))

    def exact(values):
        return -np.isfinite(values).sum(), sum(Fraction(float(value)) for value in values if value < np.inf)

    with jaxdet.tuned_for(platform):
        mine = exact(cost[solve(cost)[:2]])
    best = min(exact(cost[range(4), order]) for order in itertools.permutations(range(4)))
    assert mine[0] == best[0]
    assert mine[1] - best[1] < 1e-5


@PLATFORMS
@pytest.mark.parametrize("shape", [(4, 4), (5, 3)])
@given(rng=rngs)
def test_where_not_all_can_be_served_the_most_are_at_least_cost(platform, shape, rng):
    cost = np.where(rng.random(shape) < 0.55, np.inf, rng.integers(-5, 9, shape))
    orders = itertools.permutations(range(shape[0]), shape[1])
    options = [values[values < np.inf] for values in (cost[order, range(shape[1])] for order in orders)]
    with jaxdet.tuned_for(platform):
        mine = cost[solve(cost)[:2]]
    assert (-len(mine), mine.sum()) == min((-len(values), values.sum()) for values in options)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (6, 9000), (9000, 6)])
def test_extreme_shapes(shape):
    cost = np.float32(np.random.default_rng(0).random(shape) + np.arange(shape[1]))
    assert np.isclose(cost[solve(cost)[:2]].sum(), cost[linear_sum_assignment(cost)].sum())


@PLATFORMS
def test_costs_near_the_largest_float_end(platform):
    cost = np.float32(np.random.default_rng(0).choice([-3e38, 3e38, 0], (12, 12)))
    with jaxdet.tuned_for(platform):
        assert np.sign(cost[solve(cost)[:2]]).sum() == np.sign(cost[linear_sum_assignment(np.sign(cost))]).sum()


@PLATFORMS
def test_problems_that_finish_early_under_vmap_do_not_spin(platform):
    cost, rows = np.float32(np.random.default_rng(0).random((32, 9, 9))), np.arange(9) < np.arange(32)[:, None] % 10
    with jaxdet.tuned_for(platform):
        lanes = jax.vmap(lambda cost, rows: jaxdet.linear_assignment(cost, row_mask=rows))(cost, rows)
    np.testing.assert_array_equal(lanes.index, jaxdet.linear_assignment(cost, row_mask=rows).index)
