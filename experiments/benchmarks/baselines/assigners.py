"""ATSS and SimOTA in PyTorch, an image at a time over its real objects. Each returns a slot for each anchor, or -1."""

import torch
from torchvision.ops import box_iou


def centres(boxes):
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def settle(claimed, priority):
    best, slot = priority.masked_fill(~claimed, -torch.inf).max(0)
    return slot.masked_fill(best == -torch.inf, -1)


def atss(anchors, level_sizes, per_cell, boxes, k=9):
    points = centres(anchors)
    distance, start, near = ((points[None] - centres(boxes)[:, None]) ** 2).sum(-1), 0, []
    for level, in_a_cell in zip(distance.split(level_sizes, 1), per_cell, strict=True):
        near.append(start + level.topk(min(k * in_a_cell, level.shape[1]), largest=False).indices)
        start += level.shape[1]
    near = torch.cat(near, 1)
    overlap = box_iou(boxes, anchors)
    own, spots = overlap.gather(1, near), points[near]
    inside = ((spots > boxes[:, None, :2]) & (spots < boxes[:, None, 2:])).all(-1)
    good = inside & (own >= own.mean(1, keepdim=True) + own.std(1, keepdim=True))
    return settle(torch.zeros_like(overlap, dtype=torch.bool).scatter(1, near, good), overlap)


def sim_ota(anchors, strides, predictions, scores, boxes, labels, k=10):
    in_region = ((centres(anchors)[None] - centres(boxes)[:, None]).abs().amax(-1)) < 1.5 * strides
    some = in_region.any(0).nonzero()[:, 0]
    in_region, overlap, p = in_region[:, some], box_iou(boxes, predictions[some]), scores[some]
    as_background = -(1 - p + 1e-8).log()
    cost = as_background.sum(1) + (-(p + 1e-8).log() - as_background).T[labels] - 3 * (overlap + 1e-8).log()
    wanted = (overlap * in_region).topk(k).values.sum(1, keepdim=True).int().clamp(min=1)
    cheapest = cost.masked_fill(~in_region, torch.inf).topk(k, largest=False).indices
    claimed = torch.zeros_like(in_region).scatter(1, cheapest, torch.arange(k, device=p.device) < wanted)
    return some.new_full((len(anchors),), -1).index_copy(0, some, settle(claimed & in_region, -cost))
