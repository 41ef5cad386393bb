"""YOLOv1's matching and loss in PyTorch, over the batch's real objects at once and with no data-dependent shape."""

import torch


def yolo_v1_loss(output, image, boxes, labels, predictors: int = 2):
    """`output` is `[batch, S, S, channels]`; `boxes` are `[objects, 4]` in 0..1, each in the image given by `image`."""
    batch, side, _, channels = output.shape
    cells = output.reshape(-1, channels)
    centre, size = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    corner = (centre * side).floor().clamp(0, side - 1)
    cell = (image * side + corner[:, 1].long()) * side + corner[:, 0].long()
    area = size[:, 0] * size[:, 1]
    owns_cell = area == area.new_zeros(len(cells)).scatter_reduce(0, cell, area, "amax")[cell]

    own = cells.index_select(0, cell)
    guesses = own[:, : 5 * predictors].reshape(-1, predictors, 5)
    with torch.no_grad():
        at, extent = (guesses[..., :2] + corner[:, None]) / side, guesses[..., 2:4] ** 2
        low = torch.maximum(at - extent / 2, boxes[:, None, :2])
        shared = (torch.minimum(at + extent / 2, boxes[:, None, 2:]) - low).clamp(min=0).prod(-1)
        overlap = shared / (extent.prod(-1) + area[:, None] - shared)
        distance = ((at - centre[:, None]) ** 2 + (extent - size[:, None]) ** 2).sum(-1)
        best = torch.where(overlap > 0, overlap, -distance).argmax(1, keepdim=True)

    chosen = guesses.gather(1, best[..., None].expand(-1, 1, 5))[:, 0]
    target = torch.cat([centre * side - corner, size.sqrt()], 1)
    is_class = labels[:, None] == torch.arange(channels - 5 * predictors, device=labels.device)
    per_object = (
        5 * ((chosen[:, :4] - target) ** 2).sum(1)
        + (chosen[:, 4] - overlap.gather(1, best)[:, 0]) ** 2
        - 0.5 * chosen[:, 4] ** 2
        + ((own[:, 5 * predictors :] - is_class.float()) ** 2).sum(1)
    )
    return ((per_object * owns_cell).sum() + 0.5 * (cells[:, 4 : 5 * predictors : 5] ** 2).sum()) / batch
