"""A whole run: read, train, save, evaluate, draw."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax

from jaxdet._extras import needs_extra
from jaxdet.metrics.accumulator import Accumulator
from jaxdet.metrics.report import Report
from jaxdet.plot import plot_detections, plot_losses
from jaxdet.train.checkpoints import Checkpoints
from jaxdet.train.devices import is_first
from jaxdet.train.loop import fit
from jaxdet.train.recipe import Recipe, Source, require
from jaxdet.train.run_folder import Settings, new_folder, read_settings, resumed, write_json, write_settings
from jaxdet.train.sources import FileSource, open_source
from jaxdet.train.step import Log
from jaxdet.train.storage import by_path, write_arrays

with needs_extra("train"):
    from rich import progress
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

_PICTURES, _SHOWN_SCORE, _FAULTS_SHOWN = 6, 0.25, 10


def train(recipe: Recipe, say: Callable[[str], None] = print, *, started: float | None = None) -> None:
    """Run a recipe. `started` is a `time.perf_counter()` to count seconds from."""
    started = started or time.perf_counter()
    recipe.cluster.join()
    stored = read_settings(recipe.out) if recipe.resume and (recipe.out / "settings.json").exists() else None
    recipe = resumed(recipe, stored.recipe) if stored else recipe
    if stored and (recipe.out / "metrics.json").exists():
        say(f"The run in {recipe.out} has finished already")
        return
    source = open_source(recipe)
    recipe, folder, adapted = source.recipe, recipe.out or Path(), source.recipe.adapted(source)
    require(
        not stored or stored.class_names == source.class_names,
        f"{recipe.data}: its classes have changed since the run began",
    )
    if is_first() and not stored:
        folder = new_folder(recipe.out, Path("runs", recipe.name))
        ids = source.training.category_ids if isinstance(source, FileSource) else None
        write_settings(folder, Settings(recipe, source.class_names, ids))
    if is_first() and isinstance(source, FileSource):
        _describe(source, say)

    checkpoints = Checkpoints(folder) if is_first() or stored else None
    with _progress_bar(recipe) as report:
        model, log = fit(recipe, adapted, report, checkpoints)
    if is_first():
        write_arrays(folder / "weights", by_path(model))
    scores, shown = _evaluate(recipe, source, model)
    if is_first():
        plot_detections(*shown, class_names=source.class_names).savefig(folder / "detections.png")
        plot_losses({"total": sum(log.terms.values()), **log.terms}).savefig(folder / "loss.png")
        metrics = _metrics(scores, log) | {"seconds": round(time.perf_counter() - started, 1)}
        write_json(folder / "metrics.json", metrics)  # Last, since it marks the run as finished.
        checkpoints.clear()
        summary = "AP50 {AP50:.3f}, AP {AP:.3f} in {seconds:.0f} s; {unmatched_share:.1%} of training objects unmatched"
        say(summary.format(**metrics))
        say(f"Wrote metrics.json, detections.png, loss.png, settings.json and weights to {folder}")


def _metrics(scores: Report, log: Log) -> dict[str, Any]:
    return {
        **scores.summary,
        "AP50_per_class": dict(zip(scores.class_names, scores.per_class["AP50"].tolist(), strict=True)),
        "unmatched_share": float(log.unmatched.sum() / max(log.objects.sum(), 1)),
        "loss": float(sum(values[-20:].mean() for values in log.terms.values())),
        "steps": len(log.objects),
    }


def _describe(source: FileSource, say: Callable[[str], None]) -> None:
    height, width = source.recipe.image_size
    say(f"Training on {len(source.training)} images and evaluating on {len(source.evaluation)}, at {width}×{height}")
    faults = source.training.faults + source.evaluation.faults
    for fault in faults[:_FAULTS_SHOWN]:
        say(f"warning: {fault}")
    if len(faults) > _FAULTS_SHOWN:
        say(f"warning: and {len(faults) - _FAULTS_SHOWN} more such boxes")


@contextmanager
def _progress_bar(recipe: Recipe) -> Iterator[Callable[[int, dict[str, float]], None]]:
    clock = progress.TimeRemainingColumn(elapsed_when_finished=True)
    bar = progress.Progress(recipe.name, progress.BarColumn(), progress.MofNCompleteColumn(), clock)
    line = Text("compiling")
    task = bar.add_task("", total=recipe.steps)

    def report(step: int, terms: dict[str, float]) -> None:
        bar.update(task, completed=step)
        line.plain = "  ".join(f"{name} {value:.3f}" for name, value in terms.items())

    with Live(Group(bar, line), console=(console := Console(quiet=not is_first()))):
        yield report
    if not console.is_terminal:
        console.line()


def _evaluate(recipe: Recipe, source: Source, model: Any) -> tuple[Report, tuple]:
    """The scores on the held-out images of all processes, and a few of this one's with their detections and truth."""
    detect, accumulator, shown = recipe.detector(model), Accumulator(class_names=source.class_names), ()
    for batch in source.held_out():
        found = detect(batch.images)
        accumulator.update(batch.restore(found), batch.original, mask=batch.mask, image_ids=batch.index)
        sure = found.replace(mask=found.mask & (found.scores >= _SHOWN_SCORE))
        shown = shown or jax.tree.map(
            lambda leaf, real=batch.mask: leaf[real][:_PICTURES], (batch.images, sure, batch.truth)
        )
    return accumulator.all_gather().report(), shown
