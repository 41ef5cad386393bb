"""Every job that has a peer, as a dot."""

import re

import numpy as np
from matplotlib.figure import Figure

from experiments.benchmarks.report import compared


def chart(results):
    """A line for each function, with a dot for each of its rows."""
    ratios = {}
    for result in compared(results):
        ratios.setdefault(re.match(r"[\w.]+", result.case)[0], []).append(result.ratio)
    names = sorted(ratios, key=lambda name: np.median(ratios[name]))
    figure = Figure((8, 1 + 0.2 * len(names)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="the fastest peer's time over jaxdet's", ymargin=0.02)
    for row, name in enumerate(names):
        colours = ["C3" if ratio < 1 else "C1" if ratio < 2 else "C0" for ratio in ratios[name]]
        axes.scatter(ratios[name], [row] * len(colours), s=22, c=colours, zorder=3)
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(2, color="grey", linewidth=1, linestyle="--")
    axes.grid(alpha=0.25)
    return figure
