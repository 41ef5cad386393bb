"""Draw every matcher's answer on one scene, for the manual."""

import jax
import jax.numpy as jnp
from matplotlib.figure import Figure

import jaxdet
from experiments.pages import DOCS
from experiments.studies.matchers import MATCHERS, SIZES
from jaxdet.plot import draw_assignment


def draw() -> Figure:
    scenes = jaxdet.SyntheticScenes((96, 96), min_objects=3, max_objects=3, min_size=0.1, max_size=0.6, noise=0.02)
    images, truth = scenes(jax.random.key(179), 1)
    anchors = jaxdet.pyramid_anchors(scenes.image_size, list(SIZES), list(SIZES.values()), [1])
    nearness = jaxdet.iou_matrix(anchors.boxes, truth.boxes[0], overlap=jaxdet.diou)
    nearest, skill = nearness.argmax(1), jnp.clip(0.4 + nearness.max(1, keepdims=True), 0.01, 0.95)
    boxes = anchors.boxes + skill * (truth.boxes[0, nearest] - anchors.boxes)
    scores = 0.01 + skill * jax.nn.one_hot(truth.labels[0, nearest], 3)
    shown = jaxdet.Candidates(anchors=anchors, boxes=boxes)
    candidates = shown.replace(boxes=boxes[None], scores=scores[None])

    figure = Figure((14, 6.1), layout="constrained")
    for axes, (name, matcher) in zip(figure.subplots(2, 5).flat, MATCHERS.items(), strict=True):
        image, *own = jax.tree.map(lambda leaf: leaf[0], (images, truth, matcher(candidates, truth)))
        draw_assignment(axes, 0.4 * image.mean(-1, keepdims=True).repeat(3, -1), shown, *own)
        axes.set_title(name)
    return figure


if __name__ == "__main__":
    draw().savefig(DOCS / "images" / "matchers-on-a-scene.png", dpi=100)
