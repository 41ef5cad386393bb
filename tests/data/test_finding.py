"""Formats, splits and pictures are found from what is there, and whatever goes unused is named."""

import pytest

from jaxdet import DataError, read_dataset
from tests.data.folders import CAT, NAMES, XML, coco_of, faults, names, pictures, write, yolo_of
from tests.voc_folders import annotation

TWO_SPLITS = yolo_of("a", images="images/train", labels="labels/train") | yolo_of(
    "b", images="images/val", labels="labels/val"
)


def yaml(**settings):
    return {"data.yaml": "".join(f"{key}: {value}\n" for key, value in ({"names": "[cat, dog]"} | settings).items())}


def refused(message):
    return pytest.raises(DataError, match=message)


@pytest.mark.parametrize("stem", ["license_plate_1", "README_3", "train", "test", "labels", ".a", "a.b", "x_results"])
@pytest.mark.parametrize("images", ["images", "."])
def test_no_label_is_passed_over_for_its_name(tmp_path, stem, images):
    files = yolo_of(stem, "z", images=images, labels="labels" if images == "images" else ".")
    dataset = read_dataset(write(tmp_path, files | {"classes.txt": NAMES, "README.txt": "About cats"}))
    assert (names(dataset), dataset.truth.mask.sum(), dataset.faults) == ([stem, "z"], 2, [])


@pytest.mark.parametrize("name", ["test_results.json", "captions_of_cats.json", "person_keypoints_val.json"])
def test_no_coco_file_is_passed_over_for_its_name(tmp_path, name):
    assert names(read_dataset(write(tmp_path, {name: coco_of("a.png"), "package.json": {"name": "x"}}))) == ["a"]


@pytest.mark.parametrize("label", ["A.txt", "a.png.txt", "a.TXT"])
def test_a_label_file_may_be_spelled_otherwise(tmp_path, label):
    dataset = read_dataset(write(tmp_path, {"classes.txt": NAMES, "Images/a.png": None, f"LABELS/{label}": CAT}))
    assert (names(dataset), dataset.truth.mask.sum(), dataset.faults) == (["a"], 1, [])


@pytest.mark.parametrize(
    "path", ["split/val/images", "/elsewhere/val/images", "../held-out/images", "other/images", r"D:\x\images"]
)
def test_an_absent_path_is_never_other_data(tmp_path, path):
    write(tmp_path, yolo_of("a") | yaml(train="images", val=path))
    for split in None, "val":
        with pytest.raises(DataError) as error:
            read_dataset(tmp_path, split=split)
        assert repr(path) in str(error.value)
    assert names(read_dataset(tmp_path, split="train")) == ["a"]


def test_an_absent_train_is_never_val(tmp_path):
    with refused("names '/data/big/images', which is not in"):
        read_dataset(write(tmp_path, yolo_of("a") | yaml(train="/data/big/images", val="images")), split="train")


def test_a_label_file_that_lost_its_picture_keeps_its_place(tmp_path):
    files = yolo_of("a", "c", images=".", labels=".") | {"b.txt": CAT, "classes.txt": NAMES}
    assert pictures(read_dataset(write(tmp_path, files)), tmp_path) == ["a.png", None, "c.png"]


def test_an_absent_line_of_a_list_is_never_other_data(tmp_path):
    write(tmp_path, yolo_of("a") | {"classes.txt": NAMES, "val.txt": "split/val/images/a.png"})
    with refused(r"val\.txt: line 1: found no picture or label file for 'split/val/images/a\.png'"):
        read_dataset(tmp_path, split="val")


