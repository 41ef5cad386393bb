"""YOLOX's loss with a Flax NNX model. Run `python -m examples.with_flax_nnx`."""

import jax
import optax
from flax import nnx

import jaxdet
from examples.common import ANCHORS, CHANNELS, SCENES, ap50


def main(steps: int = 600) -> float:
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(
        *(nnx.Conv(3, 24, (4, 4), 4, rngs=rngs), nnx.relu, nnx.Conv(24, 48, (4, 4), 2, rngs=rngs), nnx.relu),
        nnx.Conv(48, CHANNELS, (3, 3), rngs=rngs),
        lambda maps: maps.reshape(len(maps), -1, CHANNELS),
    )
    optimizer = nnx.Optimizer(model, optax.adam(4e-3), wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer, key):
        images, truth = SCENES(key, 16)
        optimizer.update(model, nnx.grad(lambda model: jaxdet.yolox_loss(model(images), ANCHORS, truth).total)(model))

    for key in jax.random.split(jax.random.key(1), steps):
        step(model, optimizer, key)
    return ap50(model)


if __name__ == "__main__":
    print("AP50", main())
