from importlib import import_module
from importlib.util import find_spec

import jax
import numpy as np
import pytest

import jaxdet
from jaxdet.train import selective_search
from jaxdet.train.loop import fit
from jaxdet.train.recipes import RECIPES
from jaxdet.train.sources import open_source

WINDOWS = np.array(
    [[x, y, x + 20, y + 20] for x in range(0, 45, 7) for y in range(0, 45, 7)]
)  # Where OpenCV is absent.


@pytest.mark.parametrize("name", RECIPES)
def test_the_loss_of_one_batch_falls_and_the_model_detects(name, monkeypatch):
    if not find_spec("cv2") or not hasattr(import_module("cv2"), "ximgproc"):
        monkeypatch.setattr(selective_search, "segmentation", lambda: None)
        monkeypatch.setattr(selective_search, "_regions", lambda image: WINDOWS)
    source = open_source(RECIPES[name](steps=20, width=8, levels=1, batch_size=4, learning_rate=0.01))
    monkeypatch.setattr(type(source), "draw", lambda self, key, fed: self.recipe.scenes(jax.random.key(0), len(key)))
    model, log = fit(source.recipe, source.recipe.adapted(source), lambda *_: None)
    total = sum(log.terms.values())
    assert total[-4:].mean() < 0.9 * total[:4].mean()
    images = next(source.held_out()).images
    assert jax.eval_shape(
        source.recipe.detect, source.recipe.working(model), source.recipe.prepare(images)
    ).boxes.shape == (
        len(images),
        100,
        4,
    )


def test_selective_search_finds_the_objects():
    if not hasattr(pytest.importorskip("cv2", reason="needs the proposals extra"), "ximgproc"):
        pytest.skip("another OpenCV hides that of the proposals extra")
    images, truth = jax.device_get(jaxdet.SyntheticScenes()(jax.random.key(0), 16))
    first, again = (selective_search.propose(np.uint8(255 * images), 64)[0] for _ in range(2))
    assert (first == again).all()
    assert (jaxdet.iou_matrix(truth.boxes, first).max(-1)[truth.mask] > 0.5).mean() > 0.9
