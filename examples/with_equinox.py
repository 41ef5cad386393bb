"""YOLOX's loss with an Equinox model. Run `python -m examples.with_equinox`."""

import equinox as eqx
import jax
import optax

import jaxdet
from examples.common import ANCHORS, CHANNELS, SCENES, ap50


def predict(model, images):
    maps = jax.vmap(model)(images.transpose(0, 3, 1, 2))  # Equinox's layers take one image, channels first.
    return maps.reshape(len(images), CHANNELS, -1).swapaxes(1, 2)


def main(steps: int = 600) -> float:
    keys, relu = jax.random.split(jax.random.key(0), 3), eqx.nn.Lambda(jax.nn.relu)
    layers = [eqx.nn.Conv2d(3, 24, 4, 4, key=keys[0]), relu, eqx.nn.Conv2d(24, 48, 4, 2, 1, key=keys[1]), relu]
    model, optimizer = eqx.nn.Sequential([*layers, eqx.nn.Conv2d(48, CHANNELS, 3, 1, 1, key=keys[2])]), optax.adam(4e-3)

    @eqx.filter_jit
    def step(model, state, key):
        images, truth = SCENES(key, 16)
        gradients = eqx.filter_grad(lambda model: jaxdet.yolox_loss(predict(model, images), ANCHORS, truth).total)(
            model
        )
        updates, state = optimizer.update(gradients, state)
        return eqx.apply_updates(model, updates), state

    state = optimizer.init(eqx.filter(model, eqx.is_array))
    for key in jax.random.split(jax.random.key(1), steps):
        model, state = step(model, state, key)
    return ap50(lambda images: predict(model, images))


if __name__ == "__main__":
    print("AP50", main())
