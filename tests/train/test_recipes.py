import itertools
from importlib import import_module
from importlib.util import find_spec

import jax
import numpy as np
import pytest

import jaxdet
from jaxdet.train import selective_search
from jaxdet.train.loop import fit
from jaxdet.train.plan import Plan
from jaxdet.train.pool import prepared
from jaxdet.train.recipes import RECIPES
from jaxdet.train.recipes.proposed import Proposed
from jaxdet.train.sources import open_source

SIZE = (32, 40)  # Not square, so that swapped axes show.
WINDOWS = np.array([[x, y, x + 16, y + 16] for x in range(0, 25, 4) for y in range(0, 17, 4)])  # With no OpenCV.
SLOW = set(RECIPES) - {"yolov1"}


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.thorough] * (n in SLOW)) for n in RECIPES])
def test_a_recipe_learns_to_find_the_objects_of_one_batch(name, monkeypatch):
    if not find_spec("cv2") or not hasattr(import_module("cv2"), "ximgproc"):
        monkeypatch.setattr(selective_search, "segmentation", lambda: None)
        monkeypatch.setattr(selective_search, "_regions", lambda image: WINDOWS)
    scenes = jaxdet.SyntheticScenes(SIZE, max_objects=2, min_size=0.4, max_size=0.6)
    recipe = RECIPES[name](width=8, levels=1, **{"pool": 4} if issubclass(RECIPES[name], Proposed) else {})
    images, truth = scenes(jax.random.key(2), 4, rotated=recipe.rotated, **recipe.asked)
    steps = 240 if name == "rt-detr" else 80  # Its noisy queries are new at every step, and cannot be learnt by heart.
    source = open_source(Plan(recipe, steps=steps, batch_size=4, learning_rate=0.03, scenes=scenes))
    monkeypatch.setattr(type(source), "feed", lambda self, start: itertools.repeat((images, truth)))
    monkeypatch.setattr(type(source), "draw", lambda self, key, fed: fed)
    model, log = fit(prepared(source), lambda *_: None)
    total = sum(log.terms.values())
    assert total[-4:].mean() < 0.5 * total[:4].mean()
    found = source.plan.recipe.detector(model)(images)
    for protocol in source.protocol(), source.protocol(**recipe.asked):
        assert jaxdet.evaluate(found, truth, protocol=protocol).summary["AP50"] > 0.5


@pytest.mark.thorough
def test_selective_search_finds_the_objects():
    if not hasattr(pytest.importorskip("cv2", reason="needs the proposals extra"), "ximgproc"):
        pytest.skip("another OpenCV hides that of the proposals extra")
    images, truth = jax.device_get(jaxdet.SyntheticScenes()(jax.random.key(0), 16))
    first, again = (selective_search.propose(np.uint8(255 * images), 64)[0] for _ in range(2))
    assert (first == again).all()
    assert (jaxdet.iou_matrix(truth.boxes, first).max(-1)[truth.mask] > 0.5).mean() > 0.9
