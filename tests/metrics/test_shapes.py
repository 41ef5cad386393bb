"""AP by masks, by keypoints, and by LVIS's rules."""

import contextlib
import io
import json

import numpy as np
import pytest

import jaxdet
from jaxdet import Coco, CocoKeypoints, Lvis
from jaxdet.cli.main import main
from tests.data.folders import CAT_BOX, DOG_BOX, coco_of, write
from tests.helpers import A, D, close, found, one_image

FIVE = "AP", "AP50", "AP75", "APm", "APl"
FILES = {
    "segm": ("coco-100/instances_val2014_100.json", "coco-100/mask_results.json"),
    "keypoints": ("coco-keypoints/truth.json", "coco-keypoints/results.json"),
}
PUBLISHED = {
    "segm": [0.319545276, 0.562288397, 0.298926534, 0.310182724, 0.326933907],
    "keypoints": [0.860889605, 0.993145468, 0.910891089, 0.775577558, 0.937252475],
}


def columns(first, last, side=4):
    return np.tile((first <= np.arange(side)) & (np.arange(side) < last), (side, 1))


def from_files(truth, results, **options):
    dataset = jaxdet.read_dataset(truth)
    return jaxdet.evaluate(jaxdet.read_detections(results, dataset), dataset, **options).summary


@pytest.mark.parametrize("kind", FILES)
def test_real_results_choose_their_protocol_and_score_as_published(public_data, kind):
    summary = from_files(*(public_data / name for name in FILES[kind]))
    close([summary[name] for name in FIVE], PUBLISHED[kind], 1e-9)


def test_masks_decide_the_match_and_the_size():
    """The hit has an IoU of 3/4. The false positive's box is huge, but its mask is small."""
    truth = one_image([A], instance_masks=[columns(0, 4)])
    detections = found([[0, 0, 500, 500], D], [0.9, 0.8]).replace(
        instance_masks=np.stack([columns(0, 1), columns(0, 3)])
    )
    report = jaxdet.evaluate(detections, truth, protocol=Coco(masks=True))
    close([report.summary[name] for name in ("AP50", "AP", "APs")], [0.5, 0.3, 0.3], 1e-12)
    assert "At mask IoU 0.5" in str(report)
    assert report.errors["location"] == 0.5


def test_small_masks_need_their_stride():
    truth = one_image([[0, 0, 64, 64]], instance_masks=[columns(0, 4)])
    detections = found([A], [0.9]).replace(instance_masks=columns(0, 8, side=8)[None])
    with pytest.raises(ValueError, match="mask_stride"):
        jaxdet.evaluate(detections, truth, protocol=Coco(masks=True))
    assert jaxdet.evaluate(detections, truth, protocol=Coco(masks=True, mask_stride=16)).summary["APm"] == 1


def test_an_object_with_no_labelled_point_is_ignored_with_its_detection():
    truth = one_image([A, D], keypoints=[[[1.0, 1, 2]], [[0, 0, 0]]])
    near = np.sqrt(-np.log(0.72) * 8 * 0.25**2 * 4)
    detections = found([D, A], [0.9, 0.8]).replace(keypoints=np.array([[[4, 1, 1]], [[1 + near, 1, 1]]]))
    assert jaxdet.evaluate(detections, truth, protocol=CocoKeypoints(sigmas=[0.25])).summary["AP"] == 0.5


@pytest.mark.parametrize("protocol", [Coco(masks=True), CocoKeypoints()], ids=lambda own: own.shape)
def test_nothing_found_scores_0_and_a_missing_field_is_named(protocol):
    truth = one_image([A], instance_masks=[columns(0, 2)], keypoints=[[[1.0, 1, 2]]])
    shapes = {"instance_masks": truth.instance_masks, "keypoints": truth.keypoints}
    accumulator = jaxdet.Accumulator(protocol)
    assert np.isnan(accumulator.report().summary["AP"])
    accumulator.update(found([A], [0.9]).replace(mask=np.array([False]), **shapes), truth)
    assert accumulator.report().summary["AP"] == 0
    assert "missed" in str(accumulator.report())
    with pytest.raises(ValueError, match=f"detections.{protocol.shape}: expected them"):
        jaxdet.evaluate(found([A], [0.9]), truth, protocol=protocol)


