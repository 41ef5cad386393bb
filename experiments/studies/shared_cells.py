"""Does YOLOv1 miss objects that share a cell, and do classes per box recover them?"""

import jax
import jax.numpy as jnp
import numpy as np

import jaxdet
from experiments.studies.detectors import yolo_v1
from experiments.studies.study import Panel, main
from experiments.studies.training import held_out, recall, scorer, to_learn, train

SCENES = jaxdet.SyntheticScenes(min_objects=2, max_objects=4, min_size=0.14, max_size=0.22)
STRIDE, CROWDING = 16, [0.0, 0.2, 0.4, 0.6, 0.7]


def mixed(key, count):
    """Each scene has its own crowding."""
    crowding = jnp.linspace(0, max(CROWDING), count)
    return jax.vmap(lambda key, own: SCENES.replace(crowding=own)(key))(jax.random.split(key, count), crowding)


def with_room(truth, classes_per_box):
    """The share of the objects that the target holds."""
    layout = {"image_size": SCENES.image_size, "classes": 3, "grid_size": (64 // STRIDE,) * 2}
    _, assignment = jaxdet.yolo_v1_encode(truth, classes_per_box=classes_per_box, **layout)
    return assignment.positive.sum() / truth.mask.sum()


def study(budget):
    found, room, tests = {}, {}, [held_out(SCENES.replace(crowding=crowding), budget) for crowding in CROWDING]
    training = to_learn(mixed, budget)
    for name, per_box in {"classes per cell": False, "classes per box": True}.items():
        detector = yolo_v1(stride=STRIDE, classes_per_box=per_box)
        models, score = train(detector, training, budget), scorer(detector)
        found[name] = np.stack([recall(score(models, test, score_threshold=0.25)) for test in tests], -1)
        room[f"{name}: the target holds"] = np.tile(
            [with_room(truth, per_box) for _, truth in tests], (budget.seeds, 1)
        )
    return [Panel("Recall at score 0.25", "crowding", CROWDING, found | room)]


if __name__ == "__main__":
    main(study)
