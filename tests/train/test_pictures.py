"""How a run shows its pictures to the network: tiles, crops and mosaics; and the record of its course."""

import csv
import itertools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import jaxdet
from jaxdet.cli.main import main
from jaxdet.data.dataset import Dataset
from jaxdet.data.sample import Sample
from jaxdet.train.augmentation import Augmentation
from jaxdet.train.framing import framed
from jaxdet.train.plan import Plan
from jaxdet.train.progress import Course
from jaxdet.train.recipes import RECIPES
from jaxdet.train.sources import open_source
from tests.voc_folders import annotation

PLAIN = Augmentation(horizontal=0, scale=0, shift=0, aspect=0, color=0)


def framing(size, *sides, name="yolov8", **flags):
    boxes = [[0, 0, side, side] for side in sides]
    dataset = Dataset(("a",), (Sample.of("a", Path(), None, size, boxes, [0] * len(sides)),))
    recipe = framed(RECIPES[name](**flags), dataset, dataset)
    return recipe.image_size, recipe.tile_zoom, recipe.tile_overlap


def test_pictures_are_tiled_only_where_shrinking_would_lose_their_objects():
    assert framing((3000, 4000), 24) == ((192, 192), 0.583, 32)
    assert framing((3000, 4000), 200) == ((224, 288), 0, 0)
    assert framing((480, 640), 5) == ((320, 416), 0, 0)
    assert framing((3000, 4000), 24, image_size=(64, 64)) == ((64, 64), 0, 0)
    assert framing((3000, 4000), 24, tile_zoom=0)[1] == framing((3000, 4000), 24, name="yolov8-seg")[1] == 0
    assert framing((3000, 4000), 24, tile_zoom=1, image_size=(64, 64)) == ((64, 64), 1, 32)


def test_large_objects_among_small_ones_still_fit_the_overlap():
    size, zoom, overlap = framing((3000, 4000), *[24] * 9, 600, 600)
    assert 1.45 * 600 * zoom < overlap <= size[0] / 2
    assert framing((3000, 4000), *[24] * 9, 2000, 2000)[1] == 0


def test_large_objects_get_no_tiny_image():
    assert framing((3000, 4000), 2000)[0] == (96, 128)
    assert framing((3000, 4000), 2000, backbone="any")[0] == (176, 224)
    assert framing((300, 400), 20, backbone="any")[0] == (240, 320)
    assert framing((48, 64), 40)[0] == (48, 64)


@pytest.fixture
def dots(tmp_path, monkeypatch):
    """Five dark pictures of 400×240, with two white squares of 16 px in each."""
    monkeypatch.chdir(tmp_path)
    Path("dots").mkdir()
    for n in range(5):
        boxes = [[x, y, x + 16, y + 16] for x, y in ((40 + 22 * n, 30), (380 - 30 * n, 100 + 30 * n))]
        picture = Image.new("L", (400, 240))
        for box in boxes:
            picture.paste(255, box)
        picture.save(f"dots/{n}.png")
        Path(f"dots/{n}.xml").write_text(annotation([("dot", box) for box in boxes], size=(0, 0)))
    return Path("dots")


@pytest.mark.parametrize(
    ("zoom", "augment"),
    [(0.5, {}), (0, {"mosaic": 0.5, "crop": 0.3}), pytest.param(0.5, {"mosaic": 1.0}, marks=pytest.mark.thorough)],
)
def test_the_truth_follows_the_pixels_and_the_feed_resumes(dots, zoom, augment):
    recipe = RECIPES["yolov1"](image_size=(64, 64) if zoom else (120, 200), tile_zoom=zoom)
    source = open_source(Plan(recipe, data=dots, batch_size=8, augment=Augmentation(**vars(PLAIN) | augment)))
    fed = next(source.feed(19))
    np.testing.assert_equal(*map(jax.tree.leaves, (fed, next(itertools.islice(source.feed(0), 19, None)))))
    images, truth = jax.device_get(jax.jit(source.draw)(source.plan.keys(0), fed))
    assert truth.mask.sum() >= 4
    for image, slot in np.argwhere(truth.mask):
        x, y = np.int32(truth.boxes[image, slot].reshape(2, 2).mean(0))
        assert images[image, y, x, 0] > 0.5
    assert images[..., 0].sum() == pytest.approx(float(jaxdet.box_area(truth.boxes).sum()), rel=0.15)
    assert "mosaic" not in augment or truth.mask.shape[1] == 8


@pytest.mark.thorough
def test_a_perfect_model_scores_1_by_tiles_in_training_and_in_predict(dots, monkeypatch, capsys):
    def detect(recipe, model, images):
        """The box round the bright pixels, of which a tile has one patch at most."""
        bright = images[:, None, ..., 0] > 0.5
        return recipe.select(jaxdet.mask_boxes(bright), bright.any((2, 3))[..., None] * jnp.float32(0.9))

    monkeypatch.setattr(RECIPES["yolov1"], "detect", detect)
    flags = "--tile-zoom 0.5 --image-size 32 32 --tile-overlap 12 --width 4 --steps 4 --evaluate-every 2 --out run"
    assert main(["train", "yolov1", "--data", "dots", *flags.split()]) == 0
    printed = capsys.readouterr().out
    assert "tiles that share 12 px" in printed
    assert "add --backbone timm/" in printed.splitlines()[-1]
    rows = list(csv.DictReader(Path("run/log.csv").read_text().splitlines()))
    assert [(row["step"], float(row["AP"])) for row in rows] == [("2", 1), ("4", 1)]
    assert main(["predict", "run", "dots", "--out", "out", "--no-draw"]) == 0
    capsys.readouterr()
    assert main(["evaluate", "dots", "out/detections.json", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["AP"] == 1


def test_the_log_grows_and_goes_on_from_a_checkpoint(tmp_path):
    course = Course(file := tmp_path / "log.csv", 0)
    course.add(20, {"box": 2.0})
    assert file.read_text().splitlines() == ["step,box,AP50,AP", "20,2.0,,"]
    course.add(20, {"AP50": 0.5, "AP": 0.25})
    course.add(40, {"box": 1.0})
    assert course.line.plain == "box 1.000  AP50 0.500  AP 0.250 at step 20"
    assert file.read_text().splitlines()[1:] == ["20,2.0,0.5,0.25", "40,1.0,,"]
    file.write_text(file.read_text() + "6")
    Course(file, 20).add(30, {"box": 1.5})
    assert file.read_text().splitlines()[1:] == ["20,2.0,0.5,0.25", "30,1.5,,"]
