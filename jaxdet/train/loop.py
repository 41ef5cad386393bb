"""The one training loop."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array

from jaxdet._errors import UserError
from jaxdet.train.recipe import Recipe, Source

_STEPS_PER_REPORT = 20  # Reading a loss waits for the device, so it is not done at every step.


class State(NamedTuple):
    """All that changes from step to step."""

    model: Any
    optimizer: optax.OptState
    step: Array


class Log(NamedTuple):
    """What a step reports, or those of many steps stacked."""

    terms: dict[str, Any]
    objects: Any
    unmatched: Any


def optimizer_for(recipe: Recipe) -> optax.GradientTransformation:
    """Muon for the hidden layers' kernels, on which it needs far fewer steps than Adam; Adam for the rest."""
    warm_up = recipe.steps // 20 + 1
    rise = optax.linear_schedule(recipe.learning_rate / warm_up, recipe.learning_rate, warm_up)
    fall = optax.linear_schedule(recipe.learning_rate, 0, max(recipe.steps - warm_up, 1))
    rate = optax.join_schedules([rise, fall], [warm_up])

    def hidden_kernels(model: Any) -> Any:
        matrix = optax.contrib.MuonDimensionNumbers()
        return jax.tree.map_with_path(lambda path, _: matrix if path[-1].name == "kernel" else None, model)

    muon = optax.contrib.muon(
        rate, beta=0.9, weight_decay=0.05, muon_weight_dimension_numbers=hidden_kernels, consistent_rms=0.2
    )
    return optax.chain(optax.clip_by_global_norm(10.0), muon)


def fit(recipe: Recipe, source: Source, report: Callable[[int, dict[str, float]], None]) -> tuple[Any, Log]:
    """Train a new model, and return it with the log of every step. `report` hears the step and the recent terms."""
    optimizer = optimizer_for(recipe)
    model_key, data_key = jax.random.split(jax.random.key(recipe.seed))

    @jax.jit
    def start() -> State:
        model = recipe.build(model_key, len(source.class_names))
        return State(model, optimizer.init(model), jax.numpy.int32(0))

    @partial(jax.jit, donate_argnums=0)
    def step(state: State, fed: Any) -> tuple[State, Log]:
        draw_key, loss_key = jax.random.split(jax.random.fold_in(data_key, state.step))
        images, truth = source.draw(draw_key, fed)

        def objective(model: Any) -> tuple[Array, Log]:
            loss = recipe.loss(model, images, truth, loss_key)
            return loss.total, Log(loss.terms, loss.objects.sum(), loss.unmatched.sum())

        gradients, log = jax.grad(objective, has_aux=True)(state.model)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.model)
        return State(optax.apply_updates(state.model, updates), optimizer_state, state.step + 1), log

    state, feed, history = start(), source.feed(), []
    for done in range(0, recipe.steps, _STEPS_PER_REPORT):
        logs = []
        for fed in itertools.islice(feed, min(_STEPS_PER_REPORT, recipe.steps - done)):
            state, log = step(state, fed)
            logs.append(log)
        history.append(recent := jax.tree.map(lambda *values: np.stack(values), *jax.device_get(logs)))
        _check_finite(recent, done)
        report(done + len(logs), {name: float(values.mean()) for name, values in recent.terms.items()})
    if not all(np.isfinite(weights).all() for weights in jax.tree.leaves(state.model)):
        raise UserError("the weights are not finite after the last step; try a lower --learning-rate")
    return recipe.completed(state.model, source), jax.tree.map(lambda *values: np.concatenate(values), *history)


def _check_finite(log: Log, steps_before: int) -> None:
    finite = np.isfinite(list(log.terms.values())).all(0)
    if not finite.all():
        step = steps_before + finite.argmin() + 1
        raise UserError(f"the loss is not finite at step {step}; try a lower --learning-rate")
