"""Every matcher, each on its own family's anchors; the samplers; and the parts of a cost."""

from functools import partial

import numpy as np

import jaxdet
from experiments.benchmarks import heads, inputs
from experiments.benchmarks.case import Case, Peer
from experiments.benchmarks.cases import detr, yolo_v1
from experiments.benchmarks.heads import STRIDES, yolo_v8_candidates
from experiments.benchmarks.inputs import Load
from experiments.benchmarks.pytorch import finished, targets, tensor, torch_peer
from experiments.benchmarks.sweeps import LOADS, swept
from experiments.benchmarks.ways import WITHOUT_GRAD

WITH_AN_ODD_COUNT = LOADS | {"4 images of 31,941 points": Load(images=4, zoom=3.8)}


def on(anchors_for):
    def draw(rng, load):
        anchors = anchors_for(load)
        return jaxdet.Candidates(anchors=anchors), inputs.truth(rng, load, heads.side_of(anchors))

    return draw


def without_rivals(rng, load):
    candidates, truth = on(heads.default_boxes)(rng, load)
    return candidates, heads.without_rivals(candidates.anchors, truth)


def squares(rng, load, ratios=(1,)):
    """Of about 8 strides. Exactly equal ones would tie in IoU, and rounding would then decide."""
    anchors = jaxdet.pyramid_anchors((load.side(640),) * 2, STRIDES, (64, 128, 256), ratios)
    return on(
        lambda _: anchors.replace(boxes=inputs.jittered(np.random.default_rng(0), np.asarray(anchors.boxes), 0.01))
    )(rng, load)


def off_the_borders(rng, load):
    """A centre on the border of two cells is in the later for us, and in neither's region for the baseline."""
    candidates, truth = yolo_v8_candidates(rng, load)
    return candidates, truth.replace(boxes=truth.boxes + np.float32(0.25))


def on_priors(rng, load):
    _, deltas, anchors, truth = heads.anchor_head(rng, load, heads.priors(load))
    return jaxdet.Candidates(anchors=anchors, boxes=np.asarray(jaxdet.YoloCoder().decode(deltas, anchors))), truth


def on_grid(rng, load):
    output, truth = yolo_v1.draw(rng, load)
    boxes, size = np.asarray(jaxdet.yolo_v1_decode(output, image_size=yolo_v1.SIZE)[0]), yolo_v1.SIZE
    return jaxdet.Candidates(anchors=jaxdet.grid_cells(size, output.shape[1:3], per_cell=2), boxes=boxes), truth


def queries(rng, load):
    logits, boxes, truth = detr.draw(rng, load, layers=1, queries=300)
    boxes, scores = map(np.asarray, jaxdet.detr_decode(logits[:, 0], boxes[:, 0], image_size=detr.SIZE))
    return jaxdet.Candidates(boxes=boxes, scores=scores, image_size=np.float32([detr.SIZE] * load.images)), truth


def codes(assignment):
    """torchvision's: the object's place among the real ones, -1 for a negative, and -2 for the ignored."""
    return list(np.select([assignment.positive, assignment.negative], [assignment.index, -1], -2))


def image_by_image(name, bind):
    """A peer that takes one image's real objects. Where there are none, it is not called."""

    def prepare(candidates, truth):
        match, objects = bind(candidates), targets(truth)
        slots = [tensor(np.append(own.nonzero()[0], [-2, -1])) for own in truth.mask]
        nothing = partial(slots[0].new_full, candidates.places.shape[-2:-1], -1)
        return finished(
            lambda: (slots, [match(i, own) if len(own["boxes"]) else nothing() for i, own in enumerate(objects)])
        )

    return [Peer(name, prepare, lambda result: [slots[found] for slots, found in zip(*result, strict=True)])]


def torchvision_matcher(kind, *settings):
    def bind(candidates):
        from torchvision.models.detection import _utils
        from torchvision.ops import box_iou

        matcher, anchors = getattr(_utils, kind)(*settings), tensor(candidates.places)
        return lambda _, own: matcher(box_iou(own["boxes"], anchors))

    return image_by_image("torchvision", bind)


def pytorch_atss(candidates):
    from experiments.benchmarks.baselines.assigners import atss

    anchors, layout = tensor(candidates.places), (list(candidates.anchors.level_sizes), candidates.anchors.per_cell())
    return lambda _, own: atss(anchors, *layout, own["boxes"])


def pytorch_sim_ota(candidates):
    from experiments.benchmarks.baselines.assigners import sim_ota

    fields = candidates.places, candidates.anchors.strides, candidates.boxes, candidates.scores
    anchors, strides, boxes, scores = map(tensor, fields)
    return lambda image, own: sim_ota(anchors, strides, boxes[image], scores[image], own["boxes"], own["labels"])


def ultralytics_matching(candidates, truth):
    from ultralytics.utils.tal import TaskAlignedAssigner

    assigner = TaskAlignedAssigner(10, candidates.scores.shape[-1], 0.5, 6.0, list(STRIDES))
    most, anchors = truth.mask.sum(1).max(), np.asarray(candidates.anchors.boxes)
    objects = truth.labels[..., None], truth.boxes * truth.mask[..., None], np.float32(truth.mask[..., None])
    points = (anchors[:, :2] + anchors[:, 2:]) / 2
    arguments = list(map(tensor, (candidates.scores, candidates.boxes, points, *(own[:, :most] for own in objects))))
    return finished(lambda: assigner(*arguments))


