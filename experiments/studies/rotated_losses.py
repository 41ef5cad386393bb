"""Does the exact IoU train rotated boxes better than the Gaussian overlaps that stand in for it?"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxdet
from experiments.studies.detectors import CLASSES, RARE, Detector
from experiments.studies.network import Network
from experiments.studies.study import Panel, main
from experiments.studies.training import figure, held_out, scorer, to_learn, train

SCENES = jaxdet.SyntheticScenes(max_objects=3, min_size=0.2, max_size=0.3, min_aspect=1.0, max_aspect=8.0)
ASPECTS = 1, 2, 4, 8
OVERLAPS = {"exact IoU": jaxdet.iou, "ProbIoU": jaxdet.probiou, "KLD": jaxdet.kld_overlap}
CODER, ANCHORS = jaxdet.RotatedDistanceCoder(), jaxdet.point_anchors(SCENES.image_size, [4])


def fcos(overlap):
    """Its matching reads no prediction, and its box term is the overlap alone, so nothing else differs."""

    def parts(output):
        logits, centerness, sides, angle = jnp.split(output, [CLASSES, CLASSES + 1, CLASSES + 5], -1)
        return logits, jnp.concatenate([2 * jax.nn.softplus(sides), angle], -1), centerness, ANCHORS

    options = {"matcher": jaxdet.FCOSMatcher(radius=1.5), "coder": CODER, "overlap": overlap, "box_weight": 2.0}
    return Detector(
        Network((4,), [RARE] * CLASSES + [0] + [1, 0, 1, 0] + [0]),
        lambda output, truth: jaxdet.fcos_loss(*parts(output), truth, **options),
        lambda output: jaxdet.fcos_decode(*parts(output), coder=CODER),
    )


def study(budget):
    scenes = (SCENES.replace(min_aspect=float(aspect), max_aspect=float(aspect)) for aspect in ASPECTS)
    tests = [held_out(partial(own, rotated=True), budget) for own in scenes]
    data, score, reports = to_learn(partial(SCENES, rotated=True), budget), scorer(fcos(None)), {}
    for name, overlap in OVERLAPS.items():
        models = train(fcos(overlap), data, budget)
        reports[name] = np.stack([score(models, test) for test in tests], -1)
    return [
        Panel(
            title, "long side / short side", list(ASPECTS), {name: figure(own, title) for name, own in reports.items()}
        )
        for title in ("AP75", "AP50")
    ]


if __name__ == "__main__":
    main(study)
