"""The losses of DETR's descendants: 6 layers of 300 queries, the encoder's 300, and 200 for denoising.

Layers are in the order of the losses' arguments: five earlier ones, the encoder, and the last.
"""

from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.case import Case, Peer
from experiments.benchmarks.cases.detr import SIZE, fractions, their_labels
from experiments.benchmarks.inputs import Load, normal
from experiments.benchmarks.pytorch import finished, tensor
from experiments.benchmarks.sweeps import LOADS, LossPeer, loss_cases
from experiments.benchmarks.ways import ALL_WAYS, WITHOUT_GRAD

NOISY, BINS, GROUPS = 200, 33, 13
SOME_LOADS = {name: LOADS[name] for name in ("1 image, 1,203 classes", "64 images, 1 class")}


def outputs(rng, load, layers, queries):
    shape = load.images, layers, queries
    return normal(rng, *shape, load.classes, mean=-3), fractions(inputs.boxes(rng, *shape))


def their_groups(truth):
    """Transformers tiles the fullest image's slots, and trains the others' padding as background."""
    fullest = max(truth.mask.sum(1).max(), 1)
    block, slot = np.divmod(np.arange(NOISY, dtype=np.int32), np.int32(fullest))
    groups = NOISY // 2 // fullest
    positive = truth.mask[:, slot] & (block % 2 == 0) & (block < 2 * groups)
    return jaxdet.Assignment(slot * positive, positive, ~positive, np.float32(positive)), groups


def draw(rng, load, layers=6, queries=300):
    truth, queries = inputs.truth(rng, load, SIZE[0]), round(queries * load.zoom)
    return *outputs(rng, load, layers + 1, queries), *outputs(rng, load, layers, NOISY), truth, their_groups(truth)[0]


def draw_with_bins(rng, load, layers=6, queries=300):
    *heads, truth, known = draw(rng, load, layers, queries)
    sizes = heads[0].shape[2], NOISY
    bins = [normal(rng, load.images, layers, n, 4, BINS) for n in sizes]
    return *heads, *bins, *(fractions(inputs.boxes(rng, load.images, n)) for n in sizes), truth, known


def draw_in_groups(rng, load, layers=6, queries=300):
    truth = inputs.truth(rng, load, SIZE[0])
    return *outputs(rng, load, layers + 1, GROUPS * round(queries * load.zoom)), truth


def of_layers(loss, logits, boxes, truth, **options):
    earlier = {"aux_logits": logits[..., :-1, :, :], "aux_boxes": boxes[..., :-1, :, :]}
    return loss(logits[..., -1, :, :], boxes[..., -1, :, :], truth, image_size=SIZE, **earlier, **options)


def with_denoising(loss, logits, boxes, noisy_logits, noisy_boxes, *others):
    *refined, truth, known = others
    own, noisy = [
        {"edges": jaxdet.Edges(bins[..., -1, :, :, :], references, aux_logits=bins[..., :-1, :, :, :])}
        for bins, references in zip(refined[:2], refined[2:], strict=True)
    ] or [{}, {}]
    restored = of_layers(loss, noisy_logits, noisy_boxes, truth, matcher=known, **noisy)
    return jaxdet.Loss.combine(matched=of_layers(loss, logits, boxes, truth, **own), denoising=restored)


def layers_first(*arrays):
    return [np.ascontiguousarray(own.swapaxes(0, 1)) for own in arrays]


def as_dicts(logits, boxes, bins=None, references=None):
    layers = [{"logits": own, "pred_boxes": box} for own, box in zip(logits, boxes, strict=True)]
    if bins is not None:
        bins = bins.flatten(-2).unbind()
        for layer, own in zip([*layers[: len(bins) - 1], layers[-1]], bins, strict=True):
            layer |= {"pred_corners": own, "ref_points": references}
            layer |= {"teacher_corners": bins[-1], "teacher_logits": layers[-1]["logits"]}
    return layers


def their_denoising(truth, known):
    return {
        "dn_positive_idx": [tensor(np.flatnonzero(own)) for own in known.positive],
        "dn_num_group": their_groups(truth)[1],
    }


def transformers(model, *arguments):
    """RT-DETR, DEIM or D-FINE. `DFineLoss` lacks the union of matches, so its subclass runs in its place."""
    import torch
    from transformers import Deimv2Config, RTDetrConfig
    from transformers.loss.loss_deimv2 import Deimv2Loss
    from transformers.loss.loss_rt_detr import RTDetrLoss

    (*arrays, truth, known), classes = arguments, arguments[0].shape[-1]
    references, labels, meta = list(map(tensor, arrays[6:])), their_labels(truth), their_denoising(truth, known)
    if model == "rt_detr":
        criterion = RTDetrLoss(RTDetrConfig(num_labels=classes))
    else:
        criterion = Deimv2Loss(Deimv2Config(num_labels=classes, focal_loss_gamma=1.5 if model == "deim" else 2.0))
    if model == "d_fine":
        criterion.losses[0], criterion.weight_dict["loss_vfl"] = "vfl", 1.0
    criterion.to(labels[0]["boxes"].device)

    def total(logits, boxes, noisy_logits, noisy_boxes, *bins):
        *earlier, last = as_dicts(logits, boxes, *bins[:1], *references[:1])
        noisy = as_dicts(noisy_logits, noisy_boxes, *bins[1:], *references[1:])
        others = {"auxiliary_outputs": earlier, "dn_auxiliary_outputs": noisy, "denoising_meta_values": meta}
        with mock.patch("torch.argsort", partial(torch.argsort, stable=True)):  # Or its union breaks ties at random.
            return sum(criterion(last | others, labels).values())

    return total, *layers_first(*arrays[:6])


