"""Scenes, augmentation, files, AP and plots."""

import json
import math

import jax
import numpy as np
import pytest

import jaxdet
from jaxdet import RotatedBoxes
from jaxdet.cli.main import main
from jaxdet.plot import plot_assignment, plot_boxes
from tests.data.folders import CAT, NAMES, XML, coco_of, write
from tests.helpers import close, fixed
from tests.reference import rotated as reference
from tests.rotated.inputs import random_rotated

CORNERS, BOX = "20 10 36 22 33 26 17 14", [26.5, 18, 20, 5, math.atan(3 / 4)]
FRACTIONS = " ".join(map(str, np.ravel(np.float64(CORNERS.split()).reshape(4, 2) / (60, 40))))
DOTA = {
    "images/a.png": None,
    "images/b.png": None,
    "labelTxt/a.txt": f"{CORNERS} small-car 0\n",
    "labelTxt/b.txt": "\n",
}
YOLO = {"images/a.png": None, "labels/a.txt": f"0 {FRACTIONS}", "classes.txt": "small-car"}


def as_found(truth):
    return jaxdet.Detections(truth.boxes, 0.9 * truth.mask, truth.labels, truth.mask)


def filled(boxes, size):
    """`[M, h, w]`: how far inside each box each pixel's centre lies."""
    own, (y, x) = jax.device_get(boxes)[:, None, None].frame, np.indices(size) + 0.5
    u, v = own.local(x, y)
    return np.minimum(own.width / 2 - abs(u), own.height / 2 - abs(v))


def test_a_rotated_scene_has_its_shapes_in_its_boxes_and_its_boxes_in_the_image():
    scenes = jaxdet.SyntheticScenes((32, 48), max_objects=1, max_size=0.9, max_aspect=4.0, noise=0.0)
    images, truth = jax.device_get(scenes(jax.random.key(0), 24, rotated=True, instance_masks=True, keypoints=True))
    masks, depth = truth.instance_masks[:, 0], filled(truth.boxes[:, 0], (32, 48))
    assert (masks == (images.max(-1) > 0.5)).all()
    assert (depth[masks] > -1e-4).all()
    assert masks[(depth > 1e-4) & (truth.labels == 0)[..., None]].all()
    assert ((truth.boxes.corners > -1e-4) & (truth.boxes.corners < np.add((48, 32), 1e-4))).all()
    close(truth.keypoints[:, 0, 0, :2], truth.boxes.corners[:, 0, :2].mean(1), 1e-4)
    assert np.ptp(truth.boxes.array[..., 4]) > 4


def test_a_quarter_turn_by_hand():
    turn, image = (
        jaxdet.Transform((4, 4), angle=np.float32(math.pi / 2)),
        np.arange(32, dtype=np.uint8).reshape(4, 4, 2),
    )
    assert (turn.images(image) == np.rot90(image, -1)).all()
    close(turn.points([[1, 0]]), [[4, 1]])
    close(turn.boxes(np.array([[0, 0, 3, 1]])), [[3, 0, 4, 3]])
    close(turn.boxes(RotatedBoxes([[1.5, 0.5, 3, 1, 0.25]])).array, [[3.5, 1.5, 3, 1, 0.25 + math.pi / 2]])


@pytest.mark.parametrize("name", ["random_rotate", "random_flip", "random_scale_shift"])
def test_boxes_and_masks_follow_the_image(name):
    boxes = RotatedBoxes(np.float32([[[26, 20, 24, 8, 0.5]]] * 6))
    masks = filled(boxes[:, 0], (40, 56))[:, None] > 0
    truth = jaxdet.GroundTruth(boxes, np.zeros((6, 1), int), np.ones((6, 1), bool), instance_masks=masks)
    images, moved = jax.device_get(getattr(jaxdet, name)(jax.random.key(0), np.float32(masks[:, 0, ..., None]), truth))
    depth = filled(moved.boxes[:, 0], (40, 56))
    assert np.ptp(moved.boxes.array, axis=0).max() > 1
    for shown in images[..., 0] > 0.5, moved.instance_masks[:, 0]:
        assert (shown == (depth > 0))[abs(depth) > 0.9].all()


