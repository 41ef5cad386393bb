"""Masks and keypoints from files, through batches, and back to files."""

import json
import pickle

import numpy as np
import pytest

import jaxdet
from jaxdet import DataError, read_dataset
from jaxdet.cli.main import main
from jaxdet.data.shapes import mirror_of
from jaxdet.plot import plot_boxes
from tests.data.folders import CAT, CAT_BOX, coco_of, write
from tests.helpers import close

SQUARE, OTHER = [6, 4, 30, 4, 30, 20, 6, 20], [40, 30, 50, 30, 50, 40, 40, 40]
RUNS = [6 * 40 + 4, *[16, 24] * 23, 16, 20 + 30 * 40]
POLYGON_ROW, POSE_ROW = "0 0.1 0.1 0.5 0.1 0.5 0.5 0.1 0.5", f"{CAT} 0.2 0.25 2 0.5 0.5 0"
POSE = "names: [cat]\nkpt_shape: [2, 3]\nflip_idx: [1, 0]"


def filled(*boxes):
    pixels = np.zeros((40, 60), bool)
    for x1, y1, _, _, x2, y2, _, _ in boxes:
        pixels[y1:y2, x1:x2] = True
    return pixels


def coco(root, **fields):
    file = coco_of("a.png", **fields)
    file["categories"][0]["keypoints"] = ["left_ear", "right_ear"]
    return read_dataset(write(root, {"a.png": None, "truth.json": file}) / "truth.json")


def yolo(root, row, description="names: [cat]", **options):
    return read_dataset(write(root, {"data.yaml": description, "images/a.png": None, "labels/a.txt": row}, **options))


def first(dataset, image_size=(40, 60), **options):
    return next(dataset.batches(2, image_size=image_size, **options))


def as_found(truth):
    shapes = {"instance_masks": truth.instance_masks, "keypoints": truth.keypoints}
    return jaxdet.Detections(truth.boxes, np.float32(truth.mask), truth.labels, truth.mask, **shapes)


@pytest.mark.parametrize(
    ("segmentation", "expected"),
    [
        ([SQUARE], [SQUARE]),
        (SQUARE, [SQUARE]),
        ([[1, 1, 5, 5]], []),
        ([[1, 1, 5, 5], SQUARE, OTHER], [SQUARE, OTHER]),
        ({"size": [40, 60], "counts": RUNS}, [SQUARE]),
        ({"size": [40, 60], "counts": "d7`0h0" + "0" * 45 + "lT1"}, [SQUARE]),
    ],
)
def test_every_kind_of_coco_mask_is_read(tmp_path, segmentation, expected):
    dataset = coco(tmp_path, segmentation=segmentation)
    assert (first(dataset, instance_masks=True).truth.instance_masks[0, 0] == filled(*expected)).all()
    small = first(dataset, (120, 120), instance_masks=True, mask_size=(30, 30)).truth.instance_masks
    assert (small[0, 0] == np.pad(filled(*expected)[::2, ::2], [(0, 10), (0, 0)])).all()
    assert not small[1].any()


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ([], "has a box but no mask"),
        ([[1, 2, 3, 4, 5, 6, 7]], "expected a polygon"),
        ([["1", "2"]], "expected a polygon"),
        ({"size": [60, 40], "counts": RUNS}, r"height and width, \[40, 60\]"),
        ({"size": [40, 60], "counts": [9000]}, "exceed"),
        ({"size": [40, 60]}, "counts|runs"),
        (7, "expected a polygon"),
    ],
)
def test_a_bad_mask_is_named_and_stops_only_who_asks_for_masks(tmp_path, segmentation, message):
    dataset = coco(tmp_path, segmentation=segmentation)
    assert first(dataset).truth.instance_masks is None
    with pytest.raises(DataError, match=rf"truth\.json: image 0, object 1: .*({message})"):
        first(dataset, instance_masks=True)


def test_a_file_that_changes_before_its_masks_are_read_is_refused(tmp_path):
    dataset = pickle.loads(pickle.dumps(coco(tmp_path, segmentation=[SQUARE])))
    coco(tmp_path, segmentation=[OTHER, SQUARE])
    with pytest.raises(DataError, match="has changed"):
        first(dataset, instance_masks=True)


def as_windows_saves_it(text):
    return text.replace("\n", "\r\n").encode("utf-8-sig") + b"\r\n"


SOURCES = {
    "coco": lambda root: coco(root, segmentation=[SQUARE], keypoints=[12, 10, 2, 30, 20, 0]),
    "yolo": lambda root: yolo(root, POSE_ROW, POSE, save=as_windows_saves_it),
    "yolo with no flags": lambda root: yolo(root, f"{CAT} 0.2 0.25 0 0", POSE.replace("2, 3", "2, 2")),
    "lists": lambda root: jaxdet.Dataset.from_lists(
        [write(root, {"a.png": None}) / "a.png"],
        [[[6, 4, 30, 20]]],
        [[0]],
        instance_masks=[[filled(SQUARE)[::2, ::2]]],
        keypoints=[[[[12, 10, 2], [30, 20, 0]]]],
        mirrored_keypoints=[1, 0],
    ),
}
WITH_MASKS = {"coco": SOURCES["coco"], "lists": SOURCES["lists"], "yolo": lambda root: yolo(root, POLYGON_ROW)}


