"""Every code block of the manual runs: each page's Python as one program, and its commands in order."""

import importlib.util
import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

import jaxdet
from jaxdet.cli.main import main
from jaxdet.cli.train import read_flags
from jaxdet.train.plan import Plan
from jaxdet.train.recipes import RECIPES
from tests.voc_folders import write_voc

ROOT = Path(__file__).parent.parent
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda path: path.name
    )


@pages_with("python")
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    exec(compile("\n".join(blocks(page, "python")), str(page), "exec"), names)
    if page.name == "README.md":
        assert names["report"].summary["AP50"] > 0.3


def write_the_files_that_commands_name(folder):
    images = {name: [("cat", [5, 5, 30, 30])] for name in "abcd"}
    for name in "my-data", "my-voc-folder", "VOC2007":
        write_voc(folder / name, images, {"trainval": "abc", "test": "d"})
    shutil.copytree(folder / "my-data" / "JPEGImages", folder / "photos")
    (folder / "results").mkdir()
    (folder / "results" / "comp4_det_test_cat.txt").write_text("d 0.9 5 5 30 30")
    box = {"image_id": 1, "category_id": 1, "bbox": [5, 5, 25, 25]}
    truth = {"images": [{"id": 1, "height": 40, "width": 60}], "categories": [{"id": 1}], "annotations": [box]}
    (folder / "instances_val.json").write_text(json.dumps(truth))
    (folder / "results.json").write_text(json.dumps([box | {"score": 0.9}]))


@pytest.mark.thorough
@pytest.mark.timeout(300)
@pages_with("sh")
def test_commands_run(page, tmp_path, monkeypatch):
    """Training is cut to two steps. CI runs the installs, and other tests the experiments and several hosts."""
    monkeypatch.chdir(tmp_path)
    write_the_files_that_commands_name(tmp_path)
    for command in re.split(r"\n|&&", "".join(blocks(page, "sh")).strip()):
        match shlex.split(command, comments=True):
            case ["jaxdet", "train", recipe, *flags] if "--cluster.coordinator" in flags:
                assert read_flags(flags, Plan(RECIPES[recipe]())).cluster.processes > 1
            case ["jaxdet", *arguments]:
                assert main(arguments + ["--steps", "2"] * (arguments[0] == "train")) == 0, command
            case ["python", "-m", module, *_]:
                assert importlib.util.find_spec(module), command
            case ["pip", "install", target]:
                assert target.strip(".[]") in EXTRAS, command
            case words:
                assert words == ["pytest"]


def test_no_block_is_of_another_kind():
    for page in PAGES:
        assert page.read_text("utf-8").count("```") == 2 * len(blocks(page, "(?:python|sh)")), page.name


def test_the_api_page_has_every_public_name():
    assert set(re.findall(r"^::: jaxdet\.(\w+)$", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE)) == set(
        jaxdet.__all__
    )
