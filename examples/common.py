"""What the examples share: the scenes, the anchors and the score."""

import jax

import jaxdet

SCENES = jaxdet.SyntheticScenes(image_size=(32, 32), min_size=0.3, max_size=0.5, max_objects=2)
ANCHORS = jaxdet.point_anchors(SCENES.image_size, strides=[8])
CHANNELS = 5 + len(SCENES.class_names)


def ap50(predict) -> float:
    """`predict` maps images to `[batch, N, CHANNELS]`."""
    images, truth = SCENES(jax.random.key(2**30), 256)
    found = jaxdet.postprocess(*jaxdet.yolox_decode(predict(images), ANCHORS), score_threshold=0.01)
    return jaxdet.evaluate(found, truth).summary["AP50"]
