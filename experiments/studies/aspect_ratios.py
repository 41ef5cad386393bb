"""Do unseen aspect ratios hurt, and does augmentation repair that?"""

from functools import partial

import numpy as np

import jaxdet
from experiments.studies.detectors import yolo_v1
from experiments.studies.study import Panel, main
from experiments.studies.training import figure, held_out, scorer, to_learn, train

SQUARISH = jaxdet.SyntheticScenes(min_size=0.2, max_size=0.35, min_aspect=0.8, max_aspect=1.25)
ASPECTS = {"1/3": 1 / 3, "1/2": 1 / 2, "1": 1.0, "2": 2.0, "3": 3.0}
WIDE_AND_TALL = SQUARISH.replace(min_aspect=1 / 3.5, max_aspect=3.5)
TRAINING = {
    "trained on 0.8 to 1.25": (SQUARISH, {}),
    "the same, stretched up to 3×": (
        SQUARISH,
        {"augment": partial(jaxdet.random_scale_shift, scale=0.0, shift=0.0, aspect=2.0)},
    ),
    "trained on 1/3.5 to 3.5": (WIDE_AND_TALL, {}),
}


def study(budget):
    tests = [held_out(SQUARISH.replace(min_aspect=aspect, max_aspect=aspect), budget) for aspect in ASPECTS.values()]
    lines, score = {}, scorer(detector := yolo_v1())
    for name, (scenes, options) in TRAINING.items():
        models = train(detector, to_learn(scenes, budget), budget, **options)
        lines[name] = np.stack([figure(score(models, test), "AP") for test in tests], -1)
    return [Panel("AP", "width / height", list(ASPECTS), lines)]


if __name__ == "__main__":
    main(study)
