"""One compiled step of training, with the batch split over all devices."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from jaxtyping import Array

from jaxdet._arrays.random import split_each
from jaxdet.structures.truth import GroundTruth
from jaxdet.train.devices import AXIS, own_rows
from jaxdet.train.plan import Plan
from jaxdet.train.pretrained import is_resnet, map_backbone
from jaxdet.train.sources import Source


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


def optimizer_for(plan: Plan, frozen: bool = False) -> optax.GradientTransformation:
    """Muon for the hidden layers' kernels, on which it needs far fewer steps than Adam; Adam for the rest.

    A pretrained backbone has Adam at a lower rate, or nothing where it is frozen. In a `frozen` step its gradient is
    zero, and Adam waits.
    """

    def hidden_kernels(model: Any) -> Any:
        matrix = optax.contrib.MuonDimensionNumbers()
        return jax.tree.map_with_path(lambda path, _: matrix if path[-1].name == "kernel" else None, model)

    rate = _schedule(plan.learning_rate, plan.steps)
    settings = {"beta": 0.9, "weight_decay": 0.05, "consistent_rms": 0.2}
    muon = optax.contrib.muon(rate, muon_weight_dimension_numbers=hidden_kernels, **settings)
    if not plan.recipe.backbone:
        return optax.chain(optax.clip_by_global_norm(10.0), muon)
    gently = optax.adam(_schedule(plan.backbone_rate, plan.steps - plan.frozen_steps), b2=0.99)
    if frozen:
        gently = optax.GradientTransformation(gently.init, optax.identity().update)
    parts = optax.partition({"new": muon, "pretrained": gently, "frozen": optax.set_to_zero()}, _kinds_of_weights)
    return optax.chain(optax.clip_by_global_norm(10.0), parts)


def _schedule(peak: float, steps: int) -> optax.Schedule:
    warm_up = steps // 20 + 1
    rise, fall = (
        optax.linear_schedule(peak / warm_up, peak, warm_up),
        optax.linear_schedule(peak, 0, max(steps - warm_up, 1)),
    )
    return optax.join_schedules([rise, fall], [warm_up])


def _kinds_of_weights(model: Any) -> Any:
    def kinds(part: Any) -> Any:
        return (
            jax.tree.map(lambda learns: "pretrained" if learns else "frozen", part.learning())
            if is_resnet(part)
            else "new"
        )

    return jax.tree.map(kinds, model, is_leaf=is_resnet)


def first_state(source: Source) -> State:
    """A new model, from the plan's seed. A pretrained backbone is still blank."""
    plan = source.plan
    model = plan.recipe.build(jax.random.split(jax.random.key(plan.seed))[0], len(source.class_names))
    return State(model, optimizer_for(plan).init(model), jnp.int32(0))


def examples(source: Source, keys: Array, fed: Any) -> tuple[Any, GroundTruth, Array]:
    """The images and truth that a step learns from, and a key for each image's loss."""
    draw_keys, loss_keys = split_each(keys, 2)
    return *source.draw(draw_keys, fed), loss_keys


def replayed(source: Source) -> Iterator[tuple[Array, Any]]:
    """This process's keys and feed for each step, from the first."""
    plan, feed = source.plan, source.feed(0)
    for step in range(plan.steps):
        yield plan.keys(step)[own_rows(plan.batch_size)], next(feed)


def step_for(source: Source, mesh: Mesh, frozen: bool = False) -> Callable[[State, Any], tuple[State, Log]]:
    """From the state and what the host feeds to the next state. Devices exchange only sums.

    Each image has its own key, so that the run does not depend on how many devices there are. In a `frozen` step,
    no gradient is taken through a pretrained backbone.
    """
    plan, recipe = source.plan, source.plan.recipe

    def on_device(state: State, keys: Array, fed: Any) -> tuple[State, Log]:
        images, truth, loss_keys = examples(source, keys, fed)

        def objective(model: Any) -> tuple[Array, Log]:
            if frozen:
                model = map_backbone(jax.lax.stop_gradient, model)
            loss = recipe.loss(recipe.working(model), images, truth, loss_keys).psum(AXIS)
            return loss.total, Log(loss.terms, loss.objects, loss.unmatched)

        # Each device differentiates its own copy, so that the sum over devices is taken once, and in float32.
        gradients, log = jax.grad(objective, has_aux=True)(jax.lax.pcast(state.model, AXIS, to="varying"))
        updates, optimizer = optimizer_for(plan, frozen).update(
            jax.lax.psum(gradients, AXIS), state.optimizer, state.model
        )
        return State(optax.apply_updates(state.model, updates), optimizer, state.step + 1), log

    def step(state: State, fed: Any) -> tuple[State, Log]:
        keys = jax.reshard(plan.keys(state.step), jax.NamedSharding(mesh, P(AXIS)))
        return jax.shard_map(on_device, mesh=mesh, in_specs=(P(), P(AXIS), P(AXIS)), out_specs=P())(state, keys, fed)

    return jax.jit(step, donate_argnums=0)
