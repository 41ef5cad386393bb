"""Does the background swamp YOLOv1's objects without λ_noobj?"""

import numpy as np

import jaxdet
from experiments.studies.detectors import yolo_v1
from experiments.studies.study import Panel, main
from experiments.studies.training import figure, held_out, recall, scorer, to_learn, train

SCENES = jaxdet.SyntheticScenes()
COORD, NOOBJ = [1, 5, 25], [0.05, 0.5, 1, 10]


def study(budget):
    detector, test = yolo_v1(), held_out(SCENES, budget)
    coord, noobj = np.float32(np.meshgrid(COORD, NOOBJ, indexing="ij")).reshape(2, -1)
    models = train(detector, to_learn(SCENES, budget), budget, sweep={"lambda_coord": coord, "lambda_noobj": noobj})
    score = scorer(detector)
    results = {
        "AP": figure(score(models, test), "AP"),
        "Recall at score 0.25": recall(score(models, test, score_threshold=0.25)),
    }
    names = [f"λ_coord {weight}" for weight in COORD]
    return [
        Panel(title, "λ_noobj", NOOBJ, dict(zip(names, np.split(values, len(COORD), 1), strict=True)))
        for title, values in results.items()
    ]


if __name__ == "__main__":
    main(study)
