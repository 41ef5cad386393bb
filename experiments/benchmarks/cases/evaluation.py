"""COCO's twelve figures for 5,000 images, about 36,000 objects and 500,000 detections."""

import contextlib
import io
import json
import tempfile
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np

import jaxdet
from experiments.benchmarks import inputs
from experiments.benchmarks.case import Case, Peer


def draw(rng, images=5000, classes=80, slots=100):
    """A fifth of the detections lie on objects, and they tend to score higher."""
    truth = inputs.truth(rng, inputs.Load(images, classes), 640)
    truth = truth.replace(boxes=np.float64(truth.boxes), crowd=rng.random(truth.mask.shape) < 0.01)
    near, image = rng.random((images, slots)) < 0.2, np.arange(images)[:, None]
    source = rng.integers(truth.mask.sum(1, keepdims=True), size=near.shape)
    boxes = np.where(
        near[..., None], inputs.jittered(rng, truth.boxes[image, source], 0.25), inputs.boxes(rng, images, slots)
    )
    labels = np.where(near, truth.labels[image, source], rng.integers(classes, size=near.shape))
    scores = (rng.random(near.shape) * np.where(near, 1, 0.4)).round(5)
    return jaxdet.Detections(np.float64(boxes), scores, labels, np.ones(near.shape, bool)), truth


def columns(part):
    """Image ids, category ids and `(x, y, w, h)` of the real rows."""
    boxes = part.boxes[part.mask]
    return part.mask.nonzero()[0] + 1, part.labels[part.mask] + 1, np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]


def catalogue(detections, truth):
    images = [{"id": i + 1, "file_name": f"{i}.jpg", "width": 640, "height": 640} for i in range(len(truth.mask))]
    return images, [
        {"id": i + 1, "name": f"class {i}"} for i in range(max(detections.labels.max(), truth.labels.max()) + 1)
    ]


def write_files(detections, truth, folder, tenths=False):
    """`tenths` scales the boxes so that their numbers are not exact in binary."""

    def rows(part, **more):
        images, labels, boxes = columns(part)
        table = {"image_id": images, "category_id": labels, "bbox": boxes * 0.1 if tenths else boxes, **more}
        return [dict(zip(table, row, strict=True)) for row in zip(*(c.tolist() for c in table.values()), strict=True)]

    area = columns(truth)[2][:, 2:].prod(1) if truth.area is None else truth.area[truth.mask]
    annotations = rows(truth, id=np.arange(len(area)) + 1, area=area, iscrowd=truth.crowd[truth.mask].astype(int))
    images, categories = catalogue(detections, truth)
    paths = Path(folder, "truth.json"), Path(folder, "results.json")
    paths[0].write_text(
        json.dumps({"info": {}, "images": images, "categories": categories, "annotations": annotations})
    )
    paths[1].write_text(json.dumps(rows(detections, score=detections.scores[detections.mask])))
    return paths


@cache
def stored():
    """One pair of files for all rounds, since writing them takes far longer than reading."""
    folder, (detections, truth) = tempfile.TemporaryDirectory(), draw(np.random.default_rng(0))
    rounded = (part.replace(boxes=(part.boxes * 4).round() / 4) for part in (detections, truth))
    return folder, write_files(*rounded, folder.name)


def from_arrays(detections, truth):
    return np.array(list(jaxdet.evaluate(detections, truth).summary.values()))


def from_files(truth, results):
    dataset = jaxdet.read_dataset(truth)
    return from_arrays(jaxdet.read_detections(results, dataset), dataset)


def hotcoco_figures(truth, results, kind="bbox"):
    import hotcoco

    scorer = hotcoco.COCOeval(truth, truth.load_res(results), kind)
    with contextlib.redirect_stdout(io.StringIO()):
        scorer.run()
    return np.array(scorer.stats)


def hotcoco_arrays(detections, truth):
    import hotcoco

    (images, labels, boxes), objects, names = columns(detections), columns(truth), catalogue(detections, truth)
    results, crowd = np.c_[images, boxes, detections.scores[detections.mask], labels], truth.crowd[truth.mask]
    return lambda: hotcoco_figures(hotcoco.COCO.from_arrays(*names, *objects, iscrowd=crowd), results)


def hotcoco_files(truth, results, kind="bbox"):
    import hotcoco

    return lambda: hotcoco_figures(hotcoco.COCO(str(truth)), str(results), kind)


def accumulated(detections, truth):
    accumulator = jaxdet.Accumulator(jaxdet.Voc())
    for start in range(0, len(truth.mask), 16):
        accumulator.update(*jax.tree.map(lambda leaf, start=start: leaf[start : start + 16], (detections, truth)))
    return accumulator.report().summary


@cache
def stored_masks():
    """500 images, with the truth as polygons and 50,000 results as runs. Each is the ellipse in its box."""
    from hotcoco import mask

    folder = tempfile.TemporaryDirectory()
    paths = write_files(*draw(np.random.default_rng(0), images=500), folder.name)
    truth, results = (json.loads(path.read_text()) for path in paths)
    ring = (1 + np.stack([np.cos(angles := np.linspace(0, 2 * np.pi, 24, endpoint=False)), np.sin(angles)], 1)) / 2
    for one in *truth["annotations"], *results:
        one["segmentation"] = [(one["bbox"][:2] + ring * one["bbox"][2:]).round(2).ravel().tolist()]
    for one in results:
        runs = mask.fr_poly(one["segmentation"][0], 640, 640)
        one["segmentation"] = runs | {"counts": runs["counts"].decode()}
        del one["bbox"]
    for path, contents in zip(paths, (truth, results), strict=True):
        path.write_text(json.dumps(contents))
    return folder, paths


def pycocotools_masks(truth, results):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def figures():
        with contextlib.redirect_stdout(io.StringIO()):
            scorer = COCOeval(labels := COCO(truth), labels.loadRes(str(results)), "segm")
            scorer.evaluate(), scorer.accumulate(), scorer.summarize()
        return scorer.stats

    return figures


def case(name, draw, ours, peer, **options):
    return Case(f"evaluate, {name}", draw, ours, [Peer("hotcoco", peer)], tolerance=1e-9, on_host=True, **options)


CASES = [
    case("from arrays", draw, from_arrays, hotcoco_arrays, growth={"images": (partial(draw, images=500), draw)}),
    case("500 images of 1,203 classes", partial(draw, images=500, classes=1203), from_arrays, hotcoco_arrays),
    case("500 images of 1 class", partial(draw, images=500, classes=1), from_arrays, hotcoco_arrays),
    case("from files, with read_dataset and read_detections", lambda _: stored()[1], from_files, hotcoco_files),
    case(
        "masks of 500 images from files", lambda _: stored_masks()[1], from_files, partial(hotcoco_files, kind="segm")
    ),
    Case(
        "evaluate, masks, the same beside pycocotools",
        lambda _: stored_masks()[1],
        from_files,
        [Peer("pycocotools", pycocotools_masks)],
        tolerance=1e-9,
        on_host=True,
    ),
    Case("Accumulator, 16 images at a time, VOC's rules", draw, accumulated, on_host=True),
]
