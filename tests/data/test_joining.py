"""Results meet the truth by every key that they have."""

import json
import types

import numpy as np
import pytest

import jaxdet
from jaxdet import DataError, read_dataset, read_detections
from tests.data.folders import CAT, CAT_BOX, DOG, DOG_BOX, NAMES, XML, ap, coco_of, write, yolo_of
from tests.voc_folders import annotation

YOLO = {"classes.txt": NAMES, "a.png": None, "a.txt": CAT, "007.png": None, "007.txt": DOG}
VOC = {"a.xml": XML, "007.xml": annotation([("dog", [30, 20, 60, 40])])}


def coco(cat=1, dog=2):
    truth = coco_of("a.png", "007.png", categories=[(cat, "cat"), (dog, "dog")], first_id=7)
    truth["annotations"][1] |= {"category_id": dog, "bbox": DOG_BOX}
    return {"x.json": truth}


def results(cat, dog):
    return [{"bbox": CAT_BOX, "score": 0.9} | cat, {"bbox": DOG_BOX, "score": 0.8} | dog]


def ultralytics(first=1, file_names=True):
    cat, dog = {"image_id": "a", "category_id": first}, {"image_id": 7, "category_id": first + 1}
    return results(cat | {"file_name": "a.png"}, dog | {"file_name": "007.png"}) if file_names else results(cat, dog)


@pytest.fixture
def score(tmp_path):
    """The AP of a list of results, or of a folder's files."""

    def score(truth, found, **options):
        dataset = read_dataset(write(tmp_path / "truth", truth))
        is_json = isinstance(found, list) or "annotations" in found
        folder = write(tmp_path / "found", {"r.json": found} if is_json else found)
        return ap(folder / "r.json" if is_json else folder, dataset, **options)

    return score


@pytest.mark.parametrize("stem", ["license_plate_1", "readme", "val", "labels", "cat", "my_det_a_b", "a.b", "classes"])
def test_no_prediction_is_passed_over_for_its_name(score, stem):
    found = {f"{stem}.txt": f"{CAT} .9", "z.txt": f"{CAT} .8", "README.run.txt": "Of 3 May"}
    assert score(yolo_of(stem, "z") | {"data.yaml": "names: [cat]"}, found) == 1


def test_a_devkit_file_may_be_for_trains(score):
    truth = {"a.xml": annotation([("train", [6, 4, 30, 20]), ("a", [1, 1, 9, 9])])}
    assert score(truth, {"VOC2007/Main/train.txt": "a .9 6 4 30 20", "VOC2007/Main/a.txt": "a .9 1 1 9 9"}) == 1


@pytest.mark.parametrize(
    ("truth", "found", "options"),
    [
        (YOLO, ultralytics(), {}),
        (YOLO, ultralytics(0, file_names=False), {}),
        (YOLO, ultralytics(0), {}),
        (YOLO, ultralytics(1, file_names=False), {"classes_by": "from-1"}),
        (YOLO | {"classes.txt": NAMES + "eel"}, ultralytics(), {}),
        (YOLO, [row | {"category_name": name} for row, name in zip(ultralytics(), NAMES.split(), strict=True)], {}),
        (VOC, ultralytics(), {"classes": ["cat", "dog"]}),
        (coco(), ultralytics(), {}),
        (coco(0, 1), ultralytics(), {}),
        (coco(), ultralytics(0, file_names=False), {"classes_by": "from-0"}),
    ],
)
def test_ultralytics_json(score, truth, found, options):
    assert score(truth, found, **options) == 1


def test_ultralytics_json_for_coco_itself(score):
    truth = YOLO | {"classes.txt": "\n".join(f"c{i}" for i in range(80)), "007.txt": "79" + DOG[1:]}
    cat, dog = ultralytics()
    assert score(truth, [cat, dog | {"category_id": 90}]) == 1


