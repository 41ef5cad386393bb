"""Pictures of boxes and of training, as matplotlib figures. No window opens, and no global setting changes."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxdet._extras import needs_extra
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth

with needs_extra("train"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle


def draw_boxes(
    axes: Axes, image: ArrayLike, boxes: GroundTruth | Detections, *, class_names: Sequence[str] | None = None
) -> None:
    """Draw one image with its truth or its detections, a colour for each class."""
    image, boxes = np.asarray(image), jax.device_get(boxes)
    if np.ndim(boxes.mask) != 1:
        raise ValueError(f"boxes: expected those of one image, got batch axes {np.shape(boxes.mask)[:-1]}")
    height, width = image.shape[:2]
    axes.imshow(image, extent=(0, width, height, 0))
    axes.set(xticks=[], yticks=[], xlim=(0, width), ylim=(height, 0))
    for slot in np.flatnonzero(boxes.mask)[::-1]:
        (x1, y1, x2, y2), label = np.asarray(boxes.boxes)[slot], int(boxes.labels[slot])
        colour, text = f"C{label % 10}", str(label) if class_names is None else class_names[label]
        if isinstance(boxes, Detections):
            text += f" {boxes.scores[slot]:.2f}"
        axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=colour, linewidth=1.5))
        tag = {"facecolor": colour, "linewidth": 0, "pad": 1}
        at_top = y1 < 0.05 * height
        style = {"va": "top" if at_top else "bottom", "color": "white", "fontsize": 7, "clip_on": True}
        axes.text(max(x1, 0), max(y1, 0), text, style, bbox=tag, parse_math=False)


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


def plot_losses(history: Mapping[str, ArrayLike]) -> Figure:
    """Each term against the step, on a log scale, averaged so as to leave at most 200 points."""
    figure = Figure((7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="step", ylabel="loss", yscale="log")
    lines = []
    for values in map(np.asarray, history.values()):
        runs = np.array_split(np.arange(len(values)), min(len(values), 200))
        means = [values[run].mean() for run in runs]
        lines += axes.plot([run.mean() + 1 for run in runs], means, marker="." if len(runs) < 20 else "")
    for text in axes.legend(lines, list(history), frameon=False).get_texts():
        text.set_parse_math(False)
    axes.grid(alpha=0.3)
    return figure
