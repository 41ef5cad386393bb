"""Pictures of boxes, assignments, reports and training, as matplotlib figures. No window opens."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxdet._extras import needs_extra
from jaxdet._text import printable
from jaxdet.boxes.geometry import rotated
from jaxdet.boxes.rotated import RotatedBoxes
from jaxdet.matchers.assignment import Assignment
from jaxdet.metrics.report import Report
from jaxdet.metrics.rle import drawn
from jaxdet.structures.candidates import Candidates
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.supervise import LEAST_QUALITY

with needs_extra("train"):
    from matplotlib.axes import Axes
    from matplotlib.colors import to_rgba
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch, Rectangle

_SURE_KEYPOINT = 0.01  # Low, since a heatmap's peak holds a small share of it.


def draw_boxes(
    axes: Axes, image: ArrayLike, boxes: GroundTruth | Detections, *, class_names: Sequence[str] | None = None
) -> None:
    """Draw one image with its truth or its detections, a colour for each class. Masks and keypoints are drawn too."""
    image, boxes = np.asarray(image), jax.device_get(boxes)
    if np.ndim(boxes.mask) != 1:
        raise ValueError(f"boxes: expected those of one image, got batch axes {np.shape(boxes.mask)[:-1]}")
    _show(axes, image)
    _draw_shapes(axes, image.shape[:2], boxes)
    for slot in np.flatnonzero(boxes.mask)[::-1]:
        label, score = int(boxes.labels[slot]), f" {boxes.scores[slot]:.2f}" if isinstance(boxes, Detections) else ""
        _tagged(
            axes, boxes.boxes[slot], f"{label if class_names is None else class_names[label]}{score}", f"C{label % 10}"
        )


def plot_boxes(
    image: ArrayLike, boxes: GroundTruth | Detections, *, class_names: Sequence[str] | None = None
) -> Figure:
    """One image with its truth or its detections."""
    figure, axes = _canvas(image)
    draw_boxes(axes, image, boxes, class_names=class_names)
    return figure


def draw_assignment(
    axes: Axes, image: ArrayLike, candidates: Candidates, truth: GroundTruth, assignment: Assignment
) -> None:
    """Draw which of one image's candidates learn from which object.

    Each object has a colour, and its positives are dots of that colour, which grow with their quality. Their faint
    outlines are their predicted boxes if `candidates.boxes` is this image's `[N, 4]`, and otherwise their anchors. Grey
    crosses are ignored candidates.

    An object's tag is its number of positives. One that `Loss.unmatched` would count is dashed and says so. The legend
    gives each object's summed quality and its best prediction's IoU; of many, it lists the ten of least quality.
    """
    places, batch = candidates.places, np.shape(assignment.counts(truth))[:-1]
    if np.ndim(places) != 2 or batch:
        raise ValueError(f"assignment: expected that of one image, got batch axes {batch or np.shape(places)[:-2]}")
    has_predictions = np.shape(candidates.boxes)[:-1] == np.shape(places)[:-1]  # type: ignore[arg-type]
    places, boxes = map(_on_host, (places, candidates.boxes if has_predictions else places))
    truth, assignment, coverage = jax.device_get((truth, assignment, assignment.coverage(boxes, truth)))
    _show(axes, image)
    x, y = rotated(places).columns[:2]
    ignored = ~assignment.positive & ~assignment.negative
    axes.scatter(x[ignored], y[ignored], s=12, c="grey", marker="x", linewidths=0.7)
    entries = {}
    for slot in np.flatnonzero(truth.countable):
        colour, own = f"C{slot % 10}", assignment.positive & (assignment.index == slot)
        quality = assignment.quality[own]
        for box in boxes[own]:
            axes.add_patch(_outline(box, edgecolor=colour, linewidth=0.6, alpha=0.6))
        axes.scatter(x[own], y[own], s=6 + 34 * quality, c=colour, edgecolors="white", linewidths=0.6, zorder=3)
        taught = quality.max(initial=0) >= LEAST_QUALITY
        _tagged(axes, truth.boxes[slot], str(len(quality)) if taught else "unmatched", colour, "-" if taught else "--")
        fit = f", best IoU {coverage.best_iou[slot]:.2f}" if has_predictions else ""
        entries[slot] = Patch(color=colour, label=f"quality {coverage.quality[slot]:.2f}{fit}")
    if worst := sorted(entries, key=lambda slot: coverage.quality[slot])[:10]:
        axes.legend(handles=[entries[slot] for slot in sorted(worst)], fontsize=7, handlelength=1, loc="best")


def plot_assignment(image: ArrayLike, candidates: Candidates, truth: GroundTruth, assignment: Assignment) -> Figure:
    """One image with its assignment, as `draw_assignment` shows it."""
    figure, axes = _canvas(image)
    draw_assignment(axes, image, candidates, truth, assignment)
    return figure


def plot_detections(
    images: ArrayLike, detections: Detections, truth: GroundTruth, *, class_names: Sequence[str] | None = None
) -> Figure:
    """A batch of images, each twice: with its truth, and beside that with its detections."""
    images, (detections, truth) = np.asarray(images), jax.device_get((detections, truth))
    count, height, width = images.shape[:3]
    pairs, inches = (3, 2.2) if width <= 128 else (2, 4.0)
    pairs = min(pairs, count)
    rows = -(-count // pairs)
    figure = Figure((2 * pairs * inches, rows * inches * min(height / width, 2) + 0.3), layout="constrained")
    for image in range(count):
        for side, (title, boxes) in enumerate({"truth": truth, "predicted": detections}.items()):
            axes = figure.add_subplot(rows, 2 * pairs, 2 * image + side + 1, title=title if image < pairs else "")
            draw_boxes(axes, images[image], jax.tree.map(lambda a, i=image: a[i], boxes), class_names=class_names)
    return figure


def plot_curves(report: Report) -> Figure:
    """Precision against recall, for all classes together and for each. The legend names at most ten."""
    figure = Figure((7, 5), layout="constrained")
    title = f"{report.similarity} {report.iou_threshold:g}"
    axes = figure.add_subplot(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02), title=title)
    labels = np.flatnonzero(~np.isnan(report.per_class["AP"])).tolist()
    many, lines = len(labels) > 10, []
    for label in *labels, None:
        _, precision, recall = report.curve(label)
        style = {"color": "black", "linewidth": 2.5} if label is None else {"color": "silver"} if many else {}
        lines += axes.plot([0, *recall], [*precision[:1], *precision] or [0], drawstyle="steps-pre", **style)
    lines += axes.plot(report.best_f1.recall, report.best_f1.precision, "ro")
    names = ["each class"] if many else [report.class_names[label] for label in labels]
    _legend(axes, lines[-len(names) - 2 :], [*names, "all", f"best F1, at score {report.best_f1.threshold:.3g}"])
    return figure


def plot_confusion(report: Report) -> Figure:
    """The confusion matrix at the best-F1 threshold. Of many classes it shows the 40 most frequent."""
    matrix, names = report.confusion(), [*report.class_names, "background"]
    shown = [*np.sort(np.argsort(-(matrix.sum(0) + matrix.sum(1))[:-1], kind="stable")[:40]), len(names) - 1]
    matrix, side = matrix[np.ix_(shown, shown)], 3.5 + 0.25 * len(shown)
    figure = Figure((side, side), layout="constrained")
    axes = figure.add_subplot(xlabel="predicted", ylabel="true")
    axes.imshow(shares := matrix / np.maximum(matrix.sum(1, keepdims=True), 1), cmap="Blues", vmin=0, vmax=1)
    ticks = [printable(names[label]) for label in shown]
    axes.set_xticks(range(len(shown)), ticks, rotation=90, parse_math=False)
    axes.set_yticks(range(len(shown)), ticks, parse_math=False)
    for row, column in np.argwhere(matrix).tolist():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, matrix[row, column], ha="center", va="center", fontsize=7, color=colour)
    return figure


def plot_errors(report: Report) -> Figure:
    """The AP lost to each kind of error, beside the AP on each slice."""
    figure = Figure((9, 3), layout="constrained")
    for axes, (title, figures) in zip(
        figure.subplots(1, 2), {"lost to": report.errors, "on": report.slices}.items(), strict=True
    ):
        bars = axes.barh(list(figures), np.nan_to_num(list(figures.values())))
        axes.bar_label(
            bars, ["no such objects" if np.isnan(value) else f"{value:.3f}" for value in figures.values()], padding=3
        )
        axes.set(title=f"AP at {report.similarity} {report.iou_threshold:g} {title}", xmargin=0.2, yinverted=True)
    return figure


def plot_losses(history: Mapping[str, ArrayLike], *, scores: Mapping[str, Mapping[int, float]] | None = None) -> Figure:
    """Each term against the step, on a log scale, averaged so as to leave at most 200 points.

    Any `scores`, such as `{"AP50": {100: 0.4, 200: 0.6}}`, are drawn beside that.
    """
    figure = Figure((11 if scores else 7, 4), layout="constrained")
    axes = figure.add_subplot(1, 2 if scores else 1, 1, xlabel="step", ylabel="loss", yscale="log")
    lines = []
    for values in map(np.asarray, history.values()):
        runs = np.array_split(np.arange(len(values)), min(len(values), 200))
        means = [values[run].mean() for run in runs]
        lines += axes.plot([run.mean() + 1 for run in runs], means, marker="." if len(runs) < 20 else "")
    _legend(axes, lines, list(history))
    if scores:
        axes = figure.add_subplot(1, 2, 2, sharex=axes, xlabel="step", ylabel="on held-out images", ylim=(0, 1))
        _legend(axes, [axes.plot(list(own), list(own.values()), "o-")[0] for own in scores.values()], list(scores))
    return figure


def _draw_shapes(axes: Axes, size: tuple[int, ...], objects: GroundTruth | Detections) -> None:
    """Masks as a tint of their class's colour. A keypoint has its own colour, and shows if it is labelled or scored."""
    slots = np.flatnonzero(objects.mask)[::-1]
    if objects.instance_masks is not None and len(slots):
        masks = np.asarray(objects.instance_masks)
        tint = np.zeros((*(masks.shape[1:] or size), 4), np.uint8)
        for slot in slots:
            pixels = drawn(masks[slot], size) if masks.dtype == object else masks[slot]
            tint[pixels] = np.multiply(to_rgba(f"C{objects.labels[slot] % 10}", 0.55), 255)
        axes.imshow(tint, extent=(0, size[1], size[0], 0), interpolation="nearest")
    if objects.keypoints is not None:
        points = np.asarray(objects.keypoints)[slots]
        x, y, _ = points[shown := points[..., 2] > (_SURE_KEYPOINT if isinstance(objects, Detections) else 0)].T
        colours = [f"C{number % 10}" for number in shown.nonzero()[1]]
        axes.scatter(x, y, s=16, c=colours, edgecolors="white", linewidths=0.6, zorder=4)


