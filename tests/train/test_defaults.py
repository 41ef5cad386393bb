"""Defaults suit every class of the data, in every recipe."""

from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

import jaxdet
from jaxdet.data.dataset import Dataset
from jaxdet.data.sample import Sample
from jaxdet.train.briefing import briefing
from jaxdet.train.census import Census
from jaxdet.train.defaults import with_defaults
from jaxdet.train.framing import image_size_for
from jaxdet.train.plan import Plan
from jaxdet.train.recipes import RECIPES
from jaxdet.train.sources import FileSource, open_source
from jaxdet.train.split_record import Split

SIZE = (320, 320)


def grid(count, side=14):
    """Objects of class 0 that do not touch."""
    return [(0, [x, y, x + side, y + side]) for y in range(0, 320, 16) for x in range(0, 320, 16)][:count]


def dataset(*images):
    samples = (
        Sample.of(str(n), Path(), Path(str(n)), SIZE, [box for _, box in objects], [label for label, _ in objects])
        for n, objects in enumerate(images)
    )
    return Dataset(("common", "rare"), tuple(samples))


def source_for(name, training, evaluation=None, steps=None, **flags):
    evaluation = evaluation or training
    census = Census.of_files(training, evaluation, SIZE)
    plan = with_defaults(Plan(RECIPES[name](image_size=SIZE, **flags), steps=steps), census)
    return FileSource(plan, census, training, evaluation, Split([], []))


def recipe_for(name, training, evaluation=None, **flags):
    return source_for(name, training, evaluation, **flags).plan.recipe


def with_rare(width, height):
    """14 px objects, and another class that is 1.4% of them."""
    return dataset([*grid(70), (1, [80, 82, 80 + width, 82 + height])])


@pytest.mark.parametrize("name", RECIPES)
def test_every_cap_holds_300_objects(name):
    scenes = jaxdet.SyntheticScenes(max_objects=300)
    crowded, sparse = dataset(grid(300)), dataset(grid(3))
    for source in (
        source_for(name, crowded),
        source_for(name, sparse, crowded),
        open_source(Plan(RECIPES[name](), scenes=scenes)),
    ):
        recipe, lines = source.plan.recipe, list(briefing(source))
        assert recipe.max_detections == 600
        assert recipe.guesses is None or recipe.guesses[0] >= 1200
        assert lines[1].startswith("The fullest image holds 300 objects. Each gets up to 600 detections")
        assert not any(line.startswith("warning") for line in lines)
    assert recipe_for(name, sparse).max_detections == 100


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("shape", [(160, 160), (230, 10)])
def test_the_pyramid_holds_a_rare_large_class(name, shape):
    assert recipe_for(name, with_rare(*shape)).strides == (8, 16, 32, 64)
    assert recipe_for(name, with_rare(14, 14)).strides[-1] <= 16


@pytest.mark.parametrize("name", ["yolov3", "ssd", "retinanet", "faster-rcnn"])
@pytest.mark.parametrize("shape", [(160, 160), (160, 12), (16, 120)])
def test_anchors_and_priors_fit_a_rare_class(name, shape):
    anchors = recipe_for(name, with_rare(*shape)).anchors
    sides = np.asarray(anchors.boxes[:, 2:] - anchors.boxes[:, :2])
    shared = np.minimum(sides, shape).prod(1)
    assert (shared / (sides.prod(1) + np.prod(shape) - shared)).max() > 0.65


def test_a_level_whose_relus_are_all_below_zero_can_still_learn():
    model = recipe_for("retinanet", with_rare(40, 40), width=16).build(jax.random.key(0), 2)
    backbone = eqx.tree_at(
        lambda backbone: backbone.down[1].bias, model.pyramid.backbone, np.full(16, -100, np.float32)
    )
    gradient = jax.jit(jax.grad(lambda backbone: backbone(np.ones((1, 16, 16, 3), np.float32))[1].sum()))(backbone)
    assert gradient.down[1].kernel.any()


def test_small_objects_keep_their_priors_on_the_finest_level():
    priors = np.reshape(recipe_for("yolov3", with_rare(160, 160)).priors, (4, 3, 2))
    assert priors[0].max() < 16 < priors[1:].min()


@pytest.mark.parametrize(("shape", "flags"), [((160, 160), {"levels": 1}), ((230, 10), {})])
def test_the_bins_reach_the_ends_of_a_rare_class(shape, flags):
    assert (recipe_for("yolov8", with_rare(*shape), **flags).bins - 1) * 8 > max(shape) / 2
    assert recipe_for("yolov8", with_rare(160, 160)).bins == 8


def test_fcos_has_points_in_a_slender_class():
    recipe, truth = recipe_for("fcos", with_rare(160, 12)), jaxdet.GroundTruth.from_lists([[[80, 82, 240, 94]]], [[1]])
    assert recipe.matching("fcos")["matcher"](jaxdet.Candidates(anchors=recipe.anchors), truth).counts(truth) > 0


def test_yolo_v1_has_cells_for_a_rare_class_that_lies_beside_another():
    apart = [[(0, [2, 2, 12, 12])]] * 200
    assert recipe_for("yolov1", dataset(*apart)).stride == 32
    assert recipe_for("yolov1", dataset(*apart, [(0, [2, 2, 12, 12]), (1, [18, 2, 28, 12])])).stride == 16


def test_the_image_size_shows_a_rare_small_class():
    large = [[(0, [0, 0, 200, 200])]] * 70
    assert image_size_for(dataset(*large), dataset(*large)) == (128, 128)
    assert image_size_for(dataset(*large, [(1, [0, 0, 20, 20])]), dataset(*large)) == (224, 224)


def test_the_pool_of_searched_images_holds_every_picture():
    assert recipe_for("fast-rcnn", dataset(*[grid(1)] * 1500)).pool == 1500


@pytest.mark.parametrize(
    ("name", "training", "evaluation", "flags", "warning"),
    [
        ("detr", [grid(30)], [grid(1)], {"query_grid": 5}, "25 queries cannot find all 30 objects"),
        ("ssd", [grid(30)], [grid(1)], {"max_detections": 20}, "20 detections cannot find all 30 objects"),
        ("rcnn", [grid(1)] * 9, [grid(1)], {"pool": 4}, "--pool leaves room for only 4 of the 9 training images"),
        ("ssd", [grid(1)] * 9, [grid(1)], {"steps": 1}, "--steps leaves room for only 8 of the 9 training images"),
        ("ssd", [grid(1)], [[*grid(1), (1, [0, 0, 9, 9])]], {}, "class 'rare' has no training objects"),
        ("ssd", [[*grid(1), (1, [0, 0, 9, 9])]], [grid(1)], {}, "class 'rare' has no held-out objects"),
        ("ssd", [grid(1, side=2)], [grid(1)], {}, "class 'common' shrinks to about 2.0 px"),
    ],
)
def test_what_is_unused_or_doubtful_is_said(name, training, evaluation, flags, warning):
    _, line = briefing(source_for(name, dataset(*training), dataset(*evaluation), **flags))
    assert line.startswith(f"warning: {warning}")
