"""Linear assignment. Contestants are compared by the total cost of their answers, since optima may tie."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.harness import Case, Peer


def ours(cost, rows):
    chosen = jaxdet.linear_assignment(cost, row_mask=rows)
    return (jnp.take_along_axis(cost, chosen.index[..., None], -1)[..., 0] * chosen.mask).sum(-1)


def scipy(cost, rows):
    from scipy.optimize import linear_sum_assignment

    problems = [np.float64(matrix[real]) for matrix, real in zip(cost, rows, strict=True)]
    return lambda: np.array([matrix[linear_sum_assignment(matrix)].sum() for matrix in problems])


@cache
def optax_solver():
    return jax.jit(jax.vmap(lambda cost: cost[optax.assignment.hungarian_algorithm(cost)].sum()))


def optax_peer(cost, rows):
    """It has no masks, and under `jit` it cannot be ragged: padded rows cost 0 everywhere."""
    cost = jax.device_put(cost * rows[..., None])
    return lambda: optax_solver()(cost).block_until_ready()


def uniform(*shape):
    return lambda rng: (rng.random(shape, np.float32), np.ones(shape[:2], bool))


def contested(rng):
    """DETR's own costs early in training, when the queries' boxes are alike and every object wants the same few."""
    objects = inputs.boxes(rng, 16, 100)
    truth = jaxdet.GroundTruth(objects, rng.integers(80, size=(16, 100)), np.ones((16, 100), bool))
    boxes = jaxdet.convert_boxes(640 * jax.nn.sigmoid(rng.normal(0, 0.5, (16, 300, 4))), "cxcywh", "xyxy")
    queries = jaxdet.Candidates(boxes=boxes, scores=rng.dirichlet(np.ones(80), (16, 300)), image_size=(640, 640))
    return np.asarray(jaxdet.HungarianMatcher().cost(queries, truth)), truth.mask


def padded(rng):
    return rng.random((96, 100, 100), np.float32), inputs.truth(rng, 96, classes=1).mask


def case(name, draw, against_scipy, against_optax):
    return Case(
        f"linear_assignment {name}",
        draw,
        ours,
        [Peer("SciPy", against_scipy, scipy), Peer("optax", against_optax, optax_peer)],
    )


CASES = [
    case("16×100×300", uniform(16, 100, 300), 2, 10),
    case("16×100×900", uniform(16, 100, 900), 2, 10),
    case("16×100×100", uniform(16, 100, 100), 1, 4),
    case("500×500", uniform(1, 500, 500), 1, 4),
    case("16×100×300, contested", contested, 1, 4),
    case("96×100×100, mean 7 real rows", padded, 2, 100),
]
