import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

from jaxdet.cli.main import main
from jaxdet.train.briefing import briefing
from jaxdet.train.plan import Plan
from jaxdet.train.recipes import RECIPES
from jaxdet.train.run_folder import load_run
from jaxdet.train.sources import open_source
from tests.voc_folders import write_voc

SMALL = ["--width", "8", "--levels", "1", "--batch-size", "4"]
TINY = ["train", "yolov1", *SMALL, "--image-size", "24", "24", "--steps", "3"]

pytestmark = [pytest.mark.xdist_group("train"), pytest.mark.usefixtures("in_a_scratch_folder")]


@pytest.fixture
def voc(tmp_path):
    images = {name: [("$x^$ [b]", [4 + i, 4, 30, 30]), ("猫", [9, 9, 9, 9])] for i, name in enumerate("abcde")}
    return write_voc(tmp_path / "voc", images, {"train": "abc", "test": "de", "all": "abcde", "none": ""})


def test_a_run_is_whole_repeatable_and_never_overwritten(tmp_path):
    assert [main(TINY), main(TINY), main([*TINY, "--seed", "1"])] == [0, 0, 0]
    folders = [tmp_path / "runs" / name for name in ("yolov1", "yolov1-2", "yolov1-3")]
    first, same, other = (np.concatenate(list(map(np.ravel, jax.tree.leaves(load_run(f).model)))) for f in folders)
    assert (first == same).all()
    assert (first != other).any()
    metrics = json.loads((folders[0] / "metrics.json").read_text())
    assert 0 <= metrics["AP50"] <= 1
    assert 0 <= metrics["unmatched_share"] <= 1
    assert metrics["seconds"] > 0
    for picture in "detections.png", "loss.png":
        assert np.ptp(Image.open(folders[0] / picture)) > 0


def test_files_train_and_faulty_boxes_are_reported(voc, capsys):
    assert main([*TINY, "--data", str(voc), "--eval-split", "test", "--out", "out"]) == 0
    printed = capsys.readouterr().out
    assert "Training on 3 images and evaluating on 2" in printed
    assert "a.xml: object 2 has no area" in printed
    assert load_run("out").class_names == ("$x^$ [b]", "猫")

    assert main(["predict", "out", str(voc / "JPEGImages"), "--score-threshold", "0"]) == 0
    assert len(list(Path("predictions/yolov1").glob("*.png"))) == 5
    capsys.readouterr()
    assert main(["evaluate", str(voc), "predictions/yolov1/detections.json", "--json"]) == 0
    assert 0 <= json.loads(capsys.readouterr().out)["AP"] <= 1


def test_a_split_or_a_picture_that_is_left_out_is_named(tmp_path):
    images = {name: [("a", [4 + i, 4, 30, 30])] for i, name in enumerate("abcd")}
    data = write_voc(tmp_path / "data", images, {"train": "ab", "val": "c", "test": "d"})
    Image.new("L", (9, 9)).save(data / "JPEGImages/stray.png")
    lines = list(briefing(open_source(Plan(RECIPES["ssd"](), data=data, split="train", eval_split="VALID"))))
    assert lines[0].startswith("Training on 2 images and evaluating on 1")
    assert lines[1] == "Split 'test', of 1 images, is not used"
    assert "stray.png" in lines[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: COMMAND"),
        ("fit", "invalid choice: 'fit'"),
        ("train", "needs a recipe first, one of yolov1,"),
        ("train yolov1 --step 3", "Unrecognized options: --step"),
        ("train yolov1 --steps many", "--steps"),
        ("train yolov1 --steps 0", "--steps must be from 1"),
        ("train yolov1 --scenes.min-objects 9", "--scenes.min-objects must be from 0 to 4, got 9"),
        ("train yolov1 --resume", "--resume needs --out"),
        ("train yolov3 --priors 9 9", "as many for each of the 2 levels"),
        ("train detr --width 6", "a multiple of 4"),
        ("train yolov1 --images voc", "need --data"),
        ("train yolov1 --split test", "need --data"),
        ("train yolov1 --data nowhere", "nowhere: No such file"),
        ("train yolov1 --data voc --split all --eval-split test", "share 2 images"),
        ("train yolov1 --data voc --split train --eval-split none", "no objects to evaluate on"),
        ("train yolov1 --out voc", "voc already exists"),
        ("train yolov1 --out voc/Annotations/a.xml/run", "Not a directory"),
        (" ".join(TINY) + " --learning-rate 1e30", "the loss is not finite at step 2"),
    ],
)
def test_a_mistake_is_one_line(voc, capsys, arguments, message):
    assert main(arguments.split()) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_help_imports_no_jax_and_a_missing_extra_is_named():
    def run(*arguments):
        program = (
            "import sys; sys.modules.update(jax=None, tyro=None); from jaxdet.cli.main import main; sys.exit(main())"
        )
        return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)

    assert "train a detector" in run("--help").stdout
    assert [line.split()[0] for line in run("train", "--help").stdout.splitlines()[3:]] == list(RECIPES)
    (line,) = run("train", "yolov1").stderr.splitlines()
    assert 'pip install ".[train]"' in line