def test_a_rotated_box_stays_whole_while_enough_of_it_is_in_view():
    truth = jaxdet.GroundTruth.from_lists([RotatedBoxes([[10, 10, 8, 2, 0.3], [7, 10, 8, 2, 0.3]]), []], [[0, 0], []])
    moved = jaxdet.Transform((20, 20), offset=np.array([-10.0, 0])).truth(truth)
    assert moved.mask.tolist() == [[True, False], [False, False]]
    close(moved[0].boxes[0].array, [0, 10, 8, 2, 0.3])


@pytest.mark.parametrize(
    "text",
    [
        f"imagesource:GoogleEarth\r\ngsd:null\r\n{CORNERS} small-car 0\r\n",
        f"\ufeff\n  {CORNERS.replace(' ', chr(9))}  small-car \n\n",
        "17.0 14.0 3.3e1 26 36 22 20 10 small-car 0",
    ],
)
def test_dota_as_people_save_it(tmp_path, text):
    dataset = jaxdet.read_dataset(write(tmp_path, DOTA | {"labelTxt/a.txt": text}))
    assert (dataset.origin.format, dataset.class_names, len(dataset), dataset.faults) == ("DOTA", ("small-car",), 2, [])
    close(dataset.truth.boxes[0, 0].array, BOX)
    close(dataset.with_boxes(rotated=False).truth.boxes[0, 0], [17, 10, 36, 26])


def test_dota_has_splits_flags_and_needs_no_pictures(tmp_path):
    files = {
        f"{split}/labelTxt/{split}1.txt": f"{CORNERS} {name} 1"
        for split, name in (("train", "ship"), ("valid", "tennis court"))
    }
    dataset = jaxdet.read_dataset(
        write(tmp_path, files | {"data.yaml": "names: [ship]", "test/labelTxt/c.txt": "\n"}), split="val"
    )
    assert (dataset.class_names, dataset.truth.labels.tolist(), dataset.truth.difficult.all()) == (
        ("ship", "tennis court"),
        [[1]],
        True,
    )
    assert list(dataset.origin.splits) == ["train", "valid", "test"]


@pytest.mark.parametrize("row", ["1 2 3 4 ship 0", f"{CORNERS} 5 6 ship", "1 2 3 4 5 6 7 nan ship 0"])
def test_a_faulty_dota_row_is_named(tmp_path, row):
    with pytest.raises(jaxdet.DataError, match=r"a\.txt: line 2: expected"):
        jaxdet.read_dataset(write(tmp_path, DOTA | {"labelTxt/a.txt": f"{CORNERS} ship\n{row}"}))


def test_other_formats_give_rotated_boxes_when_asked(tmp_path):
    coco = {"a.png": None, "truth.json": coco_of("a.png", segmentation=[list(map(int, CORNERS.split()))])}
    for name, files in {"yolo": YOLO | {"labelTxt/a.txt": DOTA["labelTxt/a.txt"]}, "coco": coco}.items():
        assert jaxdet.read_dataset(write(tmp_path / name, files)).truth.boxes.shape == (1, 1, 4)
        close(jaxdet.read_dataset(tmp_path / name, rotated=True).truth.boxes[0, 0].array, BOX)
    mixed = jaxdet.read_dataset(
        write(tmp_path / "mixed", YOLO | {"labels/a.txt": f"{CAT}\n0 {FRACTIONS}"}), rotated=True
    )
    close(mixed.truth.boxes[0].array, [[18, 12, 24, 16, 0], BOX])
    triangle = YOLO | {"labels/a.txt": "0 .1 .1 .5 .1 .3 .6", "classes.txt": NAMES}
    for name, files, message in (
        ("voc", {"a.xml": XML}, "upright boxes only"),
        ("three", triangle, "object 1: .* four points"),
    ):
        with pytest.raises(jaxdet.DataError, match=message):
            jaxdet.read_dataset(write(tmp_path / name, files), rotated=True)


