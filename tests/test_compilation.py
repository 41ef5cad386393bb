"""What gets compiled, how often, and what it holds in memory."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdet as jd
from tests.helpers import random_truth


def test_counts_weights_and_thresholds_compile_nothing_new():
    rng, anchors, events = np.random.default_rng(0), jd.point_anchors((32, 32), [8]), []
    output = np.float32(rng.random((2, 16, 13)))

    def run(x):
        truth, rows = random_truth(rng, 2), (output[..., :3], output[..., 4:8])
        matcher, coder = jd.MaxIoUMatcher(x, x / 2), jd.DeltaCoder((x, x, 1.0, 1.0))
        found = jd.postprocess(*rows[::-1], score_threshold=x, iou_threshold=x)
        yolo = jd.yolo_v1_loss(
            output.reshape(2, 4, 4, 13), truth, image_size=(32 + x, 32.0), lambda_coord=x, lambda_noobj=x
        )
        return found, yolo.total, jd.retinanet_loss(*rows, anchors, truth, matcher=matcher, coder=coder, gamma=x).total

    def listen(event, *_, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        run(0.1), jd.MaxIoUMatcher(1, 0)(jd.Candidates(anchors=anchors), random_truth(rng, 2))
        assert any("backend_compile" in event for event in events)
        events.clear()
        run(0.2), run(0.7)
        for weight in 2, 3, 4:
            jd.MaxIoUMatcher(weight, 0)(jd.Candidates(anchors=anchors), random_truth(rng, 2))
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert events == []


@pytest.mark.thorough
@pytest.mark.parametrize("family", ["ssd", "retinanet", "fcos", "yolo_v8", "yolox", "yolo_v3"])
def test_dense_losses_make_no_float32_copy_of_bfloat16_logits(family):
    anchors, truth = jd.point_anchors((256, 256)), random_truth(np.random.default_rng(0), 16, side=256)
    logits = jax.ShapeDtypeStruct((16, len(anchors.boxes), 600), jnp.bfloat16)

    def total(logits, rest):
        boxes = {
            "fcos": [rest[..., :4], rest[..., 4]],
            "yolo_v8": [rest.reshape(16, -1, 4, 2)],
            "yolox": [],
            "yolo_v3": [],
        }
        options = {"image_size": (256, 256)} if family == "yolo_v3" else {}
        return getattr(jd, f"{family}_loss")(
            logits, *boxes.get(family, [rest[..., :4]]), anchors, truth, **options
        ).total

    rest = jax.ShapeDtypeStruct((*logits.shape[:2], 8), jnp.bfloat16)
    program = jax.jit(jax.value_and_grad(total, (0, 1))).lower(logits, rest).compile()
    assert program.memory_analysis().temp_size_in_bytes < 4 * logits.size
