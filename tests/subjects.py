"""Every public array function, matcher and loss, a line each. `s` is a `jaxdet.testing.Scene`."""

import math

import jax
import jax.numpy as jnp

import jaxdet as jd
from jaxdet._arrays.batching import regrouped
from jaxdet.testing import Subject

ONE_GRID = {"grids": ((4, 4),)}
# Losses that put other terms through the same matching and sums as a loss that is not listed here.
_VARIANTS = (
    "deformable_detr rt_detr rf_detr deim yolo_v2 yolo_v10 yolo26 gfl yolo_obb fcos yolox centernet rcnn yolo_pose"
)
VARIANTS = tuple(f"{name}_loss" for name in _VARIANTS.split())


def plain(name, call, **options):
    """A function that takes no candidate mask."""
    return Subject(name, call, masks=False, **options)


def weighted(name, call, **options):
    return Subject(name, call, weighted=True, **options)


def by_name(function):
    """Looked up at each call, so that a test can put a copy in its place."""
    return getattr(jd, function.__name__)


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
    return jd.yolo_v1_loss(
        grid(s, channels), s.truth, image_size=s.image_size, **s.weights | {"mask": s.mask.repeat(2, -1)}, **options
    )


def yolo_v1_subject(name, **options):
    def smooth(s):
        return yolo_v1(s, **options, iou_confidence=False)

    return weighted(name, lambda s: yolo_v1(s, **options), smooth=smooth, **ONE_GRID)


def sizes(s):
    return 20 + jnp.floor(s.images[..., 0, 0, :].real * 9)


def logits(s, columns=3):
    return s.raw[..., 4 : 4 + columns]


def deltas(s):
    return s.raw[..., :4]


def class_deltas(s):
    return jnp.stack(jnp.split(s.raw[..., 8:20], 3, axis=-1), axis=-2)


def coding(coder):
    return plain(type(coder).__name__, lambda s: (coder.encode(s.boxes, s.anchors), coder.decode(deltas(s), s.anchors)))


def loose(s):
    return jd.MaxIoUMatcher(0.3, 0.2)(s.candidates, s.truth)


def dense(loss, columns=3, smooth=True, **options):
    return weighted(
        loss.__name__,
        lambda s: by_name(loss)(logits(s, columns), deltas(s), s.anchors, s.truth, **s.weights, **options),
        smooth=smooth,
    )


def decoder(decode, columns=3):
    return plain(decode.__name__, lambda s: by_name(decode)(logits(s, columns), deltas(s), s.anchors))


def yolo(loss, **options):
    return lambda s: by_name(loss)(s.raw[..., :8], s.anchors, s.truth, image_size=s.image_size, **s.weights, **options)


def crops(crop, **options):
    return Subject(crop.__name__, lambda s: crop(s.images, s.boxes, output_size=2, mask=s.mask, **options))


def pyramid(s):
    maps = [s.images, s.images[..., ::2, ::2, :]]
    levels = {"strides": (1, 2), "canonical_stride": 2, "canonical_size": 12}
    return jd.pyramid_roi_align(maps, s.boxes, output_size=2, sampling_ratio=1, mask=s.mask, **levels)


def head_loss(s, rois):
    return jd.fast_rcnn_loss(logits(s, 4), class_deltas(s), rois, s.truth, assignment=loose(s), **s.weights)


def rpn_loss(s):
    weights = s.weights | {"class_weights": None if s.class_weights is None else s.class_weights[..., :1]}
    return jd.rpn_loss(s.raw[..., 4], deltas(s), s.anchors, s.truth, key=s.key, samples=8, **weights)


def own_loss(s):
    """Every sum of `Supervision`, with a value for each image and a closure."""
    scores, scale = jd.LazyScores(jax.nn.sigmoid, logits(s)), s.images[..., 0, 0, 0]
    candidates, weights = s.candidates.replace(scores=scores), {k: v for k, v in s.weights.items() if k != "mask"}
    matched = jd.supervise(jd.MaxIoUMatcher(0.3, 0.2), candidates, s.truth, **weights)
    box = matched.over_positives(lambda target, row, scale: scale * jd.giou(row, target.box), s.boxes, scale=scale)
    far = matched.over_negatives(lambda _, row: (row**2).sum(), deltas(s))
    classes = matched.over_classes(jd.sigmoid_loss, logits(s))
    return matched.loss(box=jd.Term(box, matched.positives), far=jd.Term(far, 1), classes=jd.Term(classes, 1))