def soft_targets(assignment):
    return np.where(assignment.quality > 1e-4, assignment.index, -1), assignment.quality


def their_soft_targets(result):
    quality = result[2].amax(-1)
    return result[4].masked_fill(quality <= 1e-4, -1), quality


def transformers_matching(candidates, truth):
    from transformers.loss.loss_for_object_detection import HungarianMatcher

    scores = np.concatenate([candidates.scores, 1 - candidates.scores.sum(-1, keepdims=True)], -1)
    outputs = {"logits": tensor(np.log(scores)), "pred_boxes": tensor(detr.fractions(candidates.boxes))}
    labels = detr.their_labels(truth)
    return finished(lambda: HungarianMatcher(1, 5, 2)(outputs, labels))


def pairs(assignment):
    return [(own.nonzero()[0], index[own]) for index, own in zip(assignment.index, assignment.positive, strict=True)]


def matcher_cases(matcher, draw, peers=(), answer=codes, loads=LOADS, **options):
    return swept(Case(type(matcher).__name__, draw, matcher, peers, answer, **options), loads=loads)


def claim_by_overlap(candidates, one):
    overlap = jaxdet.iou(candidates.places, one.boxes)
    return overlap > 0.5, overlap


def matched(anchors_for):
    def draw(rng):
        assignment = jaxdet.MaxIoUMatcher()(*on(anchors_for)(rng, Load()))
        return inputs.normal(rng, *assignment.index.shape), assignment

    return draw


def torchvision_sampler(keys, assignment):
    from torchvision.models.detection._utils import BalancedPositiveNegativeSampler

    labels = list(tensor(np.select([assignment.positive, assignment.negative], [1, 0], -1)))
    return finished(lambda: BalancedPositiveNegativeSampler(256, 0.5)(labels))


def pytorch_best_k():
    import torch

    return lambda values: torch.zeros_like(values, dtype=torch.bool).scatter(-1, values.topk(13).indices, True)


CASES = [
    *matcher_cases(jaxdet.GridMatcher(), on_grid),
    *matcher_cases(jaxdet.PriorMatcher(), on_priors),
    *matcher_cases(jaxdet.MaxIoUMatcher(), on(heads.rpn_anchors), torchvision_matcher("Matcher", 0.7, 0.3, True)),
    *matcher_cases(
        jaxdet.BipartiteMatcher(),
        on(heads.default_boxes),
        torchvision_matcher("SSDMatcher", 0.5),
        draw_to_check=without_rivals,
    ),
    *matcher_cases(jaxdet.FCOSMatcher(), on(heads.points), loads=WITH_AN_ODD_COUNT),
    *matcher_cases(jaxdet.ATSSMatcher(), squares, image_by_image("PyTorch", pytorch_atss)),
    Case(
        "ATSSMatcher, 3 anchors a cell",
        partial(squares, load=Load(), ratios=(0.5, 1, 2)),
        jaxdet.ATSSMatcher(),
        image_by_image("PyTorch", pytorch_atss),
        codes,
    ),
    *matcher_cases(
        jaxdet.TaskAlignedMatcher(k=10, alpha=0.5, overlap=jaxdet.ciou),
        yolo_v8_candidates,
        [Peer("Ultralytics", ultralytics_matching, their_soft_targets)],
        soft_targets,
        WITH_AN_ODD_COUNT,
        draw_to_check=partial(yolo_v8_candidates, apart=True),
        tolerance=1e-4,
    ),
    *matcher_cases(jaxdet.SimOTAMatcher(), off_the_borders, image_by_image("PyTorch", pytorch_sim_ota)),
    *matcher_cases(jaxdet.OTAMatcher(), yolo_v8_candidates),
    *matcher_cases(jaxdet.HungarianMatcher(), queries, [Peer("Transformers", transformers_matching)], pairs),
    Case(
        "Assignment.from_claims",
        partial(on(heads.default_boxes), load=Load()),
        partial(jaxdet.Assignment.from_claims, claim_by_overlap),
        ways=WITHOUT_GRAD,
    ),
    *(
        Case(type(cost).__name__, partial(queries, load=Load()), cost, ways=(*WITHOUT_GRAD, "grad"))
        for cost in (jaxdet.ClassCost(), jaxdet.FocalCost(), jaxdet.L1Cost(), jaxdet.GIoUCost())
    ),
    Case(
        "balanced_sample 16×200,508",
        lambda rng: (inputs.keys(rng, 16), matched(heads.rpn_anchors)(rng)[1]),
        jaxdet.balanced_sample,
        [
            Peer(
                "torchvision",
                torchvision_sampler,
                lambda masks: [int((a | b).sum()) for a, b in zip(*masks, strict=True)],
            )
        ],
        answer=lambda sample: list(sample.mask.sum(1)),
        ways=WITHOUT_GRAD,
    ),
    Case("hard_negatives 16×8,732", matched(heads.default_boxes), jaxdet.hard_negatives, ways=WITHOUT_GRAD),
    Case(
        "best_k 16×8,400",
        lambda rng: (inputs.normal(rng, 16, 8400),),
        lambda values: jaxdet.best_k(values, 13),
        [torch_peer("PyTorch", pytorch_best_k)],
        ways=WITHOUT_GRAD,
    ),
]
