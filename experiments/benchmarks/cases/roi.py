"""RoI align and RoI pool."""

from functools import partial

import jax
import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.harness import Case, Peer
from experiments.benchmarks.pytorch import finished, tensor

SETTINGS = {"output_size": 7, "spatial_scale": 1 / 16}


def draw(rng):
    features, weights = (rng.standard_normal(shape, np.float32) for shape in [(50, 50, 256), (512, 7, 7, 256)])
    return features, inputs.boxes(rng, 512, side=800), weights


def roi_case(name, target, *, gradient, **their_settings):
    crop = partial(getattr(jaxdet, name), **SETTINGS)

    def ours(features, boxes, weights):
        crops, pull_back = jax.vjp(lambda features: crop(features, boxes), features)
        return (crops, *pull_back(weights)) if gradient else (crops,)

    def torchvision(features, boxes, weights):
        import torch
        from torchvision import ops

        features = tensor(np.ascontiguousarray(np.moveaxis(features[None], -1, 1)), grad=gradient)
        boxes, weights = [tensor(boxes)], tensor(np.ascontiguousarray(np.moveaxis(weights, -1, 1)))

        def run():
            crops = getattr(ops, name)(features, boxes, **SETTINGS, **their_settings)
            return (crops, *torch.autograd.grad(crops, features, weights)) if gradient else (crops,)

        return finished(run)

    def channels_last(results):
        return [result.movedim(1, -1).squeeze(0) for result in results]

    label = f"{name}{' and gradient' if gradient else ''}, 512 boxes on 50×50×256"
    return Case(label, draw, ours, [Peer("torchvision", target, torchvision, channels_last)], gpu_target=2)


CASES = [
    roi_case("roi_align", 10, gradient=False, sampling_ratio=2, aligned=True),
    roi_case("roi_align", 4, gradient=True, sampling_ratio=2, aligned=True),
    roi_case("roi_pool", 2, gradient=False),
    roi_case("roi_pool", 2, gradient=True),
]
