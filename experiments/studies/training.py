"""Training one model for each seed in one program, and scoring them."""

import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxdet

LEARNING_RATE = 0.02


class Stage(NamedTuple):
    """The weights after so many steps, and what one model's step took since the last stage."""

    steps: int
    models: Any
    step_ms: float


def stages(detector, data, budget, *, count=1, sweep=None, batch=16, augment=lambda key, *scenes: scenes):
    """Train on random batches of `(images, truth)`, and yield the models `count` times on the way.

    Their first axis is the seed. With a `sweep` of the loss's weights, name → values, the second is the setting.
    """
    steps, optimizer = budget.steps // count, _optimizer(budget.steps)

    def start(key):
        model = detector.network.init(key)
        return model, optimizer.init(model)

    def objective(model, key, data, weights):
        keys = jax.random.split(key)
        rows = jax.random.randint(keys[0], (batch,), 0, len(data[0]))
        images, truth = augment(keys[1], *jax.tree.map(lambda leaf: leaf[rows], data))
        return detector.loss(detector.network(model, images), truth, **weights).total

    def advance(state, key, data, weights):
        def step(state, key):
            model, moments = state
            updates, moments = optimizer.update(jax.grad(objective)(model, key, data, weights), moments, model)
            return (optax.apply_updates(model, updates), moments), None

        return jax.lax.scan(step, state, jax.random.split(key, steps))[0]

    keys = jax.vmap(lambda seed: jax.random.split(jax.random.key(seed), 1 + count))(jnp.arange(budget.seeds)).T
    settings = len(next(iter(sweep.values()))) if sweep else 1
    if sweep:
        start, advance = jax.vmap(start, None, axis_size=settings), jax.vmap(advance, (0, None, None, 0))
    state = jax.jit(jax.vmap(start))(keys[0])
    program = jax.jit(jax.vmap(advance, (0, 0, None, None))).lower(state, keys[0], data, sweep or {}).compile()
    for stage in range(1, count + 1):
        before = time.perf_counter()
        state = jax.block_until_ready(program(state, keys[stage], data, sweep or {}))
        yield Stage(stage * steps, state[0], 1e3 * (time.perf_counter() - before) / (steps * budget.seeds * settings))


def train(detector, data, budget, **options):
    """The finished models of `stages`."""
    return next(stages(detector, data, budget, **options)).models


def to_learn(scenes, budget):
    """Eight times as many as are held out."""
    return scenes(jax.random.key(2**31 - 2), 8 * budget.images)


def held_out(scenes, budget):
    return scenes(jax.random.key(2**31 - 1), budget.images)


def scorer(detector):
    """A function from models, with any leading axes, and `(images, truth)` to an array of their `Report`s."""
    predict = jax.jit(lambda model, images: detector.decode(detector.network(model, images)))

    def reports(models, scenes, protocol=jaxdet.Coco(), **thresholds):
        (images, truth), thresholds = scenes, {"score_threshold": 0.01, **thresholds}
        results = np.empty(models["biases"]["stem"].shape[:-1], object)
        for place in np.ndindex(results.shape):
            model = jax.tree.map(lambda leaf, place=place: np.asarray(leaf)[place], models)
            found = jaxdet.postprocess(*predict(model, images), image_size=images.shape[1:3], **thresholds)
            results[place] = jaxdet.evaluate(found, truth, protocol=protocol)
        return results

    return reports


def figure(reports, name):
    """One of each report's figures."""
    return np.vectorize(lambda report: report.summary[name])(reports)


def recall(reports):
    """The share of the objects that were found, at IoU 0.5."""
    return np.vectorize(lambda report: report.curve().recall.max(initial=0))(reports)


def _optimizer(steps):
    """Muon for the hidden layers, which needs far fewer steps than Adam; Adam for the rest."""

    def hidden(model):
        matrix = optax.contrib.MuonDimensionNumbers()
        return {
            name: jax.tree.map(lambda _, name=name: matrix if name == "kernels" else None, part)
            for name, part in model.items()
        }

    rate = optax.warmup_cosine_decay_schedule(0, LEARNING_RATE, steps // 20, steps)
    muon = optax.contrib.muon(
        rate, beta=0.9, weight_decay=0.05, consistent_rms=0.2, muon_weight_dimension_numbers=hidden
    )
    return optax.chain(optax.clip_by_global_norm(10.0), muon)
