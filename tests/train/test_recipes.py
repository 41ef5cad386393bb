import jax
import pytest

from jaxdet.train.loop import fit
from jaxdet.train.recipes import RECIPES
from jaxdet.train.sources import open_source


@pytest.mark.parametrize("name", RECIPES)
def test_the_loss_falls_and_the_model_detects(name):
    source = open_source(RECIPES[name](steps=60, width=16, batch_size=8))
    model, log = fit(source.recipe, source, lambda *_: None)
    total = sum(log.terms.values())
    assert total[-15:].mean() < 0.9 * total[:15].mean()
    images = next(source.held_out()).images
    assert jax.eval_shape(source.recipe.detect, model, images).boxes.shape == (len(images), 100, 4)