def levels(s):
    maps = [
        s.raw[..., level, :2].reshape(*s.raw.shape[:-2], *grid, 2)
        for level, grid in zip(s.anchors.levels(), s.anchors.grid_sizes, strict=True)
    ]
    return jd.smooth_l1_loss(jd.flatten_levels(maps, s.anchors), 0)


def rcnn_loss(s):
    return jd.rcnn_loss(logits(s), s.boxes, s.truth, matcher=jd.MaxIoUMatcher(0.3, 0.3), **s.weights)


def regressors(s):
    labels = jnp.where(s.scores[..., 0].real > 0.5, 1, 0)
    return jd.rcnn_regressors(s.scores, deltas(s), labels, classes=2, ridge=1.0, mask=s.mask)


def solver(solve, **options):
    def call(s):
        return solve(logits(s, 5), row_mask=s.mask, **options)

    return Subject(solve.__name__, call)


def cost(part):
    def call(s):
        return jnp.where(s.truth.mask[..., None], part(s.candidates, s.truth), 0).sum(-2)

    return plain(type(part).__name__, call)


def bins(s):
    return jnp.stack(jnp.split(s.raw[..., 8:24], 4, axis=-1), axis=-2)


def yolo_v8(**options):
    return lambda s: jd.yolo_v8_loss(logits(s), bins(s), s.anchors, s.truth, **s.weights, **options)


def yolox(**options):
    return lambda s: jd.yolox_loss(s.raw[..., :8], s.anchors, s.truth, **s.weights, **options)


def detr(s):
    earlier = {"aux_logits": s.raw[..., None, :, 8:12], "aux_boxes": s.raw[..., None, :, 12:16]}
    return jd.detr_loss(logits(s, 4), deltas(s), s.truth, image_size=s.image_size, **s.weights, **earlier)


def set_loss(loss, **options):
    def call(s):
        earlier = {"aux_logits": s.raw[..., None, :, 8:11], "aux_boxes": s.raw[..., None, :, 12:16]}
        return by_name(loss)(logits(s), deltas(s), s.truth, image_size=s.image_size, **s.weights, **earlier, **options)

    return call


def edges(s, first=4):
    rows = jnp.stack(jnp.split(s.raw[..., first : first + 20], 4, axis=-1), axis=-2)
    return jd.Edges(rows, jd.convert_boxes(s.anchors.boxes / 32, "xyxy", "cxcywh"))


def d_fine(s):
    return set_loss(jd.d_fine_loss, edges=edges(s).replace(aux_logits=edges(s, 2).logits[..., None, :, :, :]))(s)


def query_terms(s):
    matched = jd.supervise_queries(
        jd.HungarianMatcher(), logits(s), deltas(s), s.truth, image_size=s.image_size, mask=s.mask
    )
    return matched.over_positives(jd.query_box_terms, deltas(s))


def yolo26(**options):
    def call(s):
        heads = logits(s), deltas(s), s.raw[..., 8:11], s.raw[..., 12:16]
        return jd.yolo26_loss(*heads, s.anchors, s.truth, image_size=s.image_size, **s.weights, **options)

    return call


def yolo_v10(s):
    return jd.yolo_v10_loss(logits(s), bins(s), s.raw[..., :3], -bins(s), s.anchors, s.truth, **s.weights)


def denoising(s):
    return jd.denoising_queries(s.key, s.truth, image_size=s.image_size, classes=3, queries=5, own_queries=2)


def fusion(s):
    boxes = jnp.stack([s.boxes, s.boxes + 1], -3)
    scores = jnp.stack([s.scores[..., 0], s.scores[..., 1]], -2)
    mask = jnp.stack([s.mask] * 2, -2)
    return jd.weighted_boxes_fusion(boxes, scores, mask.astype(jnp.int32), mask=mask, max_outputs=9)


def soft_nms(**options):
    return lambda s: jd.soft_nms(s.boxes, s.scores[..., 0], mask=s.mask, max_outputs=9, **options)


