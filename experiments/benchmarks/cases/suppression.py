"""NMS and post-processing."""

from functools import partial

import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.case import Case, Peer
from experiments.benchmarks.pytorch import finished, tensor
from experiments.benchmarks.ways import ALL_WAYS, WITHOUT_GRAD


def clustered(n):
    return lambda rng: inputs.clustered(rng, n)


def batch_of(draw, images=16):
    return lambda rng: tuple(map(np.stack, zip(*(draw(rng) for _ in range(images)), strict=True)))


def in_a_row(step, shuffled=True):
    """5,000 squares of side 10, each `step` from the last. In score order, each one's fate turns on the last one's."""

    def draw(rng):
        left = step * np.arange(5000)[:, None] + rng.uniform(0, 0.01, (5000, 4))
        order = rng.permutation(5000) if shuffled else np.arange(5000)
        return np.float32(left * [1, 0, 1, 0] + [0, 0, 10, 10]), np.float32(1 - order / 5000)

    return draw


def nms_case(name, draw, threshold=0.5, limit=None, **options):
    def torchvision(boxes, scores):
        from torchvision.ops import nms

        boxes, scores = tensor(boxes), tensor(scores)
        return finished(lambda: nms(boxes, scores, threshold)[:limit])

    def powerboxes(function, boxes, scores):
        import powerboxes

        scores = scores.astype(np.float64)
        return lambda: getattr(powerboxes, function)(boxes, scores, threshold, 0.0)[:limit]

    peers = [
        Peer("torchvision", torchvision),
        Peer("powerboxes", partial(powerboxes, "nms")),
        Peer("powerboxes R-tree", partial(powerboxes, "rtree_nms")),
    ]
    ours = partial(jaxdet.nms, iou_threshold=threshold, max_outputs=limit)
    return Case(f"nms {name}", draw, ours, peers, answer=lambda kept: kept.index[kept.mask], **options)


def torchvision_batch(boxes, scores):
    from torchvision.ops import nms

    images = list(zip(tensor(boxes), tensor(scores), strict=True))
    return finished(lambda: [nms(*image, 0.5) for image in images])


def torchvision_postprocess(boxes, scores):
    from torchvision.ops import batched_nms

    def one_image(boxes, scores):
        rows, labels = (scores >= 0.05).nonzero(as_tuple=True)
        boxes, scores = boxes[rows], scores[rows, labels]
        kept = batched_nms(boxes, scores, labels, 0.5)[:100]
        return boxes[kept], scores[kept], labels[kept]

    boxes, scores = tensor(boxes), tensor(scores)
    return finished(lambda: list(map(one_image, boxes, scores)))


def ragged(found):
    return [(b[m], s[m], c[m]) for b, s, c, m in zip(found.boxes, found.scores, found.labels, found.mask, strict=True)]


def postprocess_case(images, classes, **options):
    return Case(
        f"postprocess {images}×8,400×{classes:,}",
        lambda rng: inputs.dense_predictions(rng, images, 8400, classes),
        jaxdet.postprocess,
        [Peer("torchvision", torchvision_postprocess)],
        answer=ragged,
        **options,
    )


def in_unit_square(rng):
    boxes, scores = inputs.clustered(rng, 1000)
    return (boxes + 512) / 2048, scores


def ensemble_soft_nms(boxes, scores):
    from ensemble_boxes import soft_nms

    def one_image(boxes, scores):
        return soft_nms(boxes[None], scores[None], np.zeros((1, len(scores))), thresh=0.1)[0]

    return lambda: list(map(one_image, boxes, scores))


def three_models(rng):
    return (
        in_unit_square(rng)[0][:300].reshape(3, 100, 4),
        rng.random((3, 100), np.float32),
        rng.integers(2, size=(3, 100)),
    )


def ensemble_fusion(*models):
    from ensemble_boxes import weighted_boxes_fusion

    return lambda: [weighted_boxes_fusion(*image) for image in zip(*models, strict=True)]


CASES = [
    *(nms_case(f"{n:,}", clustered(n)) for n in (100, 1000, 5000)),
    nms_case("20,000", clustered(20_000), growth={"candidates": (clustered(2000), clustered(20_000))}),
    nms_case("12,000 → 2,000 at 0.7", clustered(12_000), 0.7, 2000),
    nms_case("5,000, all survive", in_a_row(8)),
    nms_case("5,000, one survives", in_a_row(1e-4)),
    nms_case("5,000, one chain", in_a_row(2.5, shuffled=False)),
    Case(
        "nms 16×5,000",
        batch_of(clustered(5000)),
        jaxdet.nms,
        [Peer("torchvision", torchvision_batch)],
        answer=lambda kept: [index[mask] for index, mask in zip(kept.index, kept.mask, strict=True)],
        ways=WITHOUT_GRAD,
    ),
    postprocess_case(16, 80, ways=ALL_WAYS),
    *(postprocess_case(images, classes) for images, classes in [(1, 1203), (64, 1), (1, 20)]),
    Case(
        "soft_nms 4×1,000",
        batch_of(in_unit_square, 4),
        partial(jaxdet.soft_nms, score_threshold=0.1),
        [Peer("ensemble-boxes", ensemble_soft_nms)],
        answer=lambda found: [boxes for boxes, _, _ in ragged(found)],
        ways=ALL_WAYS,
    ),
    Case("matrix_nms 4×1,000", batch_of(in_unit_square, 4), jaxdet.matrix_nms, ways=ALL_WAYS),
    Case(
        "weighted_boxes_fusion 4×3×100",
        batch_of(three_models, 4),
        jaxdet.weighted_boxes_fusion,
        [Peer("ensemble-boxes", ensemble_fusion)],
        answer=ragged,
        ways=ALL_WAYS,
    ),
]
