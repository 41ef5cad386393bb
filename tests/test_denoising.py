import jax
import numpy as np
import pytest
from hypothesis import given, settings

import jaxdet
from tests.helpers import close, one_image, random_truth, rngs, targets

KEY, MIDDLE = jax.random.key(0), one_image([[45, 40, 55, 60]], [2])


def many_copies():
    noisy = jaxdet.denoising_queries(KEY, MIDDLE, image_size=(100, 100), classes=5, queries=4000, box_noise=0.5)
    moves = (100 * jaxdet.convert_boxes(noisy.boxes, "cxcywh", "xyxy") - MIDDLE.boxes) / (
        0.5 * np.array([5, 10, 5, 10])
    )
    return np.asarray(moves), np.asarray(noisy.labels), np.asarray(noisy.assignment.positive)


def test_corners_move_by_half_sides_and_a_quarter_of_the_labels_are_drawn_again():
    moves, labels, near = many_copies()
    for own, least in (moves[near], 0), (moves[~near], 1):
        close(np.percentile(abs(own), [0, 25, 50, 100]) - least, [0, 0.25, 0.5, 1], 0.02)
        close((own > 0).mean(0), 0.5, 0.03)
    close(np.bincount(labels) / 4000, [0.05, 0.05, 0.8, 0.05, 0.05], 0.015)


@settings(max_examples=12)
@given(rngs)
def test_groups_and_attention_against_reference(rng):
    truth = random_truth(rng, slots=6).replace(crowd=rng.random(6) < 0.3)
    sizes = {"image_size": (32, 40), "classes": 3, "queries": 13, "own_queries": 2}
    noisy = jaxdet.denoising_queries(KEY, truth, **sizes, label_noise=0, box_noise=0)
    slots, expected, groups = np.flatnonzero(truth.mask & ~truth.crowd).tolist(), [], []
    while slots and len(expected) + 2 * len(slots) <= 13:
        groups += [len(expected)] * 2 * len(slots)
        expected += slots + ["-"] * len(slots)
    used = len(expected)
    assert targets(noisy.assignment) == expected + [None] * (13 - used)
    copies = np.resize(np.int32(slots), used)
    close(jaxdet.convert_boxes(noisy.boxes, "cxcywh", "xyxy")[:used], truth.boxes[copies] / [40, 32, 40, 32], 1e-4)
    assert noisy.labels[:used].tolist() == truth.labels[copies].tolist()
    allowed = [
        [b >= 13 or a == b or (max(a, b) < used and groups[a] == groups[b]) for b in range(15)] for a in range(15)
    ]
    assert noisy.attention_mask.tolist() == allowed


def test_every_object_of_an_overfull_image_has_its_turn():
    truth = jax.tree.map(lambda leaf: leaf[None].repeat(300, 0), one_image([[0, 0, 8, 8]] * 5))
    noisy = jaxdet.denoising_queries(KEY, truth, image_size=(8, 8), classes=1, queries=4)
    counts = noisy.assignment.counts(truth)
    assert (counts.max(), *set(counts.sum(1).tolist())) == (1, 2)
    close(counts.mean(0), 0.4, 0.08)
    assert np.isfinite(jax.scipy.special.logit(noisy.boxes)).all()


@pytest.mark.peer
def test_the_noise_is_that_of_transformers():
    import torch
    from scipy.stats import ks_2samp
    from transformers.models.rt_detr.modeling_rt_detr import get_contrastive_denoising_training_group as groups

    torch.manual_seed(0)
    labels = [{"class_labels": torch.tensor([2]), "boxes": torch.tensor([[0.2, 0.5, 0.3, 0.2]])}]
    classes, logits, blocked, _ = groups(labels, 5, 3, lambda own: own, num_denoising_queries=1000)
    truth = one_image([[5, 40, 35, 60]], [2])
    noisy = jaxdet.denoising_queries(KEY, truth, image_size=(100, 100), classes=5, queries=2000, own_queries=3)
    np.testing.assert_array_equal(noisy.attention_mask, blocked == 0)
    close((noisy.labels == 2).mean(), (classes == 2).float().mean(), 0.03)
    for half in np.s_[0::2], np.s_[1::2]:
        ours, theirs = (np.round(own, 4) for own in (np.asarray(noisy.boxes[half]), logits[0, half].sigmoid().numpy()))
        assert ks_2samp(ours, theirs).pvalue.min() > 1e-3
