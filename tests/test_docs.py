"""Every code block of the manual runs: each page's Python as one program, and its commands in order."""

import importlib.util
import inspect
import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdet
import jaxdet.typing
from examples.nwd_yolo_loss import nwd, nwd_yolo_loss
from experiments.benchmarks.report import MAIN_CASES, main_table
from jaxdet.cli.main import main
from jaxdet.cli.train_recipe import read_flags
from jaxdet.train.plan import Plan
from jaxdet.train.recipes import RECIPES
from tests.voc_folders import write_voc

ROOT = Path(__file__).parent.parent
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    text = re.sub(r'--8<-- "(.+)"', lambda found: (ROOT / found[1]).read_text("utf-8"), page.read_text("utf-8"))
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    cases = [
        pytest.param(page, id=page.name, marks=[pytest.mark.thorough] * (page.name != "README.md")) for page in pages
    ]
    return pytest.mark.parametrize("page", cases)


@pages_with("python")
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    exec(compile("\n".join(blocks(page, "python")), str(page), "exec"), names)
    if least := {"README.md": 0.3, "tutorial.md": 0.7}.get(page.name):
        assert names["report"].summary["AP50"] > least


def test_nwd_by_hand():
    box = jnp.array([0.0, 0, 4, 4])
    assert nwd(box + jnp.array([3, 4, 3, 4]), box, 10) == pytest.approx(np.exp(-0.5))
    assert nwd(jnp.array([-3.0, -4, 7, 8]), box, 5) == pytest.approx(np.exp(-1))
    assert jax.grad(nwd)(box, box, 5).tolist() == [0] * 4


def test_the_changed_loss_changes_two_terms():
    anchors, truth = jaxdet.point_anchors((16, 32), [8]), jaxdet.GroundTruth.from_lists([[[1, 2, 15, 14]]], [[1]])
    rng = np.random.default_rng(0)
    logits, distances = (rng.normal(size=shape).astype(np.float32) for shape in [(1, 8, 3), (1, 8, 4, 3)])
    ours, stock = (loss(logits, distances, anchors, truth) for loss in (nwd_yolo_loss, jaxdet.yolo_v8_loss))
    quality, boxes = stock.assignment.quality[0], jaxdet.yolo_v8_decode(logits, distances, anchors)[0][0]
    expected = {
        "classification": jaxdet.varifocal_loss(logits[0], np.outer(quality, [0, 1, 0]), gamma=1.5).sum(),
        "box": quality @ (1 - jax.vmap(nwd, (0, None, None))(boxes, truth.boxes[0, 0], 12.8)),
        "distribution": stock.parts["distribution"].sum[0],
    }
    for name, term in ours.parts.items():
        assert expected[name] > 0
        np.testing.assert_allclose(term.sum, [expected[name]], rtol=1e-5)


@pytest.mark.thorough
@pytest.mark.timeout(300)
def test_the_changed_loss_keeps_the_contract():
    code = blocks(ROOT / "docs" / "change-a-loss.md", "python")
    exec(next(block for block in code if "def test_my_loss" in block), names := {"nwd_yolo_loss": nwd_yolo_loss})
    names["test_my_loss"]()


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


@pytest.mark.parametrize("module", [jaxdet, jaxdet.typing], ids=lambda module: module.__name__)
def test_the_api_page_has_every_public_name(module):
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert set(re.findall(rf"^::: {re.escape(module.__name__)}\.(\w+)$", page, re.MULTILINE)) == set(module.__all__)


def test_each_argument_of_a_public_function_has_its_own_line():
    for function in filter(inspect.isfunction, (inspect.unwrap(getattr(jaxdet, name)) for name in jaxdet.__all__)):
        described = re.findall(r"^    (\w+): ", inspect.getdoc(function), re.MULTILINE)
        assert set(inspect.signature(function).parameters) <= set(described), function.__name__


def test_the_main_benchmark_rows_are_those_of_the_full_table():
    full, main = ((ROOT / "docs" / page).read_text("utf-8") for page in ("benchmarks.md", "performance.md"))
    lines = full.split("<!-- functions -->\n\n")[1].split("\n\n")[0].splitlines()
    expected = main_table([[cell.strip() for cell in line[1:-1].split("|")] for line in lines])
    assert expected in main
    assert expected.count("\n") == 1 + len(MAIN_CASES)