def test_an_lvis_file_is_scored_by_its_own_rules(tmp_path, capsys):
    """Each image has a better-scored false cat. It is not looked for in the second, and unlabelled in the third."""
    lists = [([], []), ([], []), ([], [1]), ([1], [])]
    file = coco_of(
        *(
            {"file_name": f"{i}.png", "neg_category_ids": a, "not_exhaustive_category_ids": b}
            for i, (a, b) in enumerate(lists)
        )
    )
    file["annotations"], file["categories"][0]["frequency"] = file["annotations"][::2], "r"
    results = [{"image_id": image, "category_id": 1, "bbox": DOG_BOX, "score": 0.9} for image in range(4)]
    results += [{"image_id": image, "category_id": 1, "bbox": CAT_BOX, "score": 0.5} for image in (0, 2)]
    paths = [
        str(write(tmp_path, {name: own}) / name) for name, own in {"truth.json": file, "found.json": results}.items()
    ]
    summary = from_files(*paths)
    assert (summary["AP"], summary["APr"], summary["AR300"]) == (2 / 4, 2 / 4, 1)
    assert main(["evaluate", *paths]) == 0
    assert "these are LVIS's rules" in capsys.readouterr().out
    assert main(["evaluate", *paths, "--protocol", "coco"]) == 0
    assert "0.333" in (out := capsys.readouterr().out)
    assert "warning: the truth is an LVIS file" in out


def test_lvis_caps_an_image_and_accumulates_by_image_ids():
    protocol = Lvis(absent=[[], [1]], incomplete=[[], []], max_detections=(1,))
    accumulator, detections = jaxdet.Accumulator(protocol), found([D, A], [0.9, 0.8], [1, 0])
    with pytest.raises(ValueError, match="image_ids"):
        accumulator.update(detections, one_image([A]))
    accumulator.update(detections, one_image([A]), image_ids=1)
    report = accumulator.report()
    assert (report.summary["AP"], report.over_cap, report.false_positive.tolist()) == (0, 1, [True, False])


@pytest.mark.peer
@pytest.mark.parametrize("kind", FILES)
def test_every_figure_equals_pycocotools(public_data, kind):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    truth, results = (str(public_data / name) for name in FILES[kind])
    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(labels := COCO(truth), labels.loadRes(results), kind)
        scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    close(
        list(from_files(truth, results).values()), np.delete(scorer.stats, [6, 7] if kind == "keypoints" else []), 1e-9
    )


@pytest.mark.peer
@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_lvis_equals_hotcoco(public_data, tmp_path, kind):
    """Each object is found several times, moved a little and now and then in another image or class."""
    import hotcoco

    truth, rng, results = public_data / "lvis-100" / "truth.json", np.random.default_rng(0), []
    file = json.loads(truth.read_text())
    images = {image["id"]: image for image in file["images"]}
    for one in file["annotations"] * 5:
        image = images[one["image_id"] if rng.random() < 0.8 else rng.choice(list(images))]
        label = one["category_id"] if rng.random() < 0.8 else int(rng.choice([1, *image["neg_category_ids"]]))
        shift = rng.normal(0, 0.05 * min(one["bbox"][2:]))
        parts = [
            hotcoco.mask.fr_poly(np.add(own, shift).tolist(), image["height"], image["width"])
            for own in one["segmentation"]
        ]
        mask = hotcoco.mask.merge(parts)
        shape = (
            {"segmentation": mask | {"counts": mask["counts"].decode()}}
            if kind == "segm"
            else {"bbox": np.add(one["bbox"], [shift, 0, 0, 0]).tolist()}
        )
        results.append({"image_id": image["id"], "category_id": label, "score": round(rng.random(), 3), **shape})
    path = write(tmp_path, {"found.json": results}) / "found.json"
    scorer = hotcoco.COCOeval(labels := hotcoco.COCO(str(truth)), labels.load_res(str(path)), kind, lvis_style=True)
    with contextlib.redirect_stdout(io.StringIO()):
        scorer.run()
    close(np.nan_to_num(list(from_files(truth, path).values()), nan=-1), scorer.stats, 1e-9)