@pytest.fixture
def dataset(tmp_path):
    boxes = [RotatedBoxes(random_rotated(np.random.default_rng(0), 3) + np.float32([9, 4, 0, 0, 0])), []]
    write(tmp_path, {"images/a.png": None, "images/b.png": None})
    return jaxdet.Dataset.from_lists(sorted(tmp_path.glob("images/*")), boxes, [["747", "no", "é: [x]"], []])


@pytest.mark.parametrize("format", ["dota", "yolo_obb"])
def test_labels_and_results_are_read_as_they_were_written(tmp_path, dataset, format):
    getattr(jaxdet, f"write_{format}_labels")(tmp_path / "out", dataset)
    again = jaxdet.read_dataset(tmp_path / "out", images=tmp_path / "images", rotated=True)
    assert (again.class_names, len(again)) == (dataset.class_names, 2)
    close(again.truth.boxes.array, dataset.truth.boxes.long_edge().array)
    getattr(jaxdet, f"write_{format}_results")(tmp_path / "found", as_found(dataset.truth), dataset)
    jaxdet.write_coco_results(tmp_path / "found.json", as_found(dataset.truth), dataset)
    for results in "found", "found.json":
        assert jaxdet.evaluate(jaxdet.read_detections(tmp_path / results, again), again).summary["AP"] == 1
    with pytest.raises(FileExistsError):
        getattr(jaxdet, f"write_{format}_labels")(tmp_path / "found", dataset)


def test_a_name_cannot_lead_out_of_the_folder(tmp_path, dataset):
    renamed = jaxdet.Dataset(("x/../../a", "b", "c"), dataset.samples, origin=dataset.origin)
    with pytest.raises(ValueError, match="no slash"):
        jaxdet.write_dota_results(tmp_path / "out", as_found(dataset.truth), renamed)
    assert not (tmp_path / "out").exists()


def test_batches_go_there_and_back(dataset):
    (batch,) = dataset.batches(3, image_size=(30, 30))
    close(batch.truth.boxes.corners[0], dataset.truth.boxes.corners[0] / 2)
    close(batch.restore(as_found(batch.truth)).boxes.corners, batch.original.boxes.corners)


def test_ap_goes_by_the_true_iou():
    rng = np.random.default_rng(0)
    boxes = np.float64(random_rotated(rng, 40, 1))
    guesses, ones = boxes + rng.normal(0, 1, boxes.shape) * [1, 1, 0.5, 0.5, 0.2], np.ones((40, 1), int)
    truth, overlaps = (
        jaxdet.GroundTruth(RotatedBoxes(boxes), ones, ones > 0),
        np.array(list(map(reference.iou, guesses[:, 0], boxes[:, 0]))),
    )
    found = as_found(truth).replace(boxes=RotatedBoxes(guesses))
    close(jaxdet.evaluate(found, truth).summary["AR100"], np.mean(overlaps[:, None] >= np.linspace(0.5, 0.95, 10)))
    assert (jaxdet.evaluate(found, truth, protocol=jaxdet.Dota()).true_positive == (overlaps > 0.5)).all()
    with pytest.raises(ValueError, match="expected rotated ones"):
        jaxdet.evaluate(found.replace(boxes=found.boxes.enclosing), truth)


def test_dotas_rules_by_hand():
    boxes = RotatedBoxes([[0, 0, 4, 2, 0.5], [9, 9, 4, 2, 0.5], [20, 0, 4, 2, 1]])
    truth = jaxdet.GroundTruth.from_lists([boxes], [[0, 0, 0]], difficult=[[0, 0, 1]])
    found = as_found(truth).replace(
        boxes=RotatedBoxes(truth.boxes.array * np.where(np.arange(20).reshape(4, 5) == 7, 0.5, 1))
    )
    assert jaxdet.evaluate(found, truth, protocol=jaxdet.Dota()).summary["AP"] == pytest.approx(6 / 11)
    assert jaxdet.evaluate(found, truth, protocol=jaxdet.Voc()).summary["AP"] == 1


