"""One network under every matcher: AP against steps, and the cost of a step."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxdet
from experiments.studies.detectors import on_anchors
from experiments.studies.study import Panel, main
from experiments.studies.training import figure, held_out, scorer, stages, to_learn

SCENES, BCCD_SIZE, STAGES = jaxdet.SyntheticScenes(), (96, 128), 5
SIZES = {8: [16], 16: [32]}  # One square anchor in each cell.


def on_finest_grid(candidates, truth):
    """`GridMatcher` takes one level, so the others learn background."""
    anchors, (rows, columns) = candidates.anchors, candidates.anchors.grid_sizes[0]
    cells, coarser = (
        jaxdet.grid_cells((8 * rows, 8 * columns), (rows, columns)),
        [(0, 0), (0, sum(anchors.level_sizes[1:]))],
    )
    own = jaxdet.GridMatcher()(jaxdet.Candidates(anchors=cells, boxes=candidates.boxes[:, : rows * columns]), truth)
    return jaxdet.Assignment.from_index(jnp.pad(own.index, coarser), jnp.pad(own.positive, coarser))


MATCHERS = {
    "grid": on_finest_grid,
    "prior": jaxdet.PriorMatcher(),
    "max-IoU": jaxdet.MaxIoUMatcher(0.5, 0.4),
    "bipartite": jaxdet.BipartiteMatcher(),
    "FCOS": jaxdet.FCOSMatcher(radius=1.5, reach=2.0),
    "ATSS": jaxdet.ATSSMatcher(),
    "task-aligned": jaxdet.TaskAlignedMatcher(),
    "SimOTA": jaxdet.SimOTAMatcher(),
    "OTA": jaxdet.OTAMatcher(),
    "Hungarian": jaxdet.HungarianMatcher((jaxdet.FocalCost(), jaxdet.L1Cost(), jaxdet.GIoUCost())),
}


def blood_cells(folder, name):
    split = jaxdet.read_dataset(folder, split=name)
    whole = next(split.batches(len(split), image_size=BCCD_SIZE))
    return jax.device_put((whole.images, whole.truth.replace(crowd=None)))  # It has no crowds.


def compare(data, training, test, budget, **options):
    ap, cost = {}, {}
    for name, matcher in MATCHERS.items():
        detector = on_anchors(test[0].shape[1:3], SIZES, [1], matcher=matcher)
        steps, models, cost[name] = zip(*stages(detector, training, budget, count=STAGES, **options), strict=True)
        score = scorer(detector)
        ap[name] = np.stack([figure(score(own, test), "AP") for own in models], -1)
    step_ms = {name: np.array(own)[:, None] for name, own in cost.items()}
    return [Panel(f"AP on {data}", "steps", steps, ap), Panel("ms a step", "matcher", [data], step_ms, False, digits=1)]


def study(budget):
    panels = compare("scenes", to_learn(SCENES, budget), held_out(SCENES, budget), budget)
    if budget.bccd:
        splits = (blood_cells(budget.bccd, name) for name in ("trainval", "test"))
        flips = partial(jaxdet.random_flip, vertical=0.5)
        panels += compare("BCCD", *splits, budget._replace(steps=budget.steps // 2), batch=4, augment=flips)
    return panels


if __name__ == "__main__":
    main(study)
