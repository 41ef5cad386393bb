"""Assignment on bare matrices. Answers are compared by their total cost, since optima may tie."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.case import Case, Peer
from experiments.benchmarks.ways import ALL_WAYS, WITHOUT_GRAD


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


def padded(rng, slots=100):
    rows = np.arange(slots) < rng.geometric(1 / 7, (96, 1)).clip(0, 100)
    return np.resize(rng.random((96, 100, 100), np.float32).swapaxes(0, 1), (slots, 96, 100)).swapaxes(
        0, 1
    ).copy(), rows


def low_rank(rng):
    return rng.random((16, 100, 2), np.float32) @ rng.random((16, 2, 100), np.float32), np.ones((16, 100), bool)


def all_equal(rng):
    return np.full((16, 100, 100), rng.random(), np.float32), np.ones((16, 100), bool)


def case(name, draw, **options):
    return Case(f"linear_assignment {name}", draw, ours, [Peer("SciPy", scipy), Peer("optax", optax_peer)], **options)


CASES = [
    case("16×100×300", uniform(16, 100, 300), ways=WITHOUT_GRAD),
    case("16×100×900", uniform(16, 100, 900), growth={"candidates": (uniform(16, 100, 90), uniform(16, 100, 900))}),
    case("16×100×100", uniform(16, 100, 100)),
    case("16×300×100", uniform(16, 300, 100)),
    case("500×500", uniform(1, 500, 500)),
    case("16×100×300, contested", contested),
    case("16×100×100, rank 2", low_rank),
    case("16×100×100, all equal", all_equal),
    case("96×100×100, mean 7 real rows", padded, growth={"slots": (padded, partial(padded, slots=1000))}),
    Case(
        "sinkhorn 16×100×300",
        lambda rng: uniform(16, 100, 300)(rng)[:1],
        partial(jaxdet.sinkhorn, temperature=0.05),
        ways=ALL_WAYS,
    ),
]
