"""`predict`, and the figures that `train` and `predict` give for a perfect model."""

import json
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

from jaxdet.cli.main import main
from jaxdet.train.recipes import RECIPES
from tests.train.blocks import RUNS

RUN = str(RUNS / "version-1")  # YOLOv1 at 16×16, with three classes and a cap of 100.
CROWD = np.array([[x, y, x + 0.6, y + 0.6] for y in 0.8 * np.arange(15) for x in 0.8 * np.arange(20)])
TINY = ["--width", "4", "--image-size", "16", "16", "--steps", "1"]
TRAIN = ["train", "yolov1", "--data", "labels/truth.json", "--images", "far/away", "--out", "run", *TINY]

pytestmark = [pytest.mark.xdist_group("predict"), pytest.mark.usefixtures("in_a_scratch_folder")]


@pytest.fixture
def sees(monkeypatch):
    """Have YOLOv1 see the given boxes in every image. They still pass through its own selection."""

    def patch(boxes, scores):
        def detect(recipe, model, images):
            return recipe.select(
                jnp.float32(boxes), jnp.broadcast_to(jnp.float32(scores), (len(images), *np.shape(scores)))
            )

        monkeypatch.setattr(RECIPES["yolov1"], "detect", detect)

    return patch


def picture(path, size=(32, 32), **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.effect_noise(size, 60).convert("RGB").save(path, **options)


def cut_short(path):
    Path(path).write_bytes(Path(path).read_bytes()[:-100])


def results():
    return json.loads(Path("out/detections.json").read_bytes())


def write_coco(boxes, category_ids, names):
    """Five pictures of 160×160, far from their labels, that all hold these boxes."""
    for n in range(5):
        picture(f"far/away/i{n}.jpg", (160, 160))
    objects = [
        {"image_id": n, "category_id": own, "bbox": [*box[:2], *(box[2:] - box[:2])]}
        for n in range(5)
        for box, own in zip(np.float64(boxes), category_ids, strict=True)
    ]
    truth = {
        "images": [{"id": n, "file_name": f"i{n}.jpg", "height": 160, "width": 160} for n in range(5)],
        "categories": [{"id": own, "name": name} for own, name in enumerate(names)],
        "annotations": [{"id": n, **one} for n, one in enumerate(objects)],
    }
    Path("labels").mkdir()
    Path("labels/truth.json").write_text(json.dumps(truth))


def test_a_perfect_model_scores_1_on_300_objects_an_image(sees, capsys):
    write_coco(10 * CROWD, [0] * 300, ["cell"])
    sees(CROWD, np.full((300, 1), 0.9))
    assert main(TRAIN) == 0
    printed = capsys.readouterr().out
    assert "Training on 4 images and evaluating on 1" in printed
    assert "The fullest image holds 300 objects. Each gets up to 600 detections" in printed
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert (metrics["AP50"], metrics["AR600"], metrics["AR100"]) == pytest.approx((1, 1, 1 / 3))
    assert main(["predict", "run", "far", "--out", "out", "--no-draw"]) == 0
    assert capsys.readouterr().out == "Wrote 1,500 detections in 5 images to out\n"


@pytest.mark.thorough
def test_two_categories_of_one_name_score_1(sees, capsys):
    write_coco([[0, 0, 50, 50], [80, 80, 150, 150]], [0, 1], ["cell", "cell"])
    sees([[0, 0, 5, 5], [8, 8, 15, 15]], np.eye(2))
    assert main(TRAIN) == 0
    per_class = json.loads(Path("run/metrics.json").read_text())["AP50_per_class"]
    assert per_class == {"cell": 1, "cell (1)": 1}
    assert main(["predict", "run", "far", "--out", "out", "--no-draw"]) == 0
    capsys.readouterr()
    assert main(["evaluate", "labels/truth.json", "out/detections.json", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["AP"] == 1


@pytest.mark.parametrize("damaged", range(5))
def test_train_finds_a_truncated_picture_before_it_starts(capsys, damaged):
    write_coco([[0, 0, 50, 50]], [0], ["cell"])
    cut_short(f"far/away/i{damaged}.jpg")
    assert main(TRAIN) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"i{damaged}.jpg: image file is truncated" in line
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("flags", "kept", "warned"),
    [("", 250, False), ("--score-threshold 0", 250, True), ("--max-detections 100", 100, True)],
)
def test_a_picture_fuller_than_the_run_saw_keeps_every_sure_detection(sees, capsys, flags, kept, warned):
    sees(CROWD, np.repeat([0.9, 0.1], [250, 50])[:, None])
    picture("a.png")
    assert main(["predict", RUN, "a.png", "--out", "out", "--no-draw", *flags.split()]) == 0
    assert len(results()) == kept
    assert ("1 images had more detections than were kept" in capsys.readouterr().out) == warned


def test_a_truncated_picture_costs_none_of_the_other_39(sees, capsys):
    sees([[2, 2, 8, 14]], [[0.9]])
    for n in range(40):
        picture(f"photos/p{n}.jpg", (64, 32))
    cut_short("photos/p7.jpg")
    assert main(["predict", RUN, "photos", "--out", "out", "--no-draw"]) == 1
    printed = capsys.readouterr()
    assert "Wrote 39 detections in 39 images" in printed.out
    (line,) = printed.err.splitlines()
    assert "1 of the 40 pictures could not be used" in line
    assert "p7.jpg: image file is truncated" in line
    assert {found["image_id"] for found in results()} == {f"p{n}" for n in range(40) if n != 7}
    assert {tuple(found["bbox"]) for found in results()} == {(8, 8, 24, 24)}  # Cut at the picture's lower edge.


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_name_that_is_not_utf_8_costs_no_other_picture(sees, capsys):
    sees([[2, 2, 8, 8]], [[0.9]])
    picture("photos/caf\udce9.png")
    picture("photos/café.png")
    assert main(["predict", RUN, "photos", "--out", "out", "--no-draw"]) == 1
    assert "not UTF-8" in capsys.readouterr().err
    assert [found["image_id"] for found in results()] == ["café"]


def test_whatever_pillow_opens_is_used_at_any_depth_and_the_rest_is_named(sees, capsys):
    sees([[2, 2, 8, 8]], [[0.9]])
    names = ["a/1.jfif", "a/1.pgm", "b/deep/1.jp2", "b/no-suffix"]
    for name in names:
        picture(f"photos/{name}", format=None if "." in name else "PNG")
    Path("photos/b/notes.txt").write_text("x")
    assert main(["predict", RUN, "photos", "photos/a", "--out", "out"]) == 0
    passed_over, summary = capsys.readouterr().out.splitlines()
    assert passed_over == f"warning: passed over what Pillow cannot open: {Path('photos/b/notes.txt')}"
    assert summary == "Wrote 4 detections in 4 images to out"
    assert sorted(found["file_name"] for found in results()) == names
    assert sorted(Path("out").rglob("*.png")) == [Path(f"out/{name}.png") for name in names]


def test_a_box_is_drawn_where_it_is_in_a_picture_larger_than_the_drawing(sees):
    sees([[8, 4, 12, 6]], [[0.9]])
    Image.new("L", (4000, 2000)).save("large.png")
    assert main(["predict", RUN, "large.png", "--out", "out"]) == 0
    drawing = np.asarray(Image.open("out/large.png").convert("RGB"), int)
    rows, columns = np.nonzero(drawing[..., 2] > drawing[..., 0] + 60)
    edges = np.array([columns.min(), columns.max(), rows.max()]) / drawing.shape[1]
    np.testing.assert_allclose(edges, [0.5, 0.75, 0.375], atol=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.png absent.png", "absent.png: No such file"),
        ("a.png --score-threshold 25", "--score-threshold must be from 0 to 1"),
        ("a.png --score-threshold nan", "--score-threshold must be from 0 to 1"),
        ("a.png --max-detections 0", "--max-detections must be from 1"),
        ("a.png --out .", "not an empty folder"),
        ("empty.jpg", "1 of the 1 pictures could not be used"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(capsys, arguments, message):
    picture("a.png")
    Path("empty.jpg").touch()
    assert main(["predict", RUN, *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("predictions").exists()


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_photographs_of_48_megapixels_take_under_1_gb():
    Image.new("RGB", (8000, 6000), "teal").save("a.jpg")
    Image.new("RGB", (8000, 6000), "teal").save("b.png", compress_level=1)
    program = "from jaxdet.cli.main import main; assert main() == 0; print(open('/proc/self/status').read())"
    command = [sys.executable, "-c", program, "predict", RUN, "a.jpg", "b.png", "--score-threshold", "0"]
    status = subprocess.run(command, capture_output=True, text=True, timeout=100, check=True).stdout
    assert int(status.partition("VmHWM:")[2].split()[0]) * 1024 < 1e9