@pytest.mark.parametrize("held", ["validation", "Valid", "VAL", "val2017", "holdout"])
@pytest.mark.parametrize(
    "files_of",
    [
        lambda split, stem: {"classes.txt": NAMES} | yolo_of(stem, images=f"{split}/images", labels=f"{split}/labels"),
        lambda split, stem: {"classes.txt": NAMES} | yolo_of(stem, images=f"images/{split}", labels=f"labels/{split}"),
        lambda split, stem: {"x.names": NAMES, f"{split}.txt": f"data/images/{stem}.png"} | yolo_of(stem),
        lambda split, stem: {f"{split}/_darknet.labels": NAMES} | yolo_of(stem, images=split, labels=split),
        lambda split, stem: {f"{split}/_annotations.coco.json": coco_of(f"{stem}.png"), f"{split}/{stem}.png": None},
        lambda split, stem: {f"annotations/{split}.json": coco_of(f"{stem}.png"), f"{split}/{stem}.png": None},
        lambda split, stem: {f"{split}/{stem}.xml": XML, f"{split}/{stem}.png": None},
        lambda split, stem: {f"{split}/Annotations/{stem}.xml": XML, f"{split}/JPEGImages/{stem}.png": None},
        lambda split, stem: {f"Annotations/{split}/{stem}.xml": XML, f"images/{split}/{stem}.png": None},
        lambda split, stem: {
            f"Annotations/{stem}.xml": XML,
            f"images/{stem}.png": None,
            f"ImageSets/{split}.txt": stem,
        },
    ],
)
def test_the_root_of_an_export_has_both_splits_under_any_name(tmp_path, files_of, held):
    whole = read_dataset(write(tmp_path, files_of("train", "a") | files_of(held, "b")))
    assert (sorted(names(whole)), whole.faults) == (["a", "b"], [])
    assert {name: part.images for name, part in whole.origin.splits.items()} == {"train": 1, held: 1}
    assert names(read_dataset(tmp_path, split="Train")) == ["a"]
    assert names(read_dataset(tmp_path, split={"holdout": "HoldOut", "val2017": "valid2017"}.get(held, "valid"))) == [
        "b"
    ]
    whole.check_images()


@pytest.mark.parametrize(("key", "asked"), [("val", "valid"), ("validation", "val"), ("Val", "val"), ("mini", "mini")])
def test_a_yaml_split_has_any_name(tmp_path, key, asked):
    write(tmp_path, TWO_SPLITS | yaml(train="images/train", license="MIT", **{key: "images/val"}))
    assert (names(read_dataset(tmp_path, split=asked)), names(read_dataset(tmp_path))) == (["b"], ["a", "b"])


def test_splits_with_like_pictures_keep_their_own(tmp_path):
    files = {"train/x.json": coco_of("1.png", "2.png"), "valid/x.json": coco_of("1.png", "2.png")}
    dataset = read_dataset(write(tmp_path, files | dict.fromkeys(["train/1.png", "train/2.png", "valid/1.png"])))
    assert pictures(dataset, tmp_path) == ["train/1.png", "train/2.png", "valid/1.png", None]
    (tmp_path / "valid/1.png").unlink()
    assert pictures(read_dataset(tmp_path, split="val"), tmp_path) == [None, None]


def test_coco_splits_that_number_classes_differently_meet_by_name(tmp_path):
    files = {"train/x.json": coco_of("a.png"), "val/x.json": coco_of("b.png", categories=[(1, "eel"), (2, "cat")])}
    dataset = read_dataset(write(tmp_path, files))
    assert (dataset.class_names, dataset.category_ids) == (("cat", "dog", "eel"), None)
    assert dataset.truth.labels.tolist() == [[0], [0]]


def test_cocos_own_release(tmp_path):
    files = {
        "annotations/instances_val2017.json": coco_of("a.png"),
        "annotations/person_keypoints_val2017.json": coco_of("a.png"),
        "annotations/captions_val2017.json": {"images": [], "annotations": [{"caption": "A cat."}]},
        "annotations/image_info_test2017.json": {"images": [{"id": 1}], "categories": []},
        "annotations/model_val2017.json": coco_of("a.png", score=0.5),
        "val2017/a.png": None,
    }
    assert pictures(read_dataset(write(tmp_path, files), split="val"), tmp_path) == ["val2017/a.png"]
    assert (names(whole := read_dataset(tmp_path)), len(whole.faults)) == (["a"], 4)


@pytest.mark.parametrize("description", [yaml(train="images/train", val="images/val"), {"classes.txt": NAMES}])
def test_labels_in_a_misnamed_folder_are_named(tmp_path, description):
    files = {name.replace("labels/val", "labels/valid"): text for name, text in TWO_SPLITS.items()}
    write(tmp_path, files | description)
    with refused(r"no label file.*labels/valid have their names, and are unused"):
        read_dataset(tmp_path, split="val")
    dataset = read_dataset(tmp_path / next(iter(description)))
    assert "images/val/b.png" not in pictures(dataset, tmp_path)
    assert any(fault.startswith("labels/valid/b.txt: ") for fault in faults(dataset, tmp_path))


def test_a_split_with_no_labels_is_no_set_of_empty_images(tmp_path):
    files = TWO_SPLITS | {"images/test/c.png": None} | yaml(train="images/train", val="images/val", test="images/test")
    dataset = read_dataset(write(tmp_path, files))
    assert names(dataset) == ["a", "b"]
    assert "images/test/c.png: is an unused picture" in faults(dataset, tmp_path)