@pytest.mark.parametrize(
    ("truth", "found", "message", "options"),
    [
        (YOLO, ultralytics(1, file_names=False), "no class 2; .*--classes-by", {"classes_by": "from-1"}),
        (
            YOLO | {"classes.txt": NAMES + "eel"},
            ultralytics(1, file_names=False),
            "in two ways; choose with --classes-by from-0 or --classes-by from-1",
            {"classes_by": "from-1"},
        ),
        (
            coco(),
            results(
                {"image_id": 7, "category_id": 2, "category_name": "cat"},
                {"image_id": 8, "category_id": 1, "category_name": "dog"},
            ),
            "result 1: its category_name is 'cat', but the truth's class 2 is 'dog'; choose with --classes-by",
            {"classes_by": "name"},
        ),
        (
            coco(),
            results(
                {"image_id": 7, "category_id": 1, "file_name": "b.png"},
                {"image_id": 8, "category_id": 2, "file_name": "a.png"},
            ),
            "result 1: the truth has no image 'b.png', though it has the id 7; see --images-by",
            {"images_by": "id"},
        ),
        (
            coco(),
            results(
                {"image_id": 8, "category_id": 1, "file_name": "a.png"},
                {"image_id": 9, "category_id": 2, "file_name": "007.png"},
            ),
            "result 1: its image_id is 8, but 'a.png' is the truth's image 7; choose with --images-by",
            {"images_by": "name"},
        ),
        (VOC, ultralytics(), "needs a category_name, or give --classes", {"classes": ["cat", "dog"]}),
    ],
)
def test_a_doubt_names_the_flag_that_settles_it(score, truth, found, message, options):
    with pytest.raises(DataError, match=message):
        score(truth, found)
    assert score(truth, found, **options) == 1


def test_a_model_of_another_export_joins_by_name(score):
    cat, dog = ultralytics(0)
    assert score(coco(), [cat | {"category_name": "cat"}, dog | {"category_name": "dog"}]) == 1


@pytest.mark.parametrize(("shape", "points"), [("[2, 2]", ".1 .1 .9 .9"), ("[2, 3]", ".1 .1 .5 .9 .9 .7")])
def test_pose_predictions(score, shape, points):
    truth = {"data.yaml": f"names: [cat]\nkpt_shape: {shape}", "a.png": None, "a.txt": f"{CAT} {points}"}
    assert score(truth, {"labels/a.txt": f"{CAT} {points} .9"}) == 1
    with pytest.raises(DataError, match=r"a\.txt: line 1: expected .* keypoints and a score"):
        score(truth, {"labels/a.txt": f"{CAT} {points}"})


def test_segment_predictions(score):
    assert score(YOLO, {"a.txt": "0 .1 .1 .5 .1 .3 .5 .9", "007.txt": f"{DOG} .5"}) == 1
    with pytest.raises(DataError, match="save_conf=True"):
        score(YOLO, {"a.txt": "0 .1 .1 .5 .1 .3 .5"})


@pytest.mark.parametrize(
    "found",
    [
        [{"image_id": "a", "category_id": 1, "category_name": "cat", "bbox": CAT_BOX, "score": 1}],
        [{"image_id": "a", "category_id": 0, "category_name": "cat", "bbox": CAT_BOX, "score": 1}],
        [
            {"image_id": "a", "category_id": 0, "category_name": "cat", "bbox": DOG_BOX, "score": 1},
            {"image_id": "a", "category_id": 1, "category_name": "cat", "bbox": CAT_BOX, "score": 0.5},
        ],
        {"comp4_det_test_cat.txt": "a 1 6 4 30 20"},
    ],
)
def test_two_categories_of_one_name(score, found):
    assert score({"x.json": coco_of("a.png", categories=[(0, "cat"), (1, "cat")])}, found) == 1


@pytest.mark.parametrize("truth", [YOLO, VOC, coco(), coco(5, 0)])
def test_a_whole_coco_file_of_results(score, truth):
    found = coco()["x.json"]
    assert score(truth, found | {"annotations": [row | {"score": 0.5} for row in found["annotations"]]}) == 1


