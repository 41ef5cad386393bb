import jax
import numpy as np
import pytest
from hypothesis import given, settings

import jaxdet
from tests.helpers import A, B, D, chosen, close, random_boxes, rngs
from tests.reference import boxes as reference


def expected_pairs(boxes, scores, mask, *, iou_threshold=0.5, class_aware=True, multi_label=True, max_candidates=None):
    n, classes = scores.shape
    ids = [i * classes + c for i in np.flatnonzero(mask) for c in range(classes) if scores[i, c] >= 0.05]
    if not multi_label:
        ids = [i for i in ids if i % classes == np.nanargmax(scores[i // classes])]
    best = sorted(ids, key=lambda i: -scores.flat[i])[:max_candidates]
    labels = np.arange(n * classes) % classes if class_aware else None
    return reference.nms(boxes.reshape(-1, 4), scores.ravel(), iou_threshold, labels, best), len(best) < len(ids)


@pytest.mark.parametrize(
    ("per_class", "options"),
    [
        (False, {}),
        (True, {"class_aware": False}),
        (True, {"multi_label": False}),
        (False, {"iou_threshold": None}),
        (False, {"max_candidates": 30}),
    ],
)
@settings(max_examples=6)
@given(rng=rngs)
def test_against_reference(per_class, options, rng):
    """Few distinct boxes and scores: many ties, and the reading goes on through several pools."""
    table, mask = random_boxes(rng, rng.integers(1, 20), side=8, whole=True), rng.random(900) < 0.9
    boxes = rng.choice(table, (900, 3)) if per_class else rng.choice(table, (900, 1)).repeat(3, 1)
    scores = np.float32(rng.choice([np.nan, 0, 0.2, 0.5, 0.7], (900, 3)))
    clipped = boxes.clip(0, 7)
    kept, cut = expected_pairs(clipped, scores, mask, **options)
    given_boxes, settings = boxes if per_class else boxes[:, 0], {"per_class_boxes": per_class, **options}
    found = jax.device_get(jaxdet.postprocess(given_boxes, scores, mask=mask, image_size=(7, 7), **settings))
    assert (found.index * 3 + found.labels)[found.mask].tolist() == kept[:100]
    assert found.truncated == (cut or len(kept) > 100)
    close(found.boxes[found.mask], clipped.reshape(-1, 4)[kept[:100]])
    close(found.scores[found.mask], scores.ravel()[kept[:100]])


def test_no_hidden_cut_loses_the_lowest_score():
    boxes, scores = np.float32([A] * 9000 + [D]), np.linspace(0.9, 0.1, 9001)[:, None]
    found = jaxdet.postprocess(boxes, scores)
    assert (chosen(found), found.truncated) == ([0, 9000], False)


def test_gradients_reach_only_what_is_kept():
    gradient = jax.grad(lambda scores: jaxdet.postprocess([A, B, D], scores).scores.sum())(
        np.float32([[0.9], [0.8], [0.4]])
    )
    assert gradient.ravel().tolist() == [1, 0, 1]


def test_per_class_boxes_must_match_the_scores():
    with pytest.raises(ValueError, match=r"scores: expected shape \[..., N, C\] with C = 2 as in boxes, got \(5, 3\)"):
        jaxdet.postprocess(np.zeros((5, 2, 4)), np.zeros((5, 3)), per_class_boxes=True)