@pytest.mark.parametrize(("text", "line"), [("cat\n\ndog\n", 2), ("\ncat\n", 1), ("cat\r\n \r\ndog", 2)])
def test_a_blank_line_among_names_is_refused(tmp_path, text, line):
    with refused(rf"classes\.txt: line {line} is blank"):
        read_dataset(write(tmp_path, yolo_of("a") | {"classes.txt": text}))


def test_lists_of_names_that_differ(tmp_path):
    write(tmp_path, TWO_SPLITS | {"labels/train/classes.txt": NAMES, "labels/val/classes.txt": "dog\ncat"})
    with refused("number the classes differently"):
        read_dataset(tmp_path)
    (fault,) = faults(read_dataset(write(tmp_path, yaml(train="images/train", val="images/val"))), tmp_path)
    assert fault == "labels/val/classes.txt: is unused, and numbers the classes otherwise than data.yaml"


@pytest.mark.parametrize(
    "files",
    [
        yaml(train="images/train", val="images/val", path=r"C:\Users\me\data"),
        yaml(train="images/train", val="images/val", path="/root"),
        yaml(train="images/train", val="images/val", path="../datasets/cats"),
        yaml(train="../images/train", val="/content/drive/test-run/images/val"),
        yaml(train=r"Images\Train", val="[./images/val/]", test="", download="|\n  a script"),
        {"data.yaml": "nc: 2\ntrain: images/train\nval: images/val", "classes.txt": NAMES},
        {"obj.data": "classes= 2\ntrain = data/a.list\nvalid=data/b.list\nnames = data/x/n.txt\nbackup = backup/"}
        | {"a.list": "data/images/train/a.png", "b.list": "build/data/images/val/b.png", "x/n.txt": NAMES},
    ],
)
def test_a_description_from_another_machine(tmp_path, files):
    for path in write(tmp_path, TWO_SPLITS | files), tmp_path / next(iter(files)):
        dataset = read_dataset(path)
        assert (names(dataset), dataset.class_names, dataset.faults) == (["a", "b"], ("cat", "dog"), [])
        assert names(read_dataset(path, split="val")) == ["b"]


def test_a_yaml_file_beside_its_data(tmp_path):
    files = {f"cats/{name}": text for name, text in TWO_SPLITS.items()}
    write(tmp_path, files | yaml(path="/home/me/cats", train="images/train", val="images/val"))
    assert names(read_dataset(tmp_path / "data.yaml")) == ["a", "b"]


def test_a_test_split_that_the_download_lacks(tmp_path):
    write(tmp_path, TWO_SPLITS | yaml(train="images/train", val="images/val", test="../test/images"))
    assert names(dataset := read_dataset(tmp_path)) == ["a", "b"]
    assert "'../test/images'" in str(*dataset.faults)
    with refused(r"names '\.\./test/images', which is not in"):
        read_dataset(tmp_path, split="test")


def test_nc_with_no_names(tmp_path):
    assert read_dataset(write(tmp_path, yolo_of("a") | {"data.yaml": "nc: 2"})).class_names == ("0", "1")
    with refused("up to 1,000,000 in `nc`"):
        read_dataset(write(tmp_path, {"data.yaml": "nc: 99999999999"}))


@pytest.mark.parametrize(
    ("files", "format"),
    [
        ({"x.json": coco_of("a.png"), "a.png": None, "classes.txt": NAMES}, "COCO"),
        ({"annotations/x.json": coco_of("a.png"), "images/a.png": None} | yaml(train="images"), "COCO"),
        ({"x.json": coco_of("a.png"), "a.png": None, "meta.xml": "<meta/>", "old/copy/a.xml": XML}, "COCO"),
        (
            {"classes.txt": NAMES, "notes.json": {"categories": []}, "images/a.json": {"shapes": []}} | yolo_of("a"),
            "YOLO",
        ),
        ({f"export/{name}": text for name, text in (yolo_of("a") | yaml()).items()} | {"package.json": {}}, "YOLO"),
        ({"a.xml": XML, "a.png": None, "a.txt": CAT, "classes.txt": NAMES, "x.json": coco_of("a.png")}, "VOC"),
    ],
)
def test_the_format_is_told_from_the_labels(tmp_path, files, format):
    dataset = read_dataset(write(tmp_path, files))
    assert (dataset.origin.format, names(dataset), dataset.truth.mask.sum()) == (format, ["a"], 1)
    dataset.check_images()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"a.xml": XML, "a.png": None, "classes.txt": NAMES, "b.txt": CAT, "b.png": None},
            r"both VOC and YOLO .*b\.txt",
        ),
        ({"v1.json": coco_of("a.png"), "v2.json": coco_of("a.png")}, r"v1\.json and .*v2\.json both label image 'a'"),
        ({"one/a.xml": XML, "two/a.xml": XML, "images/a.png": None}, r"one/a\.xml and .*two/a\.xml both label"),
        ({"train.json": coco_of("a.png"), "val.json": '{"images": ['}, r"val\.json: .*truncated"),
        (yolo_of("a"), r"a\.txt: has YOLO's rows, but no data\.yaml or classes\.txt"),
        (yolo_of("a") | {"classes.txt": NAMES.encode("utf-16")}, r"classes\.txt: line 1 is not UTF-8"),
        ({"classes.txt": NAMES, "a.txt": CAT.encode("utf-16")}, r"a\.txt: line 1 is not UTF-8"),
        ({"classes.txt": NAMES, "a.txt": f"{CAT} .2 .2 2 .3 .3 2"}, "needs their `kpt_shape`"),
    ],
)
def test_what_can_be_read_in_two_ways_or_none_is_refused(tmp_path, files, message):
    with refused(message):
        read_dataset(write(tmp_path, files))