def weighted(terms):
    return sum({"ce": 1, "bbox": 5, "giou": 2}[name.split("_")[1]] * term for name, term in terms.items())


def their_dino(*arguments):
    """Transformers has no DINO, so its Deformable DETR terms are put on RT-DETR's denoising matches."""
    from transformers.loss.loss_deformable_detr import DeformableDetrHungarianMatcher, DeformableDetrImageLoss
    from transformers.loss.loss_rt_detr import RTDetrLoss

    *arrays, truth, known = arguments
    labels, meta, terms = their_labels(truth), their_denoising(truth, known), ["labels", "boxes"]
    criterion = DeformableDetrImageLoss(DeformableDetrHungarianMatcher(2, 5, 2), arrays[0].shape[-1], 0.25, terms)

    def total(logits, boxes, *noisy):
        (*earlier, last), pairs = as_dicts(logits, boxes), RTDetrLoss.get_cdn_matched_indices(meta, labels)
        given = labels, pairs, max(int(known.positive.sum()), 1)
        restored = (weighted(criterion.get_loss(term, layer, *given)) for layer in as_dicts(*noisy) for term in terms)
        return weighted(criterion(last | {"auxiliary_outputs": earlier}, labels)) + sum(restored)

    return total, *layers_first(*arrays)


def their_rf_detr(logits, boxes, truth):
    from transformers.loss.loss_lw_detr import LwDetrHungarianMatcher, LwDetrImageLoss

    criterion = LwDetrImageLoss(LwDetrHungarianMatcher(2, 5, 2), logits.shape[-1], 0.25, ["labels", "boxes"], GROUPS)
    labels = their_labels(truth)

    def total(logits, boxes):
        *earlier, last = as_dicts(logits, boxes)
        return weighted(criterion(last | {"auxiliary_outputs": earlier}, labels))

    return total, *layers_first(logits, boxes)


def their_queries(keys, truth):
    from transformers.models.rt_detr.modeling_rt_detr import get_contrastive_denoising_training_group as groups

    labels = their_labels(truth)
    return finished(lambda: groups(labels, 80, 300, lambda classes: classes))


def their_edges(edges):
    import torch
    from transformers.models.d_fine import modeling_d_fine as d_fine

    logits, references = tensor(edges.logits).flatten(-2), tensor(edges.references)
    shifts = d_fine.weighting_function(BINS - 1, torch.tensor([0.5]), torch.tensor([4.0])).to(logits.device)
    mean = d_fine.DFineIntegral(SimpleNamespace(max_num_bins=BINS - 1))
    return finished(lambda: d_fine.distance2bbox(references, mean(logits, shifts), 4.0))


def keyed(rng, load=Load()):
    return inputs.keys(rng, load.images), inputs.truth(rng, load, SIZE[0])


def box_terms(logits, boxes, truth):
    matched = jaxdet.supervise_queries(jaxdet.HungarianMatcher(), logits, boxes, truth, image_size=SIZE)
    return matched.over_positives(jaxdet.query_box_terms, boxes)


FAMILIES = {  # The inputs, our loss, the peer's, and how many of the inputs have gradients.
    "deformable_detr_loss": (
        draw,
        partial(with_denoising, partial(jaxdet.deformable_detr_loss, classification_weight=1.0)),
        their_dino,
        4,
    ),
    "rt_detr_loss": (draw, partial(with_denoising, jaxdet.rt_detr_loss), partial(transformers, "rt_detr"), 4),
    "d_fine_loss": (draw_with_bins, partial(with_denoising, jaxdet.d_fine_loss), partial(transformers, "d_fine"), 6),
    "deim_loss": (draw_with_bins, partial(with_denoising, jaxdet.deim_loss), partial(transformers, "deim"), 6),
    "rf_detr_loss": (draw_in_groups, partial(of_layers, jaxdet.rf_detr_loss), their_rf_detr, 2),
}


def cases(name, draw, loss, theirs, heads):
    peer = LossPeer("Transformers", theirs, lambda *gradients: [own.transpose(0, 1) for own in gradients])
    return loss_cases(name, draw, loss, peer, heads=heads, loads=SOME_LOADS, tolerance=1e-4)


CASES = [
    *(case for name, family in FAMILIES.items() for case in cases(name, *family)),
    Case(
        "supervise_queries and query_box_terms",
        lambda rng: (*(own[:, 0] for own in outputs(rng, Load(), 1, 300)), keyed(rng)[1]),
        box_terms,
        ways=WITHOUT_GRAD,
    ),
    Case(
        "denoising_queries",
        keyed,
        partial(jaxdet.denoising_queries, image_size=SIZE, classes=80, own_queries=300),
        [Peer("Transformers", their_queries, lambda result: np.int32(len(result[0])))],
        answer=lambda noisy: np.int32(len(noisy.labels)),
        ways=WITHOUT_GRAD,
    ),
    Case(
        "Edges.boxes 16×300",
        lambda rng: (jaxdet.Edges(normal(rng, 16, 300, 4, BINS), fractions(inputs.boxes(rng, 16, 300))),),
        jaxdet.Edges.boxes,
        [Peer("Transformers", their_edges)],
        ways=ALL_WAYS[:2],
    ),
    Case(
        "federated_class_weights 16×1,203",
        partial(keyed, load=Load(classes=1203)),
        partial(jaxdet.federated_class_weights, frequencies=1e5 / np.arange(1, 1204, dtype=np.float32)),
        ways=WITHOUT_GRAD,
    ),
]
