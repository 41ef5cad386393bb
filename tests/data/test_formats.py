"""COCO and YOLO labels, and the three kinds of result files."""

import json

import numpy as np
import pytest

import jaxdet
from jaxdet import DataError, read_dataset, read_detections
from tests.data.folders import write
from tests.helpers import close
from tests.voc_folders import write_voc

TRUTH = {"a": [("猫", [6, 4, 30, 20]), ("no", [30, 20, 60, 40])], "b": []}
COCO = {
    "images": [{"id": 7, "file_name": "b.png", "width": 60, "height": 40}, {"id": 0, "file_name": "a.png"}],
    "categories": [{"id": 90, "name": "猫"}, {"id": 1, "name": " no "}, {"id": 13, "name": "unused"}],
    "annotations": [
        {"id": 0, "image_id": 0, "category_id": 90, "bbox": [6, 4, 24, 16]},
        {"id": 1, "image_id": 0, "category_id": 1, "bbox": [30, 20, 30, 20], "iscrowd": 0.0, "area": 9},
    ],
}
ROWS = "0 0.3 0.3 0.4 0.4\n1 0.75 0.75 0.5 0.5\n"
SAVES = [
    lambda text: text.encode(),
    lambda text: (text.replace("\n", " \r\n") + "\r\n\r\n").encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r").rstrip().encode(),
]


def contents(dataset):
    return {
        s.name: [(dataset.class_names[c], box) for c, box in zip(s.labels, s.boxes.round(3).tolist(), strict=True)]
        for s in dataset.samples
    }


def coco(root, **changes):
    return write(root, {"truth.json": json.dumps(COCO | changes), "a.png": None, "b.png": None}) / "truth.json"


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize(
    "files",
    [
        {
            "annotations/instances_val2017.JSON": json.dumps(COCO, indent=1, ensure_ascii=False),
            "val2017/a.png": None,
            "val2017/b.png": None,
        },
        {"val/_annotations.coco.json": json.dumps(COCO), "trainval/x.json": "{}", "val/a.png": None, "val/b.png": None},
        {
            "data.yaml": "path: /elsewhere\nval: images/val\nnames: [猫, no]\n",
            "labels/val/a.TXT": ROWS,
            "images/val/a.PNG": None,
            "images/val/b.png": None,
        },
        {
            "data.yaml": "val: ../valid/images\nnames:\n  1: no\n  0: 猫\n",
            "valid/labels/a.txt": ROWS.replace(" ", "\t"),
            "valid/labels/b.txt": "",
            "valid/images/a.png": None,
            "valid/images/b.png": None,
        },
        {
            "obj.names": "猫\nno\n",
            "val.txt": "C:\\data\\obj\\a.png\ndata/obj/b.png\n",
            "obj/a.txt": ROWS,
            "obj/a.png": None,
            "obj/b.png": None,
        },
        {"classes.txt": "猫\nno\n", "val/a.txt": ROWS, "val/a.png": None, "val/b.png": None},
    ],
)
def test_every_layout_reads_the_same(tmp_path, files, save):
    dataset = read_dataset(write(tmp_path, files, save), split="val")
    assert contents(dataset) == TRUTH
    dataset.check_images()


def test_a_polygon_among_boxes(tmp_path):
    files = {"classes.txt": "x", "a.txt": "0 .5 .5 .2 .2\n0 .1 .1 .5 .1 .5 .7"}
    close(read_dataset(write(tmp_path, files)).samples[0].boxes[1], [0.1, 0.1, 0.5, 0.7])
    with pytest.raises(DataError, match=r"a\.txt: has no picture"):
        read_dataset(tmp_path).objects  # noqa: B018


def test_keypoints_are_no_polygon(tmp_path):
    files = {"data.yaml": "names: [x]\nkpt_shape: [2, 2]", "a.txt": "0 .5 .5 .2 .2 .1 .1 .9 .9"}
    close(read_dataset(write(tmp_path, files)).samples[0].boxes, [[0.4, 0.4, 0.6, 0.6]])


