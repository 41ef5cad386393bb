"""Hard negatives against all negatives against the focal loss; one scale against several."""

import math

import numpy as np

import jaxdet
from experiments.studies.detectors import on_anchors
from experiments.studies.study import Panel, main
from experiments.studies.training import figure, held_out, scorer, to_learn, train

SCENES = jaxdet.SyntheticScenes(min_size=0.12, max_size=0.7)
LOSSES = {
    "hard, 3:1": {"softmax": True, "negative_ratio": 3.0},
    "all": {"softmax": True, "negative_ratio": math.inf},
    "focal": {"softmax": False},
}
SCALES = {
    "one size on stride 8": {8: [21]},
    "three sizes on stride 8": {8: [11, 21, 40]},
    "three sizes on strides 4, 8 and 16": {4: [11], 8: [21], 16: [40]},
    "three sizes on strides 8, 16 and 32": {8: [11], 16: [21], 32: [40]},
}


def study(budget):
    training, test = to_learn(SCENES, budget), held_out(SCENES, budget)

    def reports_for(sizes, options):
        detector = on_anchors(
            SCENES.image_size, sizes, [0.7, 1.4], levels=3, matcher=jaxdet.BipartiteMatcher(), **options
        )
        return scorer(detector)(train(detector, training, budget), test)

    reports = {
        name: np.stack([reports_for(sizes, options) for options in LOSSES.values()], -1)
        for name, sizes in SCALES.items()
    }
    return [
        Panel(
            metric,
            "negatives",
            list(LOSSES),
            {name: figure(own, metric) for name, own in reports.items()},
            joined=False,
        )
        for metric in ("AP", "AP50")
    ]


if __name__ == "__main__":
    main(study)