@pytest.mark.parametrize(
    ("files", "picture"),
    [
        ({"labels.json": coco_of("a.png")}, "data/a.png"),
        ({"annotations/x.json": coco_of({"coco_url": "http://x.invalid/train2017/a.png"})}, "train2017/a.png"),
        ({"x_val.json": coco_of({"file_name": "a.png", "coco_url": "http://x.invalid/set9/a.png"})}, "set9/a.png"),
        ({"result.json": coco_of(r"..\..\upload\3\a.png")}, "images/a.png"),
        ({"x.json": coco_of("/home/me/cats/batch_1/a.png")}, "batch_1/a.png"),
        ({"x.json": coco_of("A.PNG")}, "a.png"),
        ({"annotations/instances_valid.json": coco_of("a.png")}, "Images/val/a.png"),
        ({"x.json": coco_of("a.png"), "masks/a.png": None}, "images/a.png"),
    ],
)
def test_a_coco_files_pictures_are_found(tmp_path, files, picture):
    for path in write(tmp_path, files | {picture: None}), tmp_path / next(iter(files)):
        assert pictures(read_dataset(path), tmp_path) == [picture]


@pytest.mark.parametrize(
    ("files", "picture"),
    [
        ({"annots/a.xml": XML}, "images/a.png"),
        ({"boxes/day/a.xml": XML, "frames/night/a.png": None}, "frames/day/a.png"),
        ({"Annotations/a.xml": annotation([], filename=r"C:\x\b.png")}, "JPEGImages/b.png"),
        ({"x.json": coco_of("a.png")}, "photos/2024/a.png"),
        ({"classes.txt": NAMES, "boxes/a.txt": CAT}, "photos/a.png"),
        ({"classes.txt": NAMES, "labels/a.txt": CAT}, "JPEGImages/a.png"),
    ],
)
def test_pictures_in_other_folders_are_found(tmp_path, files, picture):
    assert pictures(read_dataset(write(tmp_path, files | {picture: None})), tmp_path) == [picture]


@pytest.mark.parametrize(
    "files",
    [
        {"x.json": coco_of("a.png", "b.png"), "images/a.png": None, "masks/a.png": None, "masks/b.png": None},
        {"x.json": coco_of("images/a.png", "night/a.png"), "images/a.png": None},
        {"a.xml": XML, "b.xml": annotation([], filename="a.png"), "images/a.png": None},
    ],
)
def test_a_missing_picture_is_never_another(tmp_path, files):
    dataset = read_dataset(write(tmp_path, files))
    assert pictures(dataset, tmp_path) == ["images/a.png", None]
    assert "found no picture for image" in faults(dataset, tmp_path)[0]


@pytest.mark.parametrize(
    "labels",
    [
        {"x.json": coco_of("a.png")},
        {"a.xml": XML},
        {"classes.txt": NAMES, "a.txt": CAT},
        yaml(train="images/train") | {"labels/train/a.txt": CAT},
    ],
)
def test_images_says_where_the_pictures_are(tmp_path, labels):
    root = write(tmp_path / "x" / "set", labels)
    write(tmp_path, {"far/away/a.png": None})
    assert pictures(read_dataset(root), tmp_path) == [None]
    assert pictures(read_dataset(root, images=tmp_path / "far"), tmp_path) == ["far/away/a.png"]
    with refused("typo: expected a folder of pictures"):
        read_dataset(root, images=tmp_path / "typo")


