"""A run's course, as it goes: on the terminal, and in log.csv."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxdet._extras import needs_extra
from jaxdet.train.plan import Plan

with needs_extra("train"):
    from rich import progress
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

SCORES = "AP50", "AP"
Row = dict[str, float]


class Course:
    """A row for each report, with the mean of each term since the last, and any scores on held-out images.

    It goes on from the rows of `file` up to step `start`. With no file, nothing is written.
    """

    def __init__(self, file: Path | None, start: int) -> None:
        self.file, self.line = file, Text("compiling")
        self.rows = [row for row in _read(file) if row["step"] <= start] if file and file.exists() else []
        self.scored = [row for row in self.rows if set(SCORES) <= row.keys()]
        self._is_written = False

    def add(self, step: int, figures: Row) -> None:
        """Figures for a step that has a row already are added to that."""
        is_new = not self.rows or self.rows[-1]["step"] != step
        self.rows += [{"step": step}] * is_new
        self.rows[-1] |= figures
        if set(SCORES) <= figures.keys():
            self.scored = [*(row for row in self.scored if row["step"] != step), self.rows[-1]]
        terms = [f"{name} {value:.3f}" for name, value in self.rows[-1].items() if name not in ("step", *SCORES)]
        latest = ["AP50 {AP50:.3f}  AP {AP:.3f} at step {step}".format(**row) for row in self.scored[-1:]]
        self.line.plain = "  ".join(terms + latest)
        if self.file:
            self._write(self.file, whole=not (is_new and self._is_written))

    def _write(self, file: Path, *, whole: bool) -> None:
        names = dict.fromkeys(name for row in (self.rows[0], self.rows[-1]) for name in row if name not in SCORES)
        target = file.with_name(f".{file.name}.partial") if whole else file
        with target.open("w" if whole else "a", encoding="utf-8", newline="") as stream:
            writer = csv.DictWriter(stream, [*names, *SCORES], extrasaction="ignore")
            if whole:
                writer.writeheader()
            writer.writerows(self.rows if whole else self.rows[-1:])
        target.replace(file)
        self._is_written = True


@contextmanager
def shown(plan: Plan, course: Course) -> Iterator[progress.Progress]:
    """A bar with one task, over the course's last figures. Only the process that writes shows it."""
    clock = progress.TimeRemainingColumn(elapsed_when_finished=True)
    bar = progress.Progress(plan.recipe.name, progress.BarColumn(), progress.MofNCompleteColumn(), clock)
    bar.add_task("", total=plan.steps)
    with Live(Group(bar, course.line), console=(console := Console(quiet=course.file is None))):
        yield bar
    if not console.is_terminal:
        console.line()


def _read(file: Path) -> Iterator[Row]:
    """A row that a kill cut short is left out."""
    for row in csv.DictReader(file.read_text("utf-8-sig", "replace").splitlines()):
        with suppress(ValueError, TypeError, KeyError):
            yield {name: float(value) for name, value in row.items() if value != ""} | {"step": int(row["step"])}
