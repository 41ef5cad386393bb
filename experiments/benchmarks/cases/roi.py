"""Crops of features and of images."""

from functools import partial

import jax
import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.case import Case, Peer
from experiments.benchmarks.pytorch import finished, tensor
from experiments.benchmarks.ways import ALL_WAYS

SETTINGS = {"output_size": 7, "spatial_scale": 1 / 16}
ALIGNED = {"sampling_ratio": 2, "aligned": True}
STRIDES = 4, 8, 16, 32


def channels_first(array, **options):
    return tensor(np.ascontiguousarray(np.moveaxis(array, -1, 1)), **options)


def draw(rng):
    features, weights = (inputs.normal(rng, *shape) for shape in [(50, 50, 256), (512, 7, 7, 256)])
    return features, inputs.boxes(rng, 512, side=800), weights


def roi_case(name, *, gradient, **their_settings):
    crop = partial(getattr(jaxdet, name), **SETTINGS)

    def ours(features, boxes, weights):
        crops, pull_back = jax.vjp(lambda features: crop(features, boxes), features)
        return (crops, *pull_back(weights)) if gradient else (crops,)

    def torchvision(features, boxes, weights):
        import torch
        from torchvision import ops

        features = channels_first(features[None], grad=gradient)
        boxes, weights = [tensor(boxes)], channels_first(weights)

        def run():
            crops = getattr(ops, name)(features, boxes, **SETTINGS, **their_settings)
            return (crops, *torch.autograd.grad(crops, features, weights)) if gradient else (crops,)

        return finished(run)

    def channels_last(results):
        return [result.movedim(1, -1).squeeze(0) for result in results]

    label = f"{name}{' and gradient' if gradient else ''}, 512 boxes on 50×50×256"
    return Case(label, draw, ours, [Peer("torchvision", torchvision, channels_last)])


def small_batch(rng):
    return inputs.normal(rng, 4, 38, 38, 32), inputs.boxes(rng, 4, 64, side=608)


def torchvision_batch(name, **their_settings):
    def prepare(features, boxes):
        from torchvision import ops

        features, boxes = channels_first(features), list(tensor(boxes))
        return finished(lambda: getattr(ops, name)(features, boxes, **SETTINGS, **their_settings))

    return [Peer("torchvision", prepare, lambda crops: crops.movedim(1, -1).unflatten(0, (4, -1)))]


def pyramid(rng):
    return [inputs.normal(rng, 2, 800 // stride, 800 // stride, 64) for stride in STRIDES], inputs.boxes(
        rng, 2, 512, side=800
    )


def torchvision_pyramid(features, boxes):
    from torchvision.ops import MultiScaleRoIAlign

    maps, boxes = {str(level): channels_first(own) for level, own in enumerate(features)}, list(tensor(boxes))
    crop = MultiScaleRoIAlign(list(maps), 7, 2)
    return finished(lambda: crop(maps, boxes, [(800, 800)] * 2))


CASES = [
    *(roi_case("roi_align", gradient=gradient, **ALIGNED) for gradient in (False, True)),
    *(roi_case("roi_pool", gradient=gradient) for gradient in (False, True)),
    *(
        Case(
            f"{name}, 4×64 boxes on 38×38×32",
            small_batch,
            partial(getattr(jaxdet, name), **SETTINGS),
            torchvision_batch(name, **theirs),
            ways=ALL_WAYS,
        )
        for name, theirs in {"roi_align": ALIGNED, "roi_pool": {}}.items()
    ),
    Case(
        "pyramid_roi_align, 2×512 boxes on 4 levels",
        pyramid,
        partial(jaxdet.pyramid_roi_align, strides=STRIDES, output_size=7, aligned=False),
        [Peer("torchvision", torchvision_pyramid, lambda crops: crops.movedim(1, -1).unflatten(0, (2, -1)))],
        tolerance=1e-4,
        ways=ALL_WAYS,
    ),
    Case(
        "rcnn_crops, 2×32 of 64 px",
        lambda rng: (inputs.normal(rng, 2, 320, 320, 3), inputs.boxes(rng, 2, 32, side=320)),
        partial(jaxdet.rcnn_crops, output_size=64, context=4),
        ways=ALL_WAYS,
    ),
]
