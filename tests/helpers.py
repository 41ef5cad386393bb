"""Inputs that many tests share."""

import jax
import numpy as np
from hypothesis import strategies as st

import jaxdet

A, B, D = [0, 0, 2, 2], [0.2, 0.2, 2.2, 2.2], [3, 0, 5, 2]

rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def random_boxes(rng, *shape, side=32, whole=False):
    """Boxes in the image. Whole-number ones are rich in ties and in zero areas."""
    points = rng.integers(0, side + 1, (*shape, 2, 2)) if whole else rng.uniform(0, side, (*shape, 2, 2))
    return np.sort(points, axis=-2).reshape(*shape, 4).astype(np.float32)


def random_truth(rng, *batch, slots=8, classes=3, side=32):
    labels = rng.integers(classes, size=(*batch, slots))
    return jaxdet.GroundTruth(random_boxes(rng, *batch, slots, side=side), labels, rng.random(labels.shape) < 0.7)


def one_image(boxes, labels=None, **fields):
    """Truth with no batch axis."""
    labels = np.zeros(len(boxes), int) if labels is None else np.array(labels)
    fields = {name: np.array(values) for name, values in fields.items()}
    return jaxdet.GroundTruth(np.array(boxes, np.float32), labels, np.ones(len(boxes), bool), **fields)


def found(boxes, scores, labels=None):
    """Detections with no batch axis."""
    labels = np.zeros(len(scores), int) if labels is None else np.array(labels)
    return jaxdet.Detections(np.reshape(boxes, (-1, 4)), np.array(scores), labels, np.ones(len(scores), bool))


def objects_of(truth):
    """Slot → box, for one image's real objects."""
    return {int(slot): truth.boxes[slot].tolist() for slot in np.flatnonzero(truth.mask)}


def fixed(index):
    """A matcher from the peers' codes: an object's slot, -1 for a negative, and -2 for one to ignore."""
    index = np.asarray(index)
    return jaxdet.Assignment.from_index(index, index >= 0, negative=index == -1)


def same_loss(ours, theirs, *arrays, tolerance=1e-5):
    """Hold a JAX and a PyTorch function of the arrays to one value, and to one gradient within `tolerance`."""
    import torch

    leaves = [torch.tensor(np.asarray(array), requires_grad=True) for array in arrays]
    expected = theirs(*leaves)
    value, gradients = jax.value_and_grad(ours, range(len(arrays)))(*arrays)
    close(value, expected.item())
    for gradient, wanted in zip(gradients, torch.autograd.grad(expected, leaves), strict=True):
        np.testing.assert_allclose(gradient, wanted, rtol=0, atol=tolerance * wanted.abs().max().item())


def at(tree, index):
    return jax.tree.map(lambda leaf: leaf[index], tree)


def chosen(selection):
    return np.asarray(selection.index)[np.asarray(selection.mask)].tolist()


def targets(assignment):
    """Each candidate's object, "-" for a negative and None for one that is ignored."""
    rows = zip(assignment.index.tolist(), assignment.positive.tolist(), assignment.negative.tolist(), strict=True)
    return [index if positive else "-" if negative else None for index, positive, negative in rows]


def close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
