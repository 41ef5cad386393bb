"""Every public array function, matcher and loss, a line each. `s` is a `jaxdet.testing.Scene`."""

import jax.numpy as jnp

import jaxdet as jd
from jaxdet.testing import Subject

ONE_GRID = {"grids": ((4, 4),)}


def plain(name, call, **options):
    """A function that takes no candidate mask."""
    return Subject(name, call, masks=False, **options)


def pairs(overlap):
    return lambda s: overlap(s.boxes, s.boxes[..., ::-1, :])


def matcher(match, **options):
    return Subject(type(match).__name__, lambda s: match(s.candidates, s.truth), **options)


def claim(candidates, one):
    overlap = jd.iou(candidates.boxes, one.boxes)
    return overlap > 0.2, overlap


def grid(s, channels):
    return s.raw[..., :channels].reshape(*s.raw.shape[:-2], *s.anchors.grid_sizes[0], channels)


def yolo_v1(s, channels=13, **options):
    return jd.yolo_v1_loss(grid(s, channels), s.truth, image_size=s.image_size, mask=s.mask.repeat(2, -1), **options)


def yolo_v1_subject(name, **options):
    def smooth(s):
        return yolo_v1(s, **options, iou_confidence=False)

    return Subject(name, lambda s: yolo_v1(s, **options), smooth=smooth, **ONE_GRID)


def sizes(s):
    return 20 + jnp.floor(s.images[..., 0, 0, :].real * 9)


SUBJECTS = [
    plain("convert_boxes", lambda s: jd.convert_boxes(s.boxes, "yxyx", "cxcywh")),
    plain("box_area", lambda s: jd.box_area(s.boxes)),
    plain("clip_boxes", lambda s: jd.clip_boxes(s.boxes, sizes(s))),
    plain("scale_boxes", lambda s: jd.scale_boxes(s.boxes, (0.5, 2))),
    plain("normalize_boxes", lambda s: jd.normalize_boxes(s.boxes, sizes(s))),
    plain("denormalize_boxes", lambda s: jd.denormalize_boxes(s.boxes, (0.5, 2))),
    *(plain(overlap.__name__, pairs(overlap)) for overlap in (jd.iou, jd.ioa, jd.giou, jd.diou)),
    plain("ciou", pairs(jd.ciou), smooth=False),
    plain("iou_matrix", lambda s: jd.iou_matrix(s.anchors.boxes, s.boxes, overlap=jd.giou)),
    plain("grid_cells", lambda s: jd.grid_cells(s.images[..., 0, 0, :], (2, 3), per_cell=2)),
    Subject("nms", lambda s: jd.nms(s.boxes, s.scores[..., 0], iou_threshold=0.05, mask=s.mask, max_outputs=9)),
    Subject(
        "postprocess", lambda s: jd.postprocess(s.boxes, s.scores, iou_threshold=0.05, mask=s.mask, image_size=sizes(s))
    ),
    Subject("from_claims", lambda s: jd.Assignment.from_claims(claim, s.candidates, s.truth)),
    matcher(jd.GridMatcher(), **ONE_GRID),
    yolo_v1_subject("yolo_v1_loss"),
    plain(
        "yolo_v1_decode", lambda s: jd.yolo_v1_decode(grid(s, 13), image_size=sizes(s), best_per_cell=True), **ONE_GRID
    ),
    plain(
        "yolo_v1_encode", lambda s: jd.yolo_v1_encode(s.truth, image_size=s.image_size, classes=3, classes_per_box=True)
    ),
    plain("yolo_v1_from_darknet", lambda s: jd.yolo_v1_from_darknet(s.images[..., 0], grid_size=(1, 2))),
    plain("random_flip", lambda s: jd.random_flip(s.key, s.images, s.truth, vertical=0.5)),
    plain("random_scale_shift", lambda s: jd.random_scale_shift(s.key, s.images, s.truth)),
    plain("SyntheticScenes", lambda s: jd.SyntheticScenes(image_size=(16, 24))(s.key), widens=False),
]
