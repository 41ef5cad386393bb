import math

import numpy as np

from tests.reference.boxes import centre


def softplus(x):
    return np.logaddexp(0, np.float64(x))


def sigmoid(x):
    return np.exp(-softplus(-x))


def cross_entropy(logit, target):
    return target * softplus(-logit) + (1 - target) * softplus(logit)


def softmax_loss(logits, label):
    return np.logaddexp.reduce(np.float64(logits)) - logits[label]


def focal(logit, target, alpha=0.25, gamma=2):
    miss = target * sigmoid(-logit) + (1 - target) * sigmoid(logit)
    return (alpha * target + (1 - alpha) * (1 - target)) * miss**gamma * cross_entropy(logit, target)


def deltas(box, anchor, weights=(1, 1, 1, 1)):
    (x, y), (ax, ay), w, h = centre(box), centre(anchor), anchor[2] - anchor[0], anchor[3] - anchor[1]
    return np.multiply(
        weights, [(x - ax) / w, (y - ay) / h, math.log((box[2] - box[0]) / w), math.log((box[3] - box[1]) / h)]
    )


def smooth_l1(errors):
    return sum(error**2 / 2 if abs(error) < 1 else abs(error) - 0.5 for error in errors)
