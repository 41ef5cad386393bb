import math
from functools import partial

import jax
import numpy as np
import pytest

import jaxdet
from tests.helpers import A, D, close, same_loss


def test_smooth_l1_by_hand():
    close(jaxdet.smooth_l1_loss([0.25, -2], 0, beta=0.5), [0.0625, 1.75])
    close(jaxdet.smooth_l1_loss([0.25, -2], 1, beta=0), [0.75, 3])


def test_focal_by_hand():
    close(jaxdet.focal_loss(math.log(3), [1, 0]), [0.25 / 16 * math.log(4 / 3), 0.75 * 9 / 16 * math.log(4)])
    close(jaxdet.focal_loss(0, 1, alpha=None, gamma=0), math.log(2))


def test_iou_loss_by_hand():
    close(jaxdet.iou_loss(A, D, overlap=jaxdet.giou), 1.2)


@pytest.mark.peer
def test_equal_to_pytorch():
    import torch
    from torchvision.ops import sigmoid_focal_loss

    values, targets = np.linspace(-8, 8, 41, dtype=np.float32), np.resize(np.float32([0, 1, 0.3]), 41)
    wanted = torch.tensor(targets)
    same_loss(lambda x: jaxdet.focal_loss(x, targets).sum(), lambda x: sigmoid_focal_loss(x, wanted).sum(), values)
    cross_entropy = torch.nn.BCEWithLogitsLoss()
    same_loss(lambda x: jaxdet.sigmoid_loss(x, targets).mean(), lambda x: cross_entropy(x, wanted), values)
    for beta in 0, 1 / 9, 2:
        theirs = torch.nn.SmoothL1Loss(beta=beta)
        same_loss(
            lambda x, b=beta: jaxdet.smooth_l1_loss(x, targets, beta=b).mean(), lambda x, f=theirs: f(x, wanted), values
        )


def test_soft_target_losses_by_hand():
    logit, against = math.log(3), lambda target: -target * math.log(0.75) - (1 - target) * math.log(0.25)
    close(jaxdet.quality_focal_loss(logit, [0.25, 0]), [against(0.25) / 4, against(0) * 9 / 16])
    close(jaxdet.varifocal_loss(logit, [0.25, 0]), [against(0.25) / 4, against(0) * 27 / 64])
    close(jaxdet.matchability_loss(logit, [0.25, 0]), [against(0.125), against(0) * 0.75**1.5])


def test_distribution_focal_by_hand():
    logits = np.log([0.5, 0.25, 0.125, 0.125])
    close(jaxdet.distribution_focal_loss(logits, [-3, 1.25, 99]) / math.log(2), [1, 2.25, 3])


def slope(loss, logit, target, argument=0, **options):
    return jax.grad(lambda *inputs: loss(*inputs, **options), argument)(float(logit), float(target))


def test_weights_are_held_constant_as_in_the_released_code():
    close(slope(jaxdet.matchability_loss, -2, 0), 0.004906, 1e-6)
    close(slope(jaxdet.varifocal_loss, -2, 0), 0.001270, 1e-6)
    close(slope(jaxdet.varifocal_loss, -2, 0, hold_weight=False), 0.003653, 1e-6)


@pytest.mark.parametrize("name", ["sigmoid", "focal", "quality_focal", "varifocal", "matchability"])
def test_no_gradient_flows_into_a_class_target(name):
    assert slope(getattr(jaxdet, f"{name}_loss"), 0.3, 0.6, argument=1) == 0


def test_sigmoid_loss_keeps_its_digits_at_extreme_logits():
    close(jaxdet.sigmoid_loss([30, -30, -np.inf, np.inf], [1, 0, 0, 1]) / math.exp(-30), [1, 1, 0, 0])
    close(slope(jaxdet.sigmoid_loss, 0, 0.2), 0.3)


def test_softmax_by_hand():
    logits = np.float32([math.log(2), -np.inf, 0, 0])
    close(jaxdet.softmax_loss(logits, [0, 0, 2], [1, 0.5, 0]) / math.log(2), [1, 1.5, 2])
    close(jax.grad(jaxdet.softmax_loss)(logits, 0, 0.5), [0, 0, 0.25, -0.25])
    close(jaxdet.softmax_scores(logits), [0.5, 0, 0.25])
    close(jaxdet.distribution_mean(logits), 1.25)
    assert np.isnan(jaxdet.softmax_loss(logits, [-1, 4])).all()


@pytest.mark.peer
def test_softmax_losses_equal_their_peers():
    import torch
    from ultralytics.utils.loss import DFLoss

    rng = np.random.default_rng(0)
    logits, labels, wanted = (
        np.float32(rng.normal(size=(40, 6))),
        rng.integers(6, size=40),
        np.float32(rng.uniform(-1, 7, 40)),
    )
    theirs = partial(torch.nn.functional.cross_entropy, target=torch.tensor(labels))
    same_loss(lambda x: jaxdet.softmax_loss(x, labels).mean(), theirs, logits)
    theirs = partial(DFLoss(6), target=torch.tensor(wanted).view(-1, 4))
    same_loss(lambda x: jaxdet.distribution_focal_loss(x, wanted).mean(), lambda x: theirs(x).mean(), logits)
    bins = torch.arange(6.0)
    same_loss(
        lambda x: (jaxdet.distribution_mean(x) ** 2).mean(), lambda x: ((x.softmax(1) @ bins) ** 2).mean(), logits
    )
    same_loss(lambda x: (jaxdet.softmax_scores(x) ** 2).sum(), lambda x: (x.softmax(1)[:, :-1] ** 2).sum(), logits)
