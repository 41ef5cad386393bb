"""How far do thresholds and scoring rules move the AP of the same models?"""

import numpy as np

import jaxdet
from experiments.studies.detectors import on_anchors
from experiments.studies.study import Panel, main
from experiments.studies.training import figure, held_out, scorer, to_learn, train

SCENES = jaxdet.SyntheticScenes(max_objects=6, crowding=0.3)
SCORES, NMS, HITS = [0.001, 0.01, 0.05, 0.25, 0.5], [0.1, 0.3, 0.5, 0.7, 0.9], [0.3, 0.5, 0.7, 0.8, 0.9]
RULES = {
    "VOC2007": jaxdet.Voc(eleven_point=True, inclusive_pixels=True),
    "VOC2012": jaxdet.Voc(inclusive_pixels=True),
    "COCO AP50": jaxdet.Coco(iou_thresholds=(0.5,)),
    "COCO AP": jaxdet.Coco(),
}


def study(budget):
    detector, test = on_anchors(SCENES.image_size, {8: [16], 16: [32]}, [1]), held_out(SCENES, budget)
    models, score = train(detector, to_learn(SCENES, budget), budget), scorer(detector)

    def lines(settings, metrics=("AP50", "AP")):
        reports = np.stack([score(models, test, **setting) for setting in settings], -1)
        return {metric: figure(reports, metric) for metric in metrics}

    return [
        Panel("AP", "score threshold", SCORES, lines({"score_threshold": least} for least in SCORES)),
        Panel("AP", "NMS threshold", NMS, lines({"iou_threshold": most} for most in NMS)),
        Panel("AP", "IoU for a hit", HITS, lines(({"protocol": jaxdet.Coco((least,))} for least in HITS), ["AP"])),
        Panel(
            "AP", "rules", list(RULES), lines(({"protocol": rules} for rules in RULES.values()), ["AP"]), joined=False
        ),
    ]


if __name__ == "__main__":
    main(study)