def test_coco_ids_become_labels_and_come_back(tmp_path):
    dataset = read_dataset(coco(tmp_path))
    truth = dataset.truth
    assert (dataset.category_ids, truth.labels[0].tolist(), truth.area[0].tolist()) == ((1, 13, 90), [2, 0], [384, 9])
    jaxdet.write_coco_results(
        tmp_path / "out.json", jaxdet.Detections(truth.boxes, truth.area, truth.labels, truth.mask), dataset
    )
    written = json.loads((tmp_path / "out.json").read_bytes())
    assert [(row["image_id"], row["category_id"], row["bbox"]) for row in written] == [
        (0, 90, [6, 4, 24, 16]),
        (0, 1, [30, 20, 30, 20]),
    ]
    assert jaxdet.evaluate(read_detections(tmp_path / "out.json", dataset), dataset).summary["AP"] == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"x.json": '{"images": ['}, r"x\.json: .*truncated"),
        (
            {"x.json": json.dumps(COCO | {"annotations": [{"image_id": 0, "category_id": 1, "bbox": [1, 2, 3]}]})},
            r"annotations\[0\]\.bbox",
        ),
        (
            {"x.json": json.dumps(COCO | {"categories": COCO["categories"][:1]})},
            r"annotations\[1\] has the category_id 1, which is not",
        ),
        ({"x.json": json.dumps(COCO | {"images": COCO["images"] * 2})}, "the image_id 0 is defined twice"),
        ({"x.json": json.dumps(COCO | {"images": [{"id": 0, "width": 1e12}]})}, r"images\[0\]\.width"),
        ({"x.json": "{}", "y.json": "{}"}, "name one of its files"),
        ({"classes.txt": "x", "a.txt": "\n0 .5 .5 .2"}, r"a\.txt: line 2: expected a class, then 4 numbers"),
        ({"classes.txt": "x", "a.txt": "0 .5 .5 .2 .2 .9"}, r"a\.txt: line 1: expected a class, then 4 numbers"),
        ({"classes.txt": "x", "a.txt": "3 .5 .5 .2 .2"}, "class 3 is not among"),
        ({"classes.txt": "x", "a.txt": "0 0,5 .5 .2 .2"}, "got '0,5'"),
        ({"classes.txt": "x", "a.txt": "0 50 50 20 20"}, "expected fractions of the image, got 50"),
        ({"classes.txt": "x", "a.png": None}, "found pictures but no label file"),
        ({"data.yaml": "names: [a\nb: }"}, r"data\.yaml: .*line 2"),
        ({"data.yaml": "names: !!python/object/apply:os.getcwd {a: [b]}"}, "expected `names`"),
        ({"data.yaml": "names: [a]\ntrain: nowhere"}, "names 'nowhere', which is not in"),
        ({"notes.md": ""}, "expected COCO's JSON"),
    ],
)
def test_a_broken_file_gives_one_line(tmp_path, files, message):
    with pytest.raises(DataError, match=message) as error:
        read_dataset(write(tmp_path, files))
    assert "\n" not in str(error.value)


def test_an_absurd_file_is_refused_unread(tmp_path):
    with (write(tmp_path, {"classes.txt": "x"}) / "a.txt").open("wb") as file:
        file.truncate(65 << 20)
    with pytest.raises(DataError, match="larger than the limit of 64 MB"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("format", ["voc", "coco"])
@pytest.mark.parametrize(
    "files",
    [
        {"r.json": '[{"image_id": "a.png", "category_name": "猫", "bbox": [6, 4, 24, 16], "score": 0.5}]'},
        {"comp4_det_test_猫.txt": "a 0.5 6 4 30 20\n", "comp4_det_test_no.txt": ""},
        {"classes.txt": "other\n猫\n", "a.txt": "1 .3 .3 .4 .4 .5\n"},
    ],
)
def test_results_join_by_name(tmp_path, files, format, save):
    dataset = read_dataset(write_voc(tmp_path / "truth", TRUTH) if format == "voc" else coco(tmp_path))
    folder = write(tmp_path / "results", files, save)
    table = read_detections(folder / "r.json" if "r.json" in files else folder, dataset)
    assert (dataset.samples[table.image.item()].name, dataset.class_names[table.label.item()]) == ("a", "猫")
    close(np.c_[table.boxes, table.score], [[6, 4, 30, 20, 0.5]])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "r.json",
            '[{"image_id": 5, "category_id": 1, "bbox": [0, 0, 1, 1], "score": 1}]',
            "result 1: the truth has no image 5",
        ),
        (
            "r.json",
            '[{"image_id": 7, "category_id": 2, "bbox": [0, 0, 1, 1], "score": 1}]',
            "result 1: the truth has no class 2",
        ),
        ("comp4_det_test_no.txt", "z 1 0 0 1 1", "line 1: the truth has no image 'z'"),
        ("comp4_det_test_yes_no.txt", "a 1 0 0 1 1", "the truth has no class 'yes_no'"),
        ("a.txt", "0 .3 .3 .4 .4 .5", "put their names in a classes.txt"),
    ],
)
def test_unknown_images_and_classes_are_named(tmp_path, name, text, message):
    with pytest.raises(DataError, match=message):
        read_detections(write(tmp_path, {name: text}) / name, read_dataset(coco(tmp_path)))


def test_the_four_copies_of_voc_100(public_data):
    voc = read_dataset(public_data / "voc-100")
    options = {"classes": voc.class_names, "image_sizes": {sample.name: sample.size for sample in voc.samples}}

    def rows(dataset):
        return {s.name: sorted(np.c_[s.labels, s.boxes].round(2).tolist()) for s in dataset.samples}

    for copy in "coco_cvat_export.json", "coco_large_ids.json", "yolo":
        assert rows(read_dataset(public_data / "voc-100" / copy, **options)) == rows(voc)