def mosaic(s):
    images, truth = jax.tree.map(lambda leaf: jnp.stack([leaf] * 4, s.mask.ndim - 1), (s.images, s.truth))
    return jd.mosaic(s.key, images, truth)


def tiles(s, *shape):
    """A small array for each candidate."""
    return regrouped(s.raw[..., : math.prod(shape)], 1, *shape)


def head(loss, *shape, **options):
    """A loss that is added to another, on that one's assignment."""

    def call(s):
        rois = jnp.broadcast_to(s.anchors.boxes, (*s.boxes.shape[:-1], 4))
        return by_name(loss)(tiles(s, *shape), rois, s.shaped_truth, assignment=loose(s), **s.weights, **options)

    return call


def yolo_mask(s):
    prototypes = jnp.concatenate([s.images, -s.images], -3)  # So that there are two strips.
    found = {"assignment": loose(s), "image_size": s.image_size}
    return jd.yolo_mask_loss(tiles(s, 2), prototypes, s.anchors, s.shaped_truth, **found, **s.weights)


def yolo_pose(s):
    return jd.yolo_pose_loss(tiles(s, 2, 3), s.anchors, s.shaped_truth, assignment=loose(s), **s.weights)


def mask2former(s):
    return jd.mask2former_loss(logits(s, 4), tiles(s, 3, 4), s.shaped_truth, key=s.key, points=8, **s.weights)


def mask_measures(s):
    a, b = jax.nn.sigmoid(tiles(s, 4, 5)), tiles(s, 4, 6)[..., 1:].real > 0
    paired = jd.mask_iou(a, b), jd.dice(a, b), jd.dice_loss(tiles(s, 4, 5), b)
    return (
        *paired,
        jd.mask_iou_matrix(a, b),
        jd.mask_boxes(b).astype(jnp.int32),
        jd.matrix_nms(b, s.scores[..., 0]),
    )


def mask_points(s):
    points = jd.random_points(s.key, s.truth, 6)
    return jd.sample_mask(s.images[..., 0], points), jd.uncertain_points(tiles(s, 4, 5), points, 3, mask=s.mask)


def mask_decoders(s):
    return (
        jd.yolo_mask_decode(tiles(s, 2), s.images, s.boxes / 4, image_size=(8, 6)),
        jd.mask_rcnn_decode(tiles(s, 2, 3, 2), s.boxes / 4, s.mask.astype(jnp.int32), image_size=(8, 6)),
        jd.mask2former_decode(logits(s, 4), tiles(s, 4, 5), image_size=sizes(s)),
    )


def keypoint_parts(s):
    points = jd.yolo_pose_decode(tiles(s, 2, 3), s.anchors)
    wanted = jd.keypoint_rcnn_decode(tiles(s, 3, 4, 2), s.boxes)
    return jd.oks(points, wanted, 50 + s.scores[..., 0]), jd.oks_loss(points, wanted, 90, sigmas=(0.3, 0.2))


def shape_costs(s):
    candidates = jd.Candidates(keypoints=16 + 8 * tiles(s, 2, 2), mask_logits=tiles(s, 4, 5), mask=s.mask)
    return jd.HungarianMatcher((jd.MaskCost(), jd.OKSCost()))(candidates, s.shaped_truth)


def drawn_transforms(s):
    flip, others = jd.draw_flip(s.key, s.images), (jd.draw_scale_shift, jd.draw_crop)
    flipped = flip.truth(s.shaped_truth, mirrored_keypoints=(1, 0))
    return flipped, *(draw(s.key, s.images).truth(s.shaped_truth) for draw in others), flip.points(s.boxes[..., :2])


def turned(s):
    return jd.RotatedBoxes.of(
        *jd.RotatedBoxes.from_upright(s.boxes).columns[:4], s.scores[..., 2].astype(jd.box_area(s.boxes).dtype)
    )


def rotated_geometry(s):
    a, b = turned(s), turned(s)[..., ::-1, :]
    overlaps = (overlap(a, b) for overlap in (jd.diou, jd.probiou, jd.gwd_overlap, jd.kld_overlap))
    return *overlaps, a.enclosing, jd.box_area(jd.RotatedBoxes.from_corners(tiles(s, 4, 2)))


