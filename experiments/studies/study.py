"""A study's command line, table and figure."""

import argparse
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from experiments.pages import DOCS, fill, table


class Budget(NamedTuple):
    """Steps of training, seeds, held-out images, and BCCD's folder if there is one."""

    steps: int = 1200
    seeds: int = 3
    images: int = 1024
    bccd: Path | None = None


QUICK = Budget(steps=10, images=32)


class Panel(NamedTuple):
    """`lines` maps a name to `[seeds, len(ticks)]` values. `joined` is false where the ticks have no order."""

    title: str
    across: str
    ticks: list
    lines: dict[str, np.ndarray]
    joined: bool = True
    digits: int = 3


def tables(panels):
    """Means and standard deviations, in Markdown."""

    def cells(panel, values):
        return [
            f"{np.mean(own):.{panel.digits}f} ± {np.std(own, ddof=1):.{panel.digits}f}" for own in np.transpose(values)
        ]

    return "\n\n".join(
        table(
            [f"{panel.title}, by {panel.across}", *map(str, panel.ticks)],
            [[name, *cells(panel, values)] for name, values in panel.lines.items()],
        )
        for panel in panels
    )


def chart(panels):
    """The same, with error bars."""
    rows = -(-len(panels) // 2)
    figure = Figure((4.8 * min(len(panels), 2), 3.5 * rows), layout="constrained")
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, min(len(panels), 2), number, xlabel=panel.across, ylabel=panel.title)
        for line, (name, values) in enumerate(panel.lines.items()):
            places = np.arange(len(panel.ticks)) + (0.15 if panel.joined else 0.7) * (
                (line + 0.5) / len(panel.lines) - 0.5
            )
            style = {"fmt": "o-" if panel.joined else "o", "markersize": 4, "capsize": 3, "label": name}
            axes.errorbar(places, np.mean(values, 0), np.std(values, 0, ddof=1), **style)
        axes.set_xticks(range(len(panel.ticks)), panel.ticks)
        axes.margins(y=0.15)
        axes.grid(alpha=0.3)
        if len(panel.lines) > 1:
            axes.legend(fontsize=8, ncols=1 + len(panel.lines) // 6)
    return figure


def main(study, arguments=None):
    """Run `study(budget)`, print its tables and save its figure."""
    module = sys.modules[study.__module__]
    name = Path(module.__file__).stem
    parser = argparse.ArgumentParser(prog=f"python -m experiments.studies.{name}", description=module.__doc__)
    parser.add_argument("--bccd", type=Path, metavar="FOLDER", help="BCCD, for the study of matchers")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--quick", action="store_true", help="a few steps, only to show that it runs")
    where.add_argument("--publish", action="store_true", help="write into the manual, and not the working folder")
    options, start = parser.parse_args(arguments), time.perf_counter()
    panels = study((QUICK if options.quick else Budget())._replace(bccd=options.bccd))
    picture = (DOCS / "images" if options.publish else Path()) / f"{name}.png"
    chart(panels).savefig(picture, dpi=100)
    print(tables(panels), f"Wrote {picture} after {time.perf_counter() - start:.0f} s", sep="\n\n")
    if options.publish:
        fill("studies.md", {name: tables(panels)})
    return panels