@pytest.mark.parametrize("source", SOURCES)
def test_keypoints_go_into_a_batch_and_back_to_a_file(tmp_path, source):
    dataset = SOURCES[source](tmp_path / "data")
    batch = first(dataset, (30, 30), keypoints=True)
    assert dataset.mirrored_keypoints == (1, 0)
    close(batch.truth.keypoints[0, 0], [[6, 5, 2], [0, 0, 0]])
    restored = batch.restore(as_found(batch.truth))
    close(restored.keypoints, batch.original.keypoints)
    jaxdet.write_coco_results(tmp_path / "found.json", restored[:1], dataset)
    found = jaxdet.read_detections(tmp_path / "found.json", dataset)
    assert jaxdet.evaluate(found, dataset, protocol=jaxdet.CocoKeypoints()).summary["AP"] == 1


@pytest.mark.parametrize("source", WITH_MASKS)
def test_masks_go_into_a_batch_and_back_to_a_file(tmp_path, source):
    dataset, protocol = WITH_MASKS[source](tmp_path / "data"), jaxdet.Coco(masks=True)
    batch = first(dataset, (120, 120), instance_masks=True)
    restored, accumulator = batch.restore(as_found(batch.truth)), jaxdet.Accumulator(protocol)
    accumulator.update(restored, batch.original, mask=batch.mask)
    assert accumulator.all_gather().report().summary["APs"] == 1
    jaxdet.write_coco_results(tmp_path / "found.json", restored[:1], dataset)
    assert json.loads((tmp_path / "found.json").read_text())[0]["segmentation"]["size"] == [40, 60]
    found = jaxdet.read_detections(tmp_path / "found.json", dataset)
    assert jaxdet.evaluate(found, dataset, protocol=protocol).summary["AP"] == 1
    tint = plot_boxes(np.zeros((40, 60, 3)), restored[0]).axes[0].images[1].get_array()
    assert ((tint[..., 3] > 0) == filled(SQUARE)).mean() > 0.995


@pytest.mark.parametrize(
    ("row", "description", "protocol"),
    [(POLYGON_ROW, "names: [cat]", "coco-masks"), (POSE_ROW, POSE, "coco-keypoints")],
)
def test_yolos_predictions_are_scored_by_their_shapes(tmp_path, capsys, row, description, protocol):
    yolo(tmp_path / "data", row, description)
    paths = str(tmp_path / "data"), str(write(tmp_path / "found", {"a.txt": f"{row} 0.9"}))
    assert main(["evaluate", *paths, "--protocol", protocol, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["AP"] == 1
    assert main(["evaluate", *paths]) == 0
    assert f"--protocol {protocol} scores them" in capsys.readouterr().out


def test_a_results_bad_mask_stops_only_who_scores_masks(tmp_path):
    dataset = coco(tmp_path, segmentation=[SQUARE])
    result = {"image_id": 0, "category_id": 1, "score": 0.9, "segmentation": {"size": [4, 6], "counts": [24]}}
    write(tmp_path, {"boxed.json": [result | {"bbox": CAT_BOX}], "bare.json": [result]})
    found = jaxdet.read_detections(tmp_path / "boxed.json", dataset)
    assert jaxdet.evaluate(found, dataset).summary["AP"] == 1
    with pytest.raises(ValueError, match=r"boxed\.json: result 1: expected a mask of its image's height and width"):
        jaxdet.evaluate(found, dataset, protocol=jaxdet.Coco(masks=True))
    with pytest.raises(DataError, match=r"bare\.json: result 1"):
        jaxdet.read_detections(tmp_path / "bare.json", dataset)


def test_inspect_names_the_objects_that_lack_a_mask(tmp_path, capsys):
    yolo(tmp_path, f"{POLYGON_ROW}\n{CAT}")
    assert main(["inspect", str(tmp_path), "--grid"]) == 0
    assert "a.txt: object 2: has a box but no mask" in capsys.readouterr().out


def test_keypoints_that_do_not_fit_are_named(tmp_path):
    with pytest.raises(DataError, match=r"a\.txt: line 1: expected 6 numbers after the box"):
        first(yolo(tmp_path, f"{CAT} 0.2 0.25 2", POSE), keypoints=True)
    with pytest.raises(DataError, match="has no keypoints"):
        first(yolo(tmp_path, CAT), keypoints=True)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["nose", "left_eye", "right_eye"], (0, 2, 1)),
        (["L_Wing", "rightFoot", "R_Wing", "leftFoot"], (2, 3, 0, 1)),
        (["top-left", "top-right"], (1, 0)),
        (["left_eye", "nose"], None),
        (["1", "2"], None),
    ],
)
def test_mirror_partners_follow_from_names_or_are_unknown(names, expected):
    assert mirror_of(names) == expected


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("recipe", "row", "description", "protocol", "kind"),
    [
        ("yolov8-seg", POLYGON_ROW, "names: [cat]", "coco-masks", "mask"),
        ("yolov8-pose", POSE_ROW, POSE, "coco-keypoints", "keypoint"),
    ],
)
def test_files_train_predict_and_evaluate(tmp_path, monkeypatch, capsys, recipe, row, description, protocol, kind):
    monkeypatch.chdir(tmp_path)
    files = {f"images/{name}.png": None for name in "abc"} | {f"labels/{name}.txt": row for name in "abc"}
    write(tmp_path / "data", {"data.yaml": description, **files})
    small = ["--width", "8", "--levels", "1", "--batch-size", "4", "--image-size", "21", "30", "--steps", "2"]
    assert main(["train", recipe, "--data", "data", "--out", "run", *small]) == 0
    assert f"{kind}_AP50" in json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert (
        main(["predict", "run", "data/images", "--out", "found", "--score-threshold", "0", "--max-detections", "3"])
        == 0
    )
    assert main(["evaluate", "data", "found/detections.json", "--protocol", protocol]) == 0
    assert "3 of them have results" in capsys.readouterr().out