def rotated_coding(s):
    coder, deltas = jd.RotatedDeltaCoder(), s.raw[..., :5]
    encoded = coder.encode(turned(s), s.anchors), jd.RotatedDistanceCoder().encode(turned(s), s.anchors)
    return *encoded, coder.decode(deltas, turned(s)), jd.yolo_obb_decode(logits(s), bins(s), s.raw[..., 7], s.anchors)


def yolo_obb(**options):
    return lambda s: jd.yolo_obb_loss(
        logits(s), bins(s), s.raw[..., 7], s.anchors, s.rotated_truth, **s.weights, **options
    )


def rotated_retinanet(s):
    return jd.retinanet_loss(
        logits(s), s.raw[..., 7:12], s.anchors, s.rotated_truth, coder=jd.RotatedDeltaCoder(), **s.weights
    )


def rotated_fcos(s):
    heads = logits(s), s.raw[..., 8:13], s.raw[..., 7]
    return jd.fcos_loss(*heads, s.anchors, s.rotated_truth, coder=jd.RotatedDistanceCoder(), **s.weights)


def rotated_matcher(match, **options):
    def call(s):
        return match(s.candidates.replace(boxes=turned(s)), s.rotated_truth)

    return Subject(f"{type(match).__name__} rotated", call, **options)


def rotations(s):
    return jd.random_rotate(s.key, s.images, s.rotated_truth), jd.draw_rotation(s.key, s.images).truth(s.shaped_truth)


