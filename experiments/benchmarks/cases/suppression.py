"""NMS and post-processing."""

from functools import partial

import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.harness import Case, Peer
from experiments.benchmarks.pytorch import finished, tensor


def nms_case(n: int, threshold: float = 0.5, limit: int | None = None, target: float = 2) -> Case:
    def torchvision(boxes, scores):
        from torchvision.ops import nms

        boxes, scores = tensor(boxes), tensor(scores)
        return finished(lambda: nms(boxes, scores, threshold)[:limit])

    def powerboxes(function, boxes, scores):
        import powerboxes

        scores = scores.astype(np.float64)
        return lambda: getattr(powerboxes, function)(boxes, scores, threshold, 0.0)[:limit]

    return Case(
        f"nms {n:,}" + (f" → {limit:,} at {threshold}" if limit else ""),
        lambda rng: inputs.clustered(rng, n),
        partial(jaxdet.nms, iou_threshold=threshold, max_outputs=limit),
        [
            Peer("torchvision", target, torchvision),
            Peer("powerboxes", target, partial(powerboxes, "nms")),
            Peer("powerboxes R-tree", target, partial(powerboxes, "rtree_nms")),
        ],
        answer=lambda kept: kept.index[kept.mask],
    )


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


CASES = [
    *(nms_case(n) for n in (1000, 5000, 20000)),
    Case(
        "nms 16×5,000",
        lambda rng: tuple(map(np.stack, zip(*(inputs.clustered(rng, 5000) for _ in range(16)), strict=True))),
        jaxdet.nms,
        [Peer("torchvision", 2, torchvision_batch)],
        answer=lambda kept: [index[mask] for index, mask in zip(kept.index, kept.mask, strict=True)],
    ),
    nms_case(12000, 0.7, 2000, target=10),
    Case(
        "postprocess 16×8,400×80",
        lambda rng: inputs.dense_predictions(rng, 16, 8400, 80),
        jaxdet.postprocess,
        [Peer("torchvision", 4, torchvision_postprocess)],
        answer=ragged,
    ),
]