def _legend(axes: Axes, lines: list, names: list[str]) -> None:
    axes.grid(alpha=0.3)
    for text, name in zip(axes.legend(lines, ["-"] * len(names), fontsize=9).get_texts(), names, strict=True):
        text.set(
            text=printable(name), parse_math=False
        )  # Set afterwards, since a legend drops names that start with _.


def _canvas(image: ArrayLike) -> tuple[Figure, Axes]:
    height, width = np.shape(image)[:2]
    figure = Figure(
        tuple(np.clip(max(height, width) / 100, 5, 16) * np.array([width, height]) / max(height, width) + 0.1)
    )
    return figure, figure.add_axes((0, 0, 1, 1))


def _show(axes: Axes, image: ArrayLike) -> None:
    height, width = np.shape(image)[:2]
    axes.imshow(np.asarray(image), extent=(0, width, height, 0))
    axes.set(xticks=[], yticks=[], xlim=(0, width), ylim=(height, 0))


def _on_host(boxes: Any) -> Any:
    if isinstance(boxes, RotatedBoxes):
        return boxes.replace(array=_on_host(boxes.array))
    return np.asarray(boxes, np.float32)


def _outline(box: Any, **style: Any) -> Rectangle:
    own = rotated(_on_host(box))
    _, _, width, height, angle = map(float, own.columns)
    return Rectangle(tuple(own.corners[0].tolist()), width, height, angle=np.degrees(angle), fill=False, **style)


def _tagged(axes: Axes, box: Any, text: str, colour: str, linestyle: str = "-") -> None:
    """The tag is at the box's highest corner, or the left one of two."""
    axes.add_patch(outline := _outline(box, edgecolor=colour, linewidth=1.5, linestyle=linestyle))
    x, y = min(outline.get_corners().tolist(), key=lambda point: point[::-1])
    style = {
        "va": "top" if y < 0.05 * axes.get_ylim()[0] else "bottom",
        "color": "white",
        "fontsize": 7,
        "clip_on": True,
    }
    tag = {"facecolor": colour, "linewidth": 0, "pad": 1}
    axes.text(max(x, 0), max(y, 0), printable(text), style, bbox=tag, parse_math=False)
