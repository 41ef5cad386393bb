"""Fit the YOLOv1 loss on boxes alone, with no image and nothing but the core install.

The "network" is its own output: one grid for each scene, moved by gradient descent until it decodes to the truth.
"""

import argparse

import jax
import optax

import jaxdet


def main(steps: int = 300, seed: int = 0) -> float:
    scenes = jaxdet.SyntheticScenes()
    scene_key, output_key = jax.random.split(jax.random.key(seed))
    truth = scenes.boxes(scene_key, 64)
    output = jax.random.uniform(output_key, (64, 7, 7, 2 * 5 + len(scenes.class_names)))
    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, steps))

    def objective(output):
        loss = jaxdet.yolo_v1_loss(output, truth, image_size=scenes.image_size)
        return loss.total, loss

    @jax.jit
    def step(output, state):
        gradient, loss = jax.grad(objective, has_aux=True)(output)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(output, updates), state, loss

    state = optimizer.init(output)
    for done in range(1, steps + 1):
        output, state, loss = step(output, state)
        if done == 1 or done % 50 == 0:
            print(f"step {done:4}", *(f"{name} {value:.5f}" for name, value in loss.terms.items()), sep="  ")

    detections = jaxdet.postprocess(*jaxdet.yolo_v1_decode(output, image_size=scenes.image_size))
    ap50 = jaxdet.evaluate(detections, truth, protocol=jaxdet.Voc()).summary["AP50"]
    print(f"AP50 {ap50:.3f}; {loss.unmatched.sum()} of {loss.objects.sum()} objects lost their cell to a larger one")
    return ap50


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    main(options.steps, options.seed)
