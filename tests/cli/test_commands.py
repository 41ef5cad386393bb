"""`evaluate` and `inspect`. `predict` is tested with `train`."""

import json

import pytest

from jaxdet.cli.main import main
from tests.data.folders import CAT, CAT_BOX, NAMES, PICTURE, XML, coco_of, write, yolo_of
from tests.voc_folders import write_voc

NAME = "_$x^$[b]"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_voc(tmp_path / "voc", {"a": [(NAME, [1, 1, 3, 3]), (NAME, [20, 10, 25, 15])], "b": [(NAME, [9, 9, 9, 9])]})
    (tmp_path / f"comp4_det_test_{NAME}.txt").write_text("a 0.9 0 0 3 3")


@pytest.mark.parametrize(("protocol", "expected"), [("coco", 0), ("voc2007", 4 / 11), ("voc2012", 1 / 3)])
def test_evaluate(capsys, protocol, expected):
    assert main(["evaluate", "voc", ".", "--protocol", protocol, "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["AP"], figures.get("APl")) == (pytest.approx(expected), None)


def test_evaluate_prints_and_plots(capsys, tmp_path):
    assert main(["evaluate", "voc", ".", "--plots", "plots"]) == 0
    assert NAME in capsys.readouterr().out
    assert sorted(path.stem for path in (tmp_path / "plots").iterdir()) == ["confusion", "curves", "errors"]


def test_inspect(capsys):
    assert (
        main(["inspect", "voc", "--json", "--grid", "2", "60", "--anchor-sizes", "500", "--image-size", "40", "60"])
        == 0
    )
    facts = json.loads(capsys.readouterr().out)
    assert (facts["images"], facts["objects"], facts["classes"], facts["sizes"]["max"]) == (2, 3, {NAME: 3}, 5)
    assert [file[-5:] for file in facts["faults"]] == ["b.xml"]
    assert list(facts["unmatched"].values())[:3] == pytest.approx([2 / 3, 1 / 3, 1])


def test_evaluate_names_the_cap_and_lifts_it(capsys, tmp_path):
    rows = [{"image_id": 0, "category_id": 1, "bbox": [i, 0, 1, 1], "score": 1} for i in range(300)]
    write(tmp_path, {"x.json": coco_of({"width": 300}) | {"annotations": rows}, "r.json": rows})
    assert main(["evaluate", "x.json", "r.json"]) == 0
    text = capsys.readouterr().out
    assert "all    0.337" in text
    assert "missed 0.000, cap 0.663" in text
    assert "200 detections were over the cap of 100 for an image and class" in text
    assert "--max-detections 300 lifts it" in text
    assert main(["evaluate", "x.json", "r.json", "--max-detections", "300", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["AP"], figures["AR300"], figures["over_cap"]) == (1, 1, 0)


def test_evaluate_says_which_split_holds_the_results(capsys, tmp_path):
    images = {name: [("cat", [1, 1, 9, 9])] for name in "abcd"}
    write_voc(tmp_path / "set", images, {"train": "ab", "test": "cd", "all": "abcd"})
    write(tmp_path, {"found/cat.txt": "c 1 1 1 9 9\nc 1 1 1 9 9"})
    assert main(["evaluate", "set", "found"]) == 0
    assert capsys.readouterr().out.splitlines()[-3:] == [
        "Scored 4 images; 1 of them have results, 2 in all",
        "Split 'test', of 2 images, holds all the results: to score it alone, add --split test",
        "warning: 1 results repeat an earlier one, the first in image 'c'",
    ]
    assert main(["evaluate", "set", "found", "--split", "test", "--json"]) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["images"], "holds all" in err) == (2, False)


def test_evaluate_takes_pictures_and_names_from_elsewhere(capsys, tmp_path):
    found = [{"image_id": "a", "file_name": "a.png", "category_id": 2, "bbox": CAT_BOX, "score": 1}]
    truth = {"set/x/classes.txt": "cat\ncat", "set/x/a.txt": CAT, "far/a.png": None}
    write(tmp_path, truth | {"r.json": found, "model.yaml": "names: [dog, cat]"})
    assert main(["evaluate", "set/x", "r.json", "--images", "far", "--classes", "model.yaml", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["per_class"] == {"cat": 1, "cat (1)": None}


def test_inspect_shows_the_format_the_splits_and_what_is_unused(capsys, tmp_path):
    files = yolo_of("a", "b", images="train/images", labels="train/labels") | yolo_of("c", images="val", labels="val")
    write(tmp_path / "set", files | {"classes.txt": NAMES} | {f"plots/{i:02}.png": None for i in range(30)})
    assert main(["inspect", "set", "--grid"]) == 0
    text = capsys.readouterr().out
    assert text.startswith("YOLO: 3 images")
    assert "Splits:\n        2  train\n        1  val\n" in text
    assert "02.png: is an unused picture\n  set/plots: and 27 more like those" in text
    assert text.endswith("Training would refuse:\n  none\n")


def test_inspect_reports_all_that_train_would_refuse(capsys, tmp_path):
    labels = {f"{name}.xml": XML for name in "abcd"} | {"e.xml": "<annotation>", "f.xml": "<annotation><object/>"}
    write(tmp_path / "set", labels | {"a.png": None, "b.png": PICTURE[:-30], "c.xml": XML.replace(">60<", ">70<")})
    write(tmp_path / "set", {"c.png": None})
    assert main(["inspect", "set", "--json", "--grid"]) == 1
    out, err = capsys.readouterr()
    refused = [line.removeprefix("set/")[:20] for line in json.loads(out)["refused"]]
    assert refused == [
        "e.xml: no element fo",
        "f.xml: no element fo",
        "b.png: image file is",
        "c.xml: labelled at 7",
        "d.xml: found no pict",
    ]
    assert len(err.splitlines()) == 1


@pytest.mark.parametrize(
    "arguments", ["evaluate voc", "evaluate voc x.json", "inspect nowhere", "inspect voc --grid 0", "predict voc voc"]
)
def test_a_mistake_is_one_line(capsys, arguments):
    assert main(arguments.split()) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1
