"""Do square-root sizes help small objects?"""

import numpy as np

import jaxdet
from experiments.studies.detectors import yolo_v1
from experiments.studies.study import Panel, main
from experiments.studies.training import figure, held_out, scorer, to_learn, train

SCENES = jaxdet.SyntheticScenes(min_size=0.1, max_size=0.6)
SIZES = {"6 to 12": ("s", 0, 12), "12 to 24": ("m", 12, 24), "24 to 38": ("l", 24, 64)}
PROTOCOL = jaxdet.Coco(area_ranges={suffix: (least**2, most**2) for suffix, least, most in SIZES.values()})


def study(budget):
    lines, training, test = {}, to_learn(SCENES, budget), held_out(SCENES, budget)
    for name, root_sizes in {"√w, √h": True, "w, h": False}.items():
        detector = yolo_v1(root_sizes=root_sizes)
        reports = scorer(detector)(train(detector, training, budget._replace(seeds=5)), test, PROTOCOL)
        lines[name] = np.stack([figure(reports, f"AP{suffix}") for suffix, _, _ in SIZES.values()], -1)
    return [Panel("AP", "size in pixels", list(SIZES), lines)]


if __name__ == "__main__":
    main(study)
