"""YOLOX's loss in Keras 3's own `fit`. Run `KERAS_BACKEND=jax python -m examples.with_keras`."""

import jax
import keras

import jaxdet
from examples.common import ANCHORS, CHANNELS, SCENES, ap50


class Detector(keras.Sequential):
    def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
        return jaxdet.yolox_loss(y_pred, ANCHORS, jaxdet.GroundTruth(*y)).total


def batches(steps):
    for key in jax.random.split(jax.random.key(1), steps):
        images, truth = SCENES(key, 16)
        yield images, (truth.boxes, truth.labels, truth.mask)


def main(steps: int = 600) -> float:
    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Conv2D(width, 4, stride, "same", activation="relu") for width, stride in [(24, 4), (48, 2)]]
    head = [keras.layers.Conv2D(CHANNELS, 3, padding="same"), keras.layers.Reshape((-1, CHANNELS))]
    model = Detector([keras.Input((*SCENES.image_size, 3)), *hidden, *head])
    model.compile(keras.optimizers.Adam(4e-3))
    model.fit(batches(steps), steps_per_epoch=steps, shuffle=False, verbose=0)
    return ap50(model)


if __name__ == "__main__":
    print("AP50", main())
