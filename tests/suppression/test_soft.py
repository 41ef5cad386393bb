import math

import numpy as np
import pytest
from hypothesis import given, settings

import jaxdet
from jaxdet import GaussianDecay, LinearDecay
from tests.helpers import A, B, D, chosen, close, random_boxes, rngs
from tests.reference.boxes import iou

DECAYS = [(GaussianDecay(), lambda x: math.exp(-(x**2) / 0.5)), (LinearDecay(0.2), lambda x: 1 - x * (x > 0.2))]


def test_by_hand():
    found = jaxdet.soft_nms([A, B, D], [0.9, 0.8, 0.4], decay=LinearDecay())
    assert chosen(found) == [0, 2, 1]
    close(found.scores, [0.9, 0.4, 0.8 * 38 / 119])
    close(jaxdet.matrix_nms([A, A, B], [0.9, 0.9, 0.8], decay=LinearDecay()), [0.9, 0, 0.8 * 38 / 119])
    fused = jaxdet.weighted_boxes_fusion([[A, D], [B, D]], [[0.9, 0.4], [0.3, 0]], np.zeros((2, 2), int))
    close(fused.boxes[:2], [[0.05, 0.05, 2.05, 2.05], D])
    close(fused.scores, [0.6, 0.2, 0, 0])


@pytest.mark.parametrize(("decay", "formula"), DECAYS)
@settings(max_examples=8)
@given(rng=rngs)
def test_against_reference(decay, formula, rng):
    boxes, scores, labels = random_boxes(rng, 25), np.float32(rng.random(25)), rng.integers(2, size=25)
    overlap = np.array([[iou(a, b) for b in boxes] for a in boxes]) * (labels[:, None] == labels)
    left, kept = {i: float(score) for i, score in enumerate(scores)}, {}
    while left and max(left.values()) >= 0.1:
        best = max(left, key=left.get)
        kept[best] = left.pop(best)
        left = {i: score * formula(overlap[best, i]) for i, score in left.items()}
    found = jaxdet.soft_nms(boxes, scores, decay=decay, labels=labels, score_threshold=0.1, max_outputs=18)
    assert (chosen(found), found.truncated) == (list(kept)[:18], len(kept) > 18)
    close(found.scores[found.mask], list(kept.values())[:18])

    better = [np.flatnonzero(scores > score) for score in scores]
    own = [formula(max(overlap[i, better[i]], default=0)) for i in range(25)]
    expected = [scores[j] * min((formula(overlap[i, j]) / own[i] for i in better[j]), default=1) for j in range(25)]
    close(jaxdet.matrix_nms(boxes, scores, decay=decay, labels=labels), expected)


@settings(max_examples=8)
@given(rngs)
def test_fusion_against_reference(rng):
    boxes, scores, labels = random_boxes(rng, 3, 12), rng.random((3, 12)), rng.integers(2, size=(3, 12))
    weighed, clusters = (scores * [[2], [1], [1]]).ravel(), []

    def mean(members):
        return np.average(boxes.reshape(-1, 4)[members], 0, weighed[members])

    for i in np.argsort(-weighed):
        fits = [iou(mean(own), boxes.reshape(-1, 4)[i]) * (labels.flat[own[0]] == labels.flat[i]) for own in clusters]
        if max(fits, default=0) > 0.3:
            clusters[np.argmax(fits)].append(i)
        else:
            clusters.append([i])
    expected = sorted(([weighed[own].mean() * min(len(own), 3) / 4, *mean(own)] for own in clusters), reverse=True)
    found = jaxdet.weighted_boxes_fusion(boxes, scores, labels, weights=[2, 1, 1], iou_threshold=0.3)
    close(np.c_[found.scores, found.boxes][found.mask], expected)


@pytest.mark.peer
def test_equal_to_ensemble_boxes():
    import ensemble_boxes

    rng = np.random.default_rng(0)
    boxes = random_boxes(rng, 3, 60, side=1)
    scores = np.float32(rng.random((3, 60)))
    labels = rng.integers(2, size=(3, 60))
    found = jaxdet.weighted_boxes_fusion(boxes, scores, labels, weights=[2, 1, 1], score_threshold=0.1)
    expected = ensemble_boxes.weighted_boxes_fusion(boxes, scores, labels, weights=[2, 1, 1], skip_box_thr=0.1)
    for ours, theirs in zip((found.boxes, found.scores, found.labels), expected, strict=True):
        close(ours[found.mask], theirs)
    for method, decay in enumerate([LinearDecay(0.3), GaussianDecay()], 1):
        found = jaxdet.soft_nms(boxes[0], scores[0], decay=decay, score_threshold=0.1)
        expected = ensemble_boxes.soft_nms(
            boxes[:1], scores[:1], 0 * labels[:1], method=method, iou_thr=0.3, thresh=0.1
        )
        close(found.boxes[found.mask], expected[0])