CROSSED = "33 10 36 14 20 26 17 22"  # Another box with the same upright box round it.


@pytest.mark.parametrize(
    ("truth", "results", "flags", "ap", "said"),
    [
        (DOTA, {"Task1_small-car.txt": f"a 0.9 {CORNERS}"}, [], 1, "--protocol dota"),
        (DOTA, {"Task1_small-car.txt": f"a 0.9 {CROSSED}"}, ["--protocol", "dota"], 0, ""),
        (DOTA, {"Task2_small-car.txt": "a 0.9 17 10 36 26"}, ["--protocol", "dota"], 1, "upright"),
        (YOLO, {"Task1_small-car.txt": f"a 0.9 {CROSSED}"}, [], 0, "rotated"),
        (YOLO, {"a.txt": f"0 {FRACTIONS} 0.9"}, [], 1, "--protocol coco-rotated"),
        (YOLO, {"a.txt": f"0 {FRACTIONS} 0.9"}, ["--protocol", "coco-rotated"], 1, ""),
    ],
)
def test_the_evaluate_command(tmp_path, capsys, truth, results, flags, ap, said):
    assert (
        main(["evaluate", str(write(tmp_path / "t", truth)), str(write(tmp_path / "r", results)), "--json", *flags])
        == 0
    )
    out, err = capsys.readouterr()
    assert json.loads(out)["AP"] == pytest.approx(ap)
    assert said in err


def test_the_inspect_command(tmp_path, capsys):
    crossing = {"labelTxt/b.txt": f"{CORNERS} small-car\n{CROSSED} small-car"}
    assert main(["inspect", str(write(tmp_path, DOTA | crossing)), "--json", "--grid", "2"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["rotated"], facts["sizes"]["max"], facts["faults"], facts["refused"]) == (True, 10, {}, [])


@pytest.mark.thorough
def test_train_predict_and_evaluate_on_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(
        write(tmp_path, {f"d/{name}": own for name, own in (DOTA | {"labelTxt/b.txt": DOTA["labelTxt/a.txt"]}).items()})
    )
    assert (
        main(
            [
                "train",
                "yolov8-obb",
                "--data",
                "d",
                "--out",
                "run",
                "--steps",
                "2",
                "--rotate",
                "90",
                "--width",
                "8",
                "--batch-size",
                "4",
            ]
        )
        == 0
    )
    assert main(["predict", "run", "d/images", "--out", "found", "--score-threshold", "0"]) == 0
    assert {len(result["poly"]) for result in json.loads((tmp_path / "found/detections.json").read_text())} == {8}
    assert main(["evaluate", "d", "found/detections.json"]) == 0
    assert "on the rotated boxes" in capsys.readouterr().out


def test_public_labels(public_data):
    dataset = jaxdet.read_dataset(public_data / "hit-uav")
    assert (len(dataset), len(dataset.objects), dataset.objects.difficult.sum()) == (290, 2460, 16)
    assert jaxdet.evaluate(as_found(dataset.truth), dataset, protocol=jaxdet.Dota()).summary["AP"] == pytest.approx(1)


def test_plots_draw_the_corners():
    truth, image = jaxdet.GroundTruth.from_lists([RotatedBoxes([BOX])], [[0]])[0], np.zeros((40, 60, 3))
    candidates = jaxdet.Candidates(anchors=np.float32([[16, 8, 32, 24]]), boxes=truth.boxes)
    for figure in plot_boxes(image, truth), plot_assignment(image, candidates, truth, fixed([0])):
        for outline in figure.axes[0].patches:
            close(outline.get_corners().ravel(), np.float64(CORNERS.split()))
        assert figure.axes[0].patches
