"""`evaluate` and `inspect`. `predict` is tested with `train`."""

import json

import pytest

from jaxdet.cli.main import main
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


@pytest.mark.parametrize(
    "arguments", ["evaluate voc", "evaluate voc x.json", "inspect nowhere", "inspect voc --grid 0", "predict voc voc"]
)
def test_a_mistake_is_one_line(capsys, arguments):
    assert main(arguments.split()) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1