@pytest.mark.parametrize(
    "truth",
    [
        {"classes.txt": NAMES, "day/1.png": None, "day/1.txt": CAT, "night/1.png": None, "night/1.txt": DOG},
        {"train/x.json": coco_of("1.png"), "val/x.json": coco_of("1.png", bbox=DOG_BOX)}
        | {"train/1.png": None, "val/1.png": None},
    ],
)
def test_written_results_come_back_for_pictures_of_one_name(tmp_path, truth):
    dataset = read_dataset(write(tmp_path / "truth", truth))
    boxes = dataset.truth
    jaxdet.write_coco_results(
        tmp_path / "r.json", jaxdet.Detections(boxes.boxes, boxes.area, boxes.labels, boxes.mask), dataset
    )
    assert read_detections(tmp_path / "r.json", dataset).image.tolist() == [0, 1]
    bare = [
        {key: row[key] for key in ("bbox", "score", "category_id")}
        for row in json.loads((tmp_path / "r.json").read_text())
    ]
    with pytest.raises(DataError, match="more than one image '1'; choose its part with --split"):
        read_detections(write(tmp_path, {"r.json": [row | {"image_id": "1"} for row in bare]}) / "r.json", dataset)


def test_predictions_in_subfolders(score):
    truth = yolo_of("day/1") | {"classes.txt": NAMES, "images/night/1.png": None, "labels/night/1.txt": DOG}
    assert score(truth, {"day/1.txt": f"{CAT} .9", "night/1.txt": f"{DOG} .9"}) == 1


@pytest.mark.parametrize(
    "found",
    [
        {"one/a.txt": f"{CAT} .9", "two/a.txt": f"{CAT} .9"},
        {"comp3_det_test_cat.txt": "a .9 6 4 30 20", "comp4_det_test_cat.txt": "a .9 6 4 30 20"},
    ],
)
def test_two_runs_in_one_folder_are_refused(score, found):
    with pytest.raises(DataError, match="give those of one run"):
        score(YOLO, found)


def test_unused_results_are_named(score):
    with pytest.warns(UserWarning, match=r"predictions\.json: is unused"):
        assert score(YOLO, {"labels/a.txt": f"{CAT} .9", "labels/007.txt": f"{DOG} .9", "predictions.json": []}) == 1


@pytest.mark.parametrize(
    ("truth", "found", "message"),
    [
        (YOLO, {"b.txt": f"{CAT} .9"}, r"b\.txt: line 1: the truth has no image 'b'"),
        (YOLO, {"results.csv": "image,x"}, "a CSV table.*write the results as"),
        (
            {"x.json": coco_of({"file_name": "a.png", "width": 0})},
            {"a.txt": f"{CAT} 1", "classes.txt": NAMES},
            "no size",
        ),
    ],
)
def test_results_that_cannot_be_scored(score, truth, found, message):
    with pytest.raises(DataError, match=message):
        score(truth, found)


def test_no_results_score_nothing(score):
    assert score(YOLO, {"a.txt": ""}) == score(YOLO, []) == 0


@pytest.mark.peer
@pytest.mark.parametrize("task", ["detect", "pose"])
def test_what_ultralytics_itself_writes(tmp_path, task):
    import torch
    from ultralytics.engine.results import Results
    from ultralytics.models.yolo.detect import DetectionValidator

    shape = {"data.yaml": "names: [cat, dog]\nkpt_shape: [2, 3]"} if task == "pose" else {}
    dataset = read_dataset(write(tmp_path / "truth", YOLO | shape))
    validator = DetectionValidator(save_dir=tmp_path / "run", args={"save_json": False})
    validator.data, pictures = {}, [sample.image for sample in dataset.samples]
    validator.dataloader = types.SimpleNamespace(dataset=types.SimpleNamespace(im_files=pictures, labels=[]))
    validator.init_metrics(types.SimpleNamespace(names=dict(enumerate(dataset.class_names))))
    for sample in dataset.samples:
        boxes, labels, scores = torch.tensor(sample.boxes), torch.tensor(sample.labels), torch.tensor([0.9])
        validator.pred_to_json({"bboxes": boxes, "conf": scores, "cls": labels}, {"im_file": sample.image})
        rows, points = torch.column_stack([boxes, scores, labels]), torch.ones(1, 2, 3) if shape else None
        theirs = Results(np.zeros((40, 60, 3)), str(sample.image), validator.names, rows, keypoints=points)
        theirs.save_txt(tmp_path / "run" / "labels" / f"{sample.name}.txt", save_conf=True)
    write(tmp_path, {"predictions.json": validator.jdict})
    assert ap(tmp_path / "predictions.json", dataset) == ap(tmp_path / "run", dataset) == 1
