"""A whole run: read, train, save, evaluate, draw."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from jaxdet.train.briefing import briefing
from jaxdet.train.checkpoints import Checkpoints
from jaxdet.train.devices import is_first, together
from jaxdet.train.limits import require
from jaxdet.train.loop import fit
from jaxdet.train.outcome import evaluated
from jaxdet.train.plan import Plan
from jaxdet.train.pool import prepared
from jaxdet.train.pretrained import EXAMPLE
from jaxdet.train.progress import Course, shown
from jaxdet.train.resuming import check_against_log
from jaxdet.train.run_folder import (
    Settings,
    check_unused,
    is_finished,
    locked,
    new_folder,
    read_settings,
    write_json,
    write_settings,
)
from jaxdet.train.sources import FileSource, SceneSource, Source, open_source
from jaxdet.train.split_record import Split
from jaxdet.train.storage import by_path, write_arrays

_SUMMARY = "AP50 {AP50:.3f}, AP {AP:.3f} in {seconds:.0f} s; {unmatched_share:.1%} of training objects unmatched"


def train(
    plan: Plan,
    out: Path | None = None,
    *,
    resume: bool = False,
    say: Callable[[str], None] = print,
    started: float | None = None,
) -> None:
    """Run a plan, or go on with the one stored in `out`. `started` is a `time.perf_counter()` to count seconds from."""
    started = started or time.perf_counter()
    say = say if is_first() else lambda line: None
    with ExitStack() as locks:
        with together():
            if is_first() and resume:
                locks.enter_context(locked(out))
            elif is_first():
                check_unused(out)
        if resume and is_finished(out):
            say(f"The run in {out} has finished already")
            return
        source, training = _reopen(plan, out, say) if resume else _open(plan)
        with together():
            if is_first() and not resume:
                out = new_folder(out, Path("runs", plan.recipe.name))
                locks.enter_context(locked(out))
            if is_first():
                _record(out, source)
        for line in briefing(source):
            say(line)

        checkpoints = Checkpoints(out) if is_first() or resume else None
        course = Course(out / "log.csv" if is_first() else None, checkpoints.step if checkpoints else 0)
        with shown(source.plan, course) as bar:

            def report(step: int, terms: dict[str, float]) -> None:
                bar.update(bar.task_ids[0], completed=step)
                course.add(step, terms)

            def evaluate(step: int, model: Any) -> None:
                course.add(step, evaluated(source, model, glance=True).headline)

            model, log = fit(training, report, checkpoints, evaluate)
        if is_first():
            write_arrays(out / "weights", by_path(model))
        outcome = evaluated(source, model)
        if is_first():
            course.add(source.plan.steps, outcome.headline)
            outcome.draw(out, log, course.scored)
            metrics = outcome.metrics(log) | {"seconds": round(time.perf_counter() - started, 1)}
            write_json(out / "metrics.json", metrics)  # Last, since it marks the run as finished.
            checkpoints.clear()
            say(_SUMMARY.format(**metrics))
            for kind, scores in outcome.more.items():
                say("That is for the boxes. The {} AP50 is {AP50:.3f}, and AP {AP:.3f}".format(kind, **scores.summary))
            say(f"Wrote metrics.json, detections.png, loss.png, log.csv, settings.json and weights to {out}")
            if plan.data and not plan.recipe.backbone:
                say(f"On photographs, a pretrained network usually does much better: add --backbone {EXAMPLE}")


def _open(plan: Plan, recorded: Split | None = None) -> tuple[SceneSource | FileSource, Source]:
    """The run's images, and the same as the loop takes them."""
    with together():
        source = open_source(plan, recorded)
        return source, prepared(source)


def _reopen(plan: Plan, folder: Path, say: Callable[[str], None]) -> tuple[SceneSource | FileSource, Source]:
    """`_open`, for data that must be as it was."""
    recorded = Split.read(folder / "split.json") if (folder / "split.json").exists() else None
    source, training = _open(plan, recorded)
    same_classes = source.class_names == read_settings(folder).class_names
    require(same_classes, f"{plan.data}: its classes have changed since the run began")
    if plan.data and not recorded:
        check_against_log(training, Checkpoints(folder))
        say("warning: this run did not record its split, so a change to its data may have gone unseen")
    return source, training


def _record(folder: Path, source: SceneSource | FileSource) -> None:
    category_ids = source.training.category_ids if isinstance(source, FileSource) else None
    write_settings(folder, Settings(source.plan, source.class_names, category_ids))
    if isinstance(source, FileSource):
        write_json(folder / "split.json", source.split.as_dict())
