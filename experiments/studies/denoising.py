"""Does denoising, or DEIM's class loss, speed up the training of a small DETR?"""

import jax
import numpy as np
import optax

import jaxdet
from experiments.studies.study import Panel, main
from experiments.studies.training import held_out
from jaxdet.train.plan import Plan
from jaxdet.train.recipes.rt_detr import RtDetr
from jaxdet.train.step import optimizer_for

SCENES, BATCH, STAGES = jaxdet.SyntheticScenes(), 16, 4
NETWORK = {"image_size": (64, 64), "width": 32, "levels": 2, "leak": 0.0, "layers": 2, "query_grid": 4}
SETTINGS = {
    "varifocal": (0, jaxdet.varifocal_loss),
    "varifocal, denoising": (20, jaxdet.varifocal_loss),
    "matchability": (0, jaxdet.matchability_loss),
    "matchability, denoising": (20, jaxdet.matchability_loss),
}


def curves(denoising, class_loss, budget):
    """`[seeds, stages]` APs of the `rt-detr` recipe."""
    recipe = RtDetr(**NETWORK, max_detections=100, denoising=denoising)
    optimizer, (images, truth) = optimizer_for(Plan(recipe, steps=budget.steps)), held_out(SCENES, budget)

    @jax.jit
    def step(model, moments, key):
        drawing, noise = jax.random.split(key)
        gradient = jax.grad(lambda own: recipe.loss(own, *SCENES(drawing, BATCH), noise, class_loss=class_loss).total)
        updates, moments = optimizer.update(gradient(model), moments, model)
        return optax.apply_updates(model, updates), moments

    detect, results = jax.jit(recipe.detect), np.empty((budget.seeds, STAGES))
    for seed in range(budget.seeds):
        first, others = jax.random.split(jax.random.key(seed))
        moments = optimizer.init(model := recipe.build(first, 3))
        for stage, keys in enumerate(jax.random.split(others, (STAGES, budget.steps // STAGES))):
            for key in keys:
                model, moments = step(model, moments, key)
            results[seed, stage] = jaxdet.evaluate(detect(model, images), truth).summary["AP"]
    return results


def study(budget):
    ticks = [stage * (budget.steps // STAGES) for stage in range(1, STAGES + 1)]
    return [Panel("AP", "step", ticks, {name: curves(*setting, budget) for name, setting in SETTINGS.items()})]


if __name__ == "__main__":
    main(study)