def test_pictures_in_two_likely_folders_need_images(tmp_path):
    dataset = read_dataset(write(tmp_path, {"x.json": coco_of("a.png"), "rgb/a.png": None, "depth/a.png": None}))
    assert pictures(dataset, tmp_path) == [None]
    assert "x.json: its pictures are both in depth and in rgb; choose with --images" in faults(dataset, tmp_path)
    assert pictures(read_dataset(tmp_path, images=tmp_path / "rgb"), tmp_path) == ["rgb/a.png"]


@pytest.mark.parametrize(
    ("files", "unused"),
    [
        ({"x.json": coco_of("a.png"), "a.png": None}, ["b.png", "classes.txt", "sub/c.jfif"]),
        ({"Annotations/a.xml": XML, "JPEGImages/a.png": None}, ["JPEGImages/b.png", "backup/a.xml", "boxes.csv"]),
        (yolo_of("a") | {"obj.names": NAMES, "train.txt": "images/a.png"}, ["images/b.png", "labels/b.txt"]),
        (yolo_of("a") | yaml(), ["images/a.jpg", "runs/plot.png", "runs/predict/labels/a.txt"]),
    ],
)
def test_every_unused_file_is_named(tmp_path, files, unused):
    texts = {"txt": CAT, "xml": XML, "csv": "a,b"}
    write(tmp_path, files | {name: texts.get(name[-3:]) for name in unused} | {".trash/a.png": None, "._a.txt": b"\5"})
    dataset = read_dataset(tmp_path)
    assert names(dataset) == ["a"]
    assert sorted(fault.partition(":")[0] for fault in faults(dataset, tmp_path)) == [".trash", *unused]


@pytest.mark.parametrize(
    "files",
    [
        {"classes.txt": NAMES, "a.txt": f"{CAT}\n1 .3 .3 .4 .4\n{CAT}"},
        {"a.xml": annotation([("cat", [6, 4, 30, 20]), ("dog", [6, 4, 30, 20]), ("cat", [6, 4, 30, 20])])},
        {
            "x.json": coco_of("a.png")
            | {"annotations": [coco_of("a", category_id=c)["annotations"][0] for c in (1, 2, 1)]}
        },
    ],
)
def test_the_same_row_twice_is_a_fault(tmp_path, files):
    (fault,) = read_dataset(write(tmp_path, files | {"a.png": None})).faults
    assert "object 3 repeats object 1" in str(fault)


def test_classes_that_differ_only_in_spelling_are_a_fault(tmp_path):
    files = {"a.xml": XML.replace("cat", "Cat"), "b.xml": XML, "a.png": None, "b.png": None}
    assert faults(read_dataset(write(tmp_path, files)), tmp_path) == [
        "b.xml: class 'cat' is taken as another than 'Cat'"
    ]


def test_splits_that_share_images_are_a_fault(tmp_path):
    (fault,) = read_dataset(write(tmp_path, yolo_of("a") | yaml(train="images", val="images"))).faults
    assert fault.problem == "splits 'train' and 'val' share 1 images"


def test_links_are_followed_and_loops_end(tmp_path):
    root = write(tmp_path / "set", {"classes.txt": NAMES, "labels/a.txt": CAT, "../store/a.png": None})
    for name, target in {
        "images": "../store",
        "up": "..",
        "labels/again": ".",
        "self": "self",
        "images/x": root,
    }.items():
        (root / name).symlink_to(target)
    assert (pictures(dataset := read_dataset(root), root), dataset.faults) == (["images/a.png"], [])


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.json", {"version": "5", "shapes": [], "imagePath": "a.png"}, "LabelMe's JSON.*convert it to COCO"),
        ("annotations.xml", "<annotations><image/></annotations>", "CVAT's XML.*export the labels as COCO"),
        ("p.json", [{"annotations": [{"result": []}], "data": {}}], "Label Studio's JSON.*export the labels as COCO"),
        ("_annotations.csv", "filename,xmin", "a CSV table.*Dataset.from_lists"),
        ("train.tfrecord-00000-of-00010", b"\1", "a TFRecord file.*export the labels as COCO"),
        ("export.ZIP", b"PK", "a zip archive.*unpack it"),
        ("r.json", [{"image_id": 1, "score": 1}], "a list of results.*the truth comes first"),
    ],
)
def test_another_format_is_named_with_what_to_do(tmp_path, name, contents, message):
    write(tmp_path, {name: contents, "a.png": None})
    for path in tmp_path / name, tmp_path:
        with refused(f"{name}: is {message}"):
            read_dataset(path)
    with refused(f"{name}: is {message}"):
        read_dataset(write(tmp_path, {"labels.txt": NAMES}))