# The code of other subjects on the other kind of box, whose own parts are subjects too.
ON_ROTATED_BOXES = [
    weighted("retinanet_loss rotated", rotated_retinanet),
    weighted("fcos_loss rotated", rotated_fcos),
    rotated_matcher(jd.ATSSMatcher(k=3)),
    rotated_matcher(jd.HungarianMatcher(), solves=True),
    Subject("postprocess rotated", lambda s: jd.postprocess(turned(s), s.scores, iou_threshold=0.05, mask=s.mask)),
    Subject(
        "roi_align rotated", lambda s: jd.roi_align(s.images, turned(s), output_size=2, sampling_ratio=1, mask=s.mask)
    ),
]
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
    *map(coding, (jd.DeltaCoder((10, 10, 5, 5)), jd.DistanceCoder(), jd.YoloCoder())),
    *map(matcher, (jd.MaxIoUMatcher(), jd.PriorMatcher())),
    matcher(jd.BipartiteMatcher(0.9)),
    Subject("balanced_sample", lambda s: jd.balanced_sample(s.key, loose(s), samples=6)),
    Subject("hard_negatives", lambda s: jd.hard_negatives(s.raw[..., 0], loose(s))),
    plain("smooth_l1_loss", lambda s: jd.smooth_l1_loss(logits(s), s.scores, beta=0.5)),
    plain("focal_loss", lambda s: jd.focal_loss(s.raw, 0.7)),
    plain("iou_loss", lambda s: jd.iou_loss(s.boxes, s.anchors.boxes, overlap=jd.giou)),
    crops(jd.roi_align, sampling_ratio=1),
    crops(jd.roi_pool),
    crops(jd.rcnn_crops, context=0.25, sampling_ratio=1),
    Subject("pyramid_roi_align", pyramid),
    dense(jd.ssd_loss, 4),
    dense(jd.retinanet_loss),
    *(decoder(jd.ssd_decode, 4), decoder(jd.retinanet_decode)),
    weighted("rpn_loss", rpn_loss, classes=False),
    Subject(
        "rpn_proposals",
        lambda s: jd.rpn_proposals(
            logits(s, 1), deltas(s), s.anchors, image_size=sizes(s), per_level=6, max_proposals=8, mask=s.mask
        ),
        smooth=False,
    ),
    Subject("sample_rois", lambda s: jd.sample_rois(s.key, s.boxes, s.truth, samples=8, mask=s.mask), smooth=False),
    weighted("fast_rcnn_loss", lambda s: head_loss(s, s.boxes), smooth=lambda s: head_loss(s, s.anchors.boxes)),
    plain("fast_rcnn_decode", lambda s: jd.fast_rcnn_decode(logits(s, 4), class_deltas(s), s.boxes)),
    weighted("rcnn_loss", rcnn_loss),
    Subject("rcnn_regressors", regressors),
    plain(
        "rcnn_decode",
        lambda s: jd.rcnn_decode(logits(s), s.boxes, s.images[..., :4, :2, 0], jnp.full((2, 4, 4), 0.1, s.raw.dtype)),
    ),
    weighted("yolo_v3_loss", yolo(jd.yolo_v3_loss)),
    weighted("yolo_v2_loss", yolo(jd.yolo_v2_loss), smooth=yolo(jd.yolo_v2_loss, iou_confidence=False)),
    *(plain(f.__name__, lambda s, f=f: f(s.raw[..., :8], s.anchors)) for f in (jd.yolo_v2_decode, jd.yolo_v3_decode)),
    solver(jd.linear_assignment),
    solver(jd.sinkhorn, temperature=0.5, iterations=8),
    Subject("best_k", lambda s: jd.best_k(s.raw[..., 0], 3, eligible=s.mask)),
    *map(matcher, (jd.FCOSMatcher(reach=1.5), jd.ATSSMatcher(k=3), jd.SimOTAMatcher(), jd.TaskAlignedMatcher(k=3))),
    matcher(jd.OTAMatcher(iterations=10), solves=True),
    matcher(jd.HungarianMatcher(groups=2), solves=True),
    *map(cost, (jd.ClassCost(), jd.FocalCost(), jd.L1Cost(), jd.GIoUCost())),
    *(
        plain(f.__name__, lambda s, f=f: f(logits(s), s.scores), smooth=smooth)
        for f, smooth in {
            jd.sigmoid_loss: lambda s: jd.sigmoid_loss(logits(s), 0.3),
            jd.quality_focal_loss: lambda s: jd.quality_focal_loss(logits(s), 0.3),
            jd.varifocal_loss: lambda s: jd.varifocal_loss(logits(s), 0.0, hold_weight=False),
            jd.matchability_loss: lambda s: jd.matchability_loss(logits(s), 0.3),
        }.items()
    ),
    plain("softmax_loss", lambda s: jd.softmax_loss(logits(s, 4), s.mask.astype(jnp.int32), 0.7)),
    plain("softmax_scores", lambda s: jd.softmax_scores(logits(s, 4))),
    plain("distribution_mean", lambda s: jd.distribution_mean(bins(s))),
    weighted("supervise", own_loss),
    plain("flatten_levels", levels),
    plain("stack_layers", lambda s: jd.box_area(jd.stack_layers(s.boxes, s.boxes[..., None, ::-1, :])).sum(0)),
    plain("class_overlaps", lambda s: jd.class_overlaps(s.boxes, s.truth, classes=3), smooth=False),
    Subject(
        "coverage",
        lambda s: jax.tree.map(lambda leaf: leaf.sum(-1, leaf.dtype), loose(s).coverage(s.boxes, s.truth)),
        smooth=False,
    ),
    plain("distribution_focal_loss", lambda s: jd.distribution_focal_loss(bins(s), deltas(s))),
    weighted("fcos_loss", lambda s: jd.fcos_loss(logits(s), deltas(s), s.raw[..., 7], s.anchors, s.truth, **s.weights)),
    plain("fcos_decode", lambda s: jd.fcos_decode(logits(s), deltas(s), s.raw[..., 7], s.anchors)),
    weighted("yolox_loss", yolox(), smooth=yolox(matcher=jd.FCOSMatcher(), l1_weight=1.0)),
    plain("yolox_decode", lambda s: jd.yolox_decode(s.raw[..., :8], s.anchors)),
    weighted("yolo_v8_loss", yolo_v8(), smooth=yolo_v8(matcher=jd.FCOSMatcher(), overlap=jd.diou)),
    plain("yolo_v8_decode", lambda s: jd.yolo_v8_decode(logits(s), bins(s), s.anchors)),
    weighted("detr_loss", detr),
    plain("detr_decode", lambda s: jd.detr_decode(logits(s, 4), deltas(s), image_size=sizes(s))),
    weighted("deformable_detr_loss", set_loss(jd.deformable_detr_loss)),
    weighted("rt_detr_loss", set_loss(jd.rt_detr_loss), smooth=False),
    weighted("rf_detr_loss", set_loss(jd.rf_detr_loss, matcher=jd.HungarianMatcher(groups=2)), smooth=False),
    weighted("d_fine_loss", d_fine, smooth=False),
    weighted("deim_loss", set_loss(jd.deim_loss), smooth=False),
    Subject("supervise_queries and query_box_terms", query_terms),
    plain("Edges", lambda s: (edges(s).boxes(), edges(s).positions(s.boxes / 32)), smooth=lambda s: edges(s).boxes()),
    plain("denoising_queries", denoising),
    plain("federated_class_weights", lambda s: jd.federated_class_weights(s.key, s.truth, (3, 1, 4, 1, 5), samples=3)),
    weighted("yolo_v10_loss", yolo_v10, smooth=False),
    weighted(
        "yolo26_loss",
        yolo26(),
        smooth=yolo26(matcher=jd.FCOSMatcher(), one_matcher=jd.MaxIoUMatcher(), overlap=jd.diou),
    ),
    decoder(jd.yolo26_decode),
    weighted(
        "gfl_loss",
        lambda s: jd.gfl_loss(logits(s), bins(s), s.anchors, s.truth, **s.weights, matcher=jd.ATSSMatcher(k=3)),
        smooth=False,
    ),
    weighted(
        "centernet_loss", lambda s: jd.centernet_loss(logits(s), deltas(s), s.anchors, s.truth, **s.weights), **ONE_GRID
    ),
    plain("centernet_decode", lambda s: jd.centernet_decode(logits(s), deltas(s), s.anchors), **ONE_GRID),
    plain("gaussian_heatmap", lambda s: jd.gaussian_heatmap(s.anchors, s.truth, classes=3), grids=((16, 16),)),
    plain(
        "heatmap_loss", lambda s: jd.heatmap_loss(logits(s), s.scores), smooth=lambda s: jd.heatmap_loss(logits(s), 0.3)
    ),
    Subject("soft_nms", soft_nms(), smooth=soft_nms(decay=jd.LinearDecay(1.0))),
    Subject("matrix_nms", lambda s: jd.matrix_nms(s.boxes, s.scores[..., 0], mask=s.mask, decay=jd.LinearDecay(0.0))),
    *(
        plain(type(decay).__name__, lambda s, decay=decay: decay(s.scores))
        for decay in (jd.GaussianDecay(), jd.LinearDecay())
    ),
    Subject("weighted_boxes_fusion", fusion),
    plain("random_crop", lambda s: jd.random_crop(s.key, s.images, s.truth, aspect=0.2)),
    plain("random_color", lambda s: jd.random_color(s.key, jnp.concatenate([s.images, s.images[..., :1]], -1))),
    plain("mosaic and draw_mosaic", mosaic),
    plain(
        "SyntheticScenes",
        lambda s: jd.SyntheticScenes(image_size=(16, 24))(s.key, instance_masks=True, keypoints=True),
        widens=False,
    ),
    weighted("yolo_mask_loss", yolo_mask, classes=False),
    weighted("yolo_pose_loss", yolo_pose, classes=False),
    weighted("mask_rcnn_loss with crop_masks", head(jd.mask_rcnn_loss, 2, 3, 3, image_size=(32, 32))),
    weighted("keypoint_rcnn_loss with keypoint_rcnn_targets", head(jd.keypoint_rcnn_loss, 3, 4, 2), classes=False),
    weighted("mask2former_loss", mask2former),
    Subject("MaskCost and OKSCost", shape_costs, solves=True),
    plain("mask_iou mask_iou_matrix dice dice_loss mask_boxes matrix_nms", mask_measures),
    plain("random_points sample_mask uncertain_points", mask_points),
    plain("yolo_mask_decode resize_masks mask_rcnn_decode paste_masks mask2former_decode", mask_decoders),
    plain("yolo_pose_decode keypoint_rcnn_decode oks oks_loss", keypoint_parts),
    plain("Transform draw_flip draw_scale_shift draw_crop", drawn_transforms),
    plain("RotatedBoxes probiou gwd_overlap kld_overlap", rotated_geometry),
    plain("RotatedDeltaCoder RotatedDistanceCoder yolo_obb_decode", rotated_coding),
    weighted("yolo_obb_loss", yolo_obb(), smooth=yolo_obb(matcher=jd.FCOSMatcher())),
    plain("random_rotate draw_rotation", rotations),
    *ON_ROTATED_BOXES,
]
