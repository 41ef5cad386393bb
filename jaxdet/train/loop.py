"""The one training loop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import PartitionSpec as P

from jaxdet._errors import UserError
from jaxdet.train.checkpoints import Checkpoints
from jaxdet.train.devices import data_mesh, from_all, is_first, placed, placed_ahead
from jaxdet.train.pretrained import load_resnet, with_backbone
from jaxdet.train.sources import Source
from jaxdet.train.step import Log, State, first_state, replayed, step_for
from jaxdet.train.storage import by_path, filled

_STEPS_PER_REPORT = 20
_BYTES_UNDER_WAY = 256 << 20
_TERMS = "log.terms."


def fit(
    source: Source,
    report: Callable[[int, dict[str, float]], None],
    checkpoints: Checkpoints | None = None,
    evaluate: Callable[[int, Any], None] | None = None,
) -> tuple[Any, Log]:
    """Train from the last checkpoint, or else a new model. `report` hears the step and the recent terms.

    `evaluate` is given the step and the model at the plan's intervals, but not after the last step.

    Returns:
        The model, on the host, and the log of every step.

    Raises:
        KeyboardInterrupt: after saving, if the process was asked to stop.
    """
    plan, (state, history) = source.plan, _start(source, checkpoints)
    mesh, done = data_mesh(), int(state.step)
    if np.ptp(from_all([done])):
        raise UserError("the processes see different checkpoints; to resume, all of them need the run's folder")
    step, frozen_step = (step_for(source, mesh, frozen) for frozen in (False, True))  # Each compiles when it is used.
    state, logs = placed(state, mesh, P()), []

    with _asked_to_stop() as asked, placed_ahead(source.feed(done), mesh) as batches:
        while done < plan.steps:
            state, log = (frozen_step if done < plan.frozen_steps else step)(state, fed := next(batches))
            logs.append(log)
            done += 1
            saving = done % plan.checkpoint_every == 0 or done == plan.steps
            scoring = evaluate and plan.evaluate_every and done % plan.evaluate_every == 0 and done < plan.steps
            if len(logs) < _steps_per_report(fed) and not saving and not scoring:
                continue
            recent = jax.tree.map(lambda *values: np.stack(values), *jax.device_get(logs))
            _check_finite(recent, done - len(logs))
            history.append(recent)
            logs.clear()
            report(done, {name: float(values.mean()) for name, values in recent.terms.items()})
            if scoring:
                evaluate(done, jax.device_get(state.model))
            stop = from_all([asked.is_set()]).any()
            if checkpoints and is_first() and (stop or saving):
                checkpoints.save(done, by_path({"state": state, "log": _joined(history)}))
            if stop:
                raise KeyboardInterrupt(
                    f"saved step {done}; go on with --resume --out {checkpoints and checkpoints.run}"
                )
    model = jax.device_get(state.model)
    if not all(np.isfinite(weights).all() for weights in jax.tree.leaves(model)):
        raise UserError("the weights are not finite after the last step; try a lower --learning-rate")
    return plan.recipe.completed(model, replayed(source)), _joined(history)


def _start(source: Source, checkpoints: Checkpoints | None) -> tuple[State, list[Log]]:
    new = partial(first_state, source)
    if checkpoints is None or (saved := checkpoints.latest()) is None:
        state, recipe = jax.jit(new)(), source.plan.recipe
        if recipe.backbone:
            state = state._replace(
                model=with_backbone(state.model, load_resnet(recipe.backbone, recipe.frozen_stages)[1])
            )
        return state, []
    terms = {path.removeprefix(_TERMS): values for path, values in saved.items() if path.startswith(_TERMS)}
    state = filled({"state": jax.eval_shape(new)}, saved, checkpoints.folders[-1])["state"]
    return state, [Log(terms, saved["log.objects"], saved["log.unmatched"])]


def _steps_per_report(fed: Any) -> int:
    """Only a report waits for the device, and batches pile up until then. So large ones are reported on more often."""
    own_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(fed)) // jax.process_count()
    return min(_STEPS_PER_REPORT, _BYTES_UNDER_WAY // max(own_bytes, 1))


def _joined(history: list[Log]) -> Log:
    return jax.tree.map(lambda *values: np.concatenate(values), *history)


def _check_finite(log: Log, steps_before: int) -> None:
    finite = np.isfinite(list(log.terms.values())).all(0)
    if not finite.all():
        step = steps_before + finite.argmin() + 1
        raise UserError(f"the loss is not finite at step {step}; try a lower --learning-rate")


@contextmanager
def _asked_to_stop() -> Iterator[threading.Event]:
    """An event that the first Ctrl-C or SIGTERM sets. A second acts at once."""
    asked = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def note(number: int, _: Any) -> None:
        asked.set()
        signal.signal(number, before[number])

    before: dict[int, Any] = {number: signal.signal(number, note) or signal.SIG_DFL for number in signals}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
