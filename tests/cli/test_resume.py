"""`--resume`, on runs that were stopped at step 10 of 12, with seed 3."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jaxdet.cli.main import main
from jaxdet.train.plan import Plan
from jaxdet.train.recipe import Recipe
from jaxdet.train.recipes import RECIPES
from jaxdet.train.run_folder import FORMAT_VERSION, load_run, locked, read_settings
from jaxdet.train.sources import open_source
from jaxdet.train.split_record import Split
from tests.train.blocks import RUNS, stored_run

RESUME = ["train", "retinanet", "--out", "run", "--resume"]
VERSIONS = range(1, FORMAT_VERSION + 1)

pytestmark = [pytest.mark.xdist_group("resume"), pytest.mark.usefixtures("in_a_scratch_folder")]


@pytest.fixture
def run(tmp_path):
    return stored_run(f"version-{FORMAT_VERSION}-stopped", tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def refusal(arguments, capsys):
    """The one line, from a command that must change nothing."""
    before = contents(Path())
    assert main(arguments) == 1
    assert contents(Path()) == before
    (line,) = capsys.readouterr().err.splitlines()
    return line


def add_a_picture():
    shutil.copy("blocks/JPEGImages/p3.bmp", "blocks/JPEGImages/new.bmp")
    shutil.copy("blocks/Annotations/p3.xml", "blocks/Annotations/new.xml")


def remove_a_picture():
    Path("blocks/JPEGImages/p3.bmp").unlink()
    Path("blocks/Annotations/p3.xml").unlink()


def repaint_a_picture():
    Image.new("L", (60, 40)).save("blocks/JPEGImages/p3.bmp")


def relabel(old, new):
    labels = Path("blocks/Annotations/p3.xml")
    labels.write_text(labels.read_text().replace(old, new))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.thorough
def test_a_stopped_run_of_each_version_ends_as_it_would_have_and_predicts(tmp_path, version):
    run = stored_run(f"version-{version}-stopped", tmp_path)
    assert main([*RESUME, "--seed", "3", "--data", "blocks"]) == 0
    output = load_run(run).model(np.linspace(0, 1, 16 * 24 * 3, dtype=np.float32).reshape(1, 16, 24, 3))
    np.testing.assert_allclose(
        np.concatenate(output, -1), np.load(RUNS / f"version-{version}-stopped-output.npy"), atol=1e-3
    )
    assert [Path(entry.path).stem for entry in Split.read(run / "split.json").evaluation] == ["p4", "p6"]
    assert main(["predict", "run", "blocks/JPEGImages/p4.bmp", "--no-draw", "--score-threshold", "0"]) == 0
    assert {found["image_id"] for found in json.loads(Path("predictions/retinanet/detections.json").read_text())} == {
        "p4"
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (add_a_picture, "new.bmp is new since the run began"),
        (remove_a_picture, "p3.bmp is gone since"),
        (repaint_a_picture, "p3.bmp has changed since"),
        (lambda: relabel("<xmin>2<", "<xmin>3<"), "p3.bmp has other labels since"),
        (lambda: relabel("<name>a<", "<name>b<"), "p3.bmp has other labels since"),
    ],
)
def test_changed_data_is_refused(run, capsys, change, message):
    change()
    assert message in refusal(RESUME, capsys)


@pytest.mark.thorough
def test_a_run_that_is_stopped_while_it_evaluates_loses_no_step(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Recipe, "detector", interrupt)
        assert main(RESUME) == 130
    assert (run / "checkpoints/12").is_dir()
    assert main(RESUME) == 0
    assert json.loads((run / "metrics.json").read_text())["steps"] == 12


def test_renamed_classes_are_refused(run, capsys):
    for labels in Path("blocks/Annotations").iterdir():
        labels.write_text(labels.read_text().replace("<name>b<", "<name>c<"))
    assert "its classes have changed" in refusal(RESUME, capsys)


def test_a_picture_added_under_a_run_of_version_1_is_refused(tmp_path, capsys):
    stored_run("version-1-stopped", tmp_path)
    add_a_picture()
    assert "no longer gives the batches that the run began with" in refusal(RESUME, capsys)


def test_the_recorded_split_outranks_the_one_that_would_be_drawn_now(run):
    drawn = Split.read(run / "split.json")
    recorded = Split(drawn.evaluation + drawn.training[:1:-1], drawn.training[:2])
    source = open_source(read_settings(run).plan, recorded)
    assert Split.of(source.training, source.evaluation) == recorded


def test_a_held_out_copy_of_a_training_picture_is_found(run):
    shutil.copy("blocks/JPEGImages/p0.bmp", "blocks/JPEGImages/p4.bmp")
    (paths,) = open_source(Plan(RECIPES["ssd"](), data=Path("blocks"))).split.copies
    assert [Path(path).name for path in paths] == ["p4.bmp", "p0.bmp"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--seed 0", "--seed was 3 in run, and cannot change"),
        ("--seed=0", "--seed was 3"),
        ("--width 64", "--width was 4"),
        ("--checkpoint_every 1000", "--checkpoint-every was 10"),
        ("--augment.vertical 0.5", "--augment.vertical was 0.0"),
        ("--matcher atss", "--matcher was not given"),
        ("--split train", "--split was not given"),
        ("--data .", "--data was"),
        ("--out typo", "typo holds no run"),
        ("--out blocks", "blocks holds no run"),
    ],
)
def test_other_flags_are_refused_even_at_their_defaults(run, capsys, flags, message):
    assert message in refusal([*RESUME, *flags.split()], capsys)
    assert not Path("typo").exists()


def test_another_recipe_and_predicting_too_early_are_refused(run, capsys):
    assert "holds a run of retinanet, not of ssd" in refusal(["train", "ssd", *RESUME[2:]], capsys)
    assert "has not finished" in refusal(["predict", "run", "blocks/JPEGImages"], capsys)


def test_a_finished_run_is_left_alone(tmp_path, capsys):
    before = contents(run := stored_run("version-1", tmp_path))
    assert main(["train", "yolov1", *RESUME[2:]]) == 0
    assert "has finished already" in capsys.readouterr().out
    assert contents(run) == before


def test_a_second_resume_is_refused_until_the_first_is_gone_even_by_a_kill(run, capsys):
    program = "import filelock; lock = filelock.FileLock('run/.lock'); lock.acquire(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        assert "another jaxdet train is at work in run" in refusal(RESUME, capsys)
        first.kill()
    with locked(run):
        assert "another jaxdet train is at work in run" in refusal(RESUME, capsys)
