import math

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
