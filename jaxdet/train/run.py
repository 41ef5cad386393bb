"""A whole run: read, train, save, evaluate, draw."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax

from jaxdet._extras import needs_extra
from jaxdet.data.dataset import Batch
from jaxdet.metrics.accumulator import Accumulator
from jaxdet.metrics.report import Report
from jaxdet.plot import plot_detections, plot_losses
from jaxdet.structures.detections import Detections
from jaxdet.train.loop import fit
from jaxdet.train.recipe import Recipe, Source
from jaxdet.train.run_folder import create_run, save_weights, write_json
from jaxdet.train.sources import FileSource, open_source

with needs_extra("train"):
    from rich import progress
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

_PICTURES, _SHOWN_SCORE, _FAULTS_SHOWN = 6, 0.25, 10


def train(recipe: Recipe, say: Callable[[str], None] = print, *, started: float | None = None) -> Path:
    """Run a recipe, and return the folder of results. `started` is a `time.perf_counter()` to count seconds from."""
    started = started or time.perf_counter()
    source = open_source(recipe)
    recipe, names = source.recipe, source.class_names
    adapted = recipe.adapted(source)
    folder = create_run(recipe, names, source.training.category_ids if isinstance(source, FileSource) else None)
    if isinstance(source, FileSource):
        _describe(source, say)
    with _progress_bar(recipe) as report:
        model, log = fit(recipe, adapted, report)
    save_weights(folder, model)

    scores, batch, found = _evaluate(recipe, source, model)
    shown = found.replace(mask=found.mask & (found.scores >= _SHOWN_SCORE))
    pictures = jax.tree.map(lambda leaf: leaf[batch.mask][:_PICTURES], (batch.images, shown, batch.truth))
    plot_detections(*pictures, class_names=names).savefig(folder / "detections.png")
    plot_losses({"total": sum(log.terms.values()), **log.terms}).savefig(folder / "loss.png")
    per_class = dict(zip(names, scores.per_class["AP50"].tolist(), strict=True))
    metrics: dict[str, Any] = {
        **scores.summary,
        "AP50_per_class": per_class,
        "unmatched_share": float(log.unmatched.sum() / max(log.objects.sum(), 1)),
        "loss": float(sum(values[-20:].mean() for values in log.terms.values())),
        "steps": recipe.steps,
        "seconds": round(time.perf_counter() - started, 1),
    }
    write_json(folder / "metrics.json", metrics)
    summary = "AP50 {AP50:.3f} and AP {AP:.3f} in {seconds:.0f} s; {unmatched_share:.1%} of training objects unmatched"
    say(summary.format(**metrics))
    say(f"Wrote metrics.json, detections.png, loss.png, settings.json and weights to {folder}")
    return folder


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
    bar, line = (
        progress.Progress(recipe.name, progress.BarColumn(), progress.MofNCompleteColumn(), clock),
        Text("compiling"),
    )
    task = bar.add_task("", total=recipe.steps)

    def report(step: int, terms: dict[str, float]) -> None:
        bar.update(task, completed=step)
        line.plain = "  ".join(f"{name} {value:.3f}" for name, value in terms.items())

    with Live(Group(bar, line), console=(console := Console())):
        yield report
    if not console.is_terminal:
        console.line()


def _evaluate(recipe: Recipe, source: Source, model: Any) -> tuple[Report, Batch, Detections]:
    """The scores on the held-out images, and the first batch with its detections."""
    detect, accumulator = jax.jit(recipe.detect), Accumulator(class_names=source.class_names)
    for number, batch in enumerate(source.held_out()):
        found = jax.device_get(detect(model, recipe.prepare(batch.images)))
        accumulator.update(batch.restore(found), batch.original, mask=batch.mask, image_ids=batch.index)
        if number == 0:
            first = batch, found
    return accumulator.report(), *first
