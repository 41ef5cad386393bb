"""Pairwise IoU."""

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.harness import Case, Peer
from experiments.benchmarks.pytorch import finished, tensor


def torchvision_iou(a, b):
    from torchvision.ops import box_iou

    a, b = tensor(a), tensor(b)
    return finished(lambda: box_iou(a, b))


def powerboxes_iou(a, b):
    from powerboxes import parallel_iou_distance

    return lambda: parallel_iou_distance(a, b)


def iou_case(rows: int, columns: int) -> Case:
    return Case(
        f"iou_matrix {rows:,}×{columns:,}",
        lambda rng: (inputs.boxes(rng, rows), inputs.boxes(rng, columns)),
        jaxdet.iou_matrix,
        [Peer("torchvision", 10, torchvision_iou), Peer("powerboxes", 4, powerboxes_iou, lambda away: 1 - away)],
    )


CASES = [iou_case(100, 8732), iou_case(2000, 2000)]
