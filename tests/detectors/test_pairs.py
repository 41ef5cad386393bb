"""Every matcher × loss pair in docs/matchers.md can overfit a batch, with finite gradients all the way."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxdet as jd

ANCHORS, SIZE = jd.point_anchors((32, 32), (8, 16)), (32, 32)
TRUTH = jd.GroundTruth.from_lists([[[1, 2, 14, 15], [12, 13, 31, 30]], [[15, 1, 30, 17]]], [[0, 1], [1]])
MATCHERS = [
    jd.MaxIoUMatcher(0.5, 0.4),
    jd.BipartiteMatcher(),
    jd.FCOSMatcher(reach=1.5),
    jd.ATSSMatcher(k=4, anchor_scale=1.5),
    jd.SimOTAMatcher(),
    jd.OTAMatcher(iterations=20),
    jd.TaskAlignedMatcher(k=4),
    jd.HungarianMatcher(),
]
HEADS = {  # How each family's arguments are cut from a row of free numbers.
    "ssd": lambda x: (x[..., :3], x[..., 4:8], ANCHORS),
    "retinanet": lambda x: (x[..., :2], x[..., 4:8], ANCHORS),
    "fcos": lambda x: (x[..., :2], jax.nn.softplus(x[..., 4:8]), x[..., 3], ANCHORS),
    "yolox": lambda x: (x[..., :7], ANCHORS),
    "yolo_v8": lambda x: (x[..., :2], x[..., 4:].reshape(2, -1, 4, 4), ANCHORS),
}


def any_matcher(which):
    """All the matchers in one program, so that each loss is compiled once."""
    return lambda candidates, truth: jax.lax.switch(which, MATCHERS, candidates, truth)


@cache
def overfit(family):
    loss, decode, optimizer = getattr(jd, f"{family}_loss"), getattr(jd, f"{family}_decode"), optax.adam(0.1)

    def run(which):
        def step(state, _):
            gradient = jax.grad(lambda x: loss(*HEADS[family](x), TRUTH, matcher=any_matcher(which)).total)(state[0])
            updates, moments = optimizer.update(gradient, state[1])
            return (state[0] + updates, moments), jnp.isfinite(gradient).all()

        start = jnp.zeros((2, len(ANCHORS.boxes), 20))
        (x, _), finite = jax.lax.scan(step, (start, optimizer.init(start)), length=200)
        return finite.all(), jd.postprocess(*decode(*HEADS[family](x)))

    return jax.jit(run)


@pytest.mark.parametrize("which", range(len(MATCHERS)), ids=[type(matcher).__name__ for matcher in MATCHERS])
@pytest.mark.parametrize(
    "family", [pytest.param(name, marks=pytest.mark.xdist_group(f"pairs-{name}")) for name in HEADS]
)
@pytest.mark.thorough
def test_a_batch_is_overfitted(family, which):
    finite, found = overfit(family)(np.int32(which))
    assert finite
    assert jd.evaluate(found, TRUTH, protocol=jd.Voc()).summary["AP50"] >= 0.75
