"""The `yolov8-pose` recipe."""

from dataclasses import dataclass

from jaxtyping import Array

from jaxdet._arrays.batching import regrouped
from jaxdet._extras import needs_extra
from jaxdet.detectors.yolo_pose import yolo_pose_decode, yolo_pose_loss
from jaxdet.detectors.yolo_v8 import yolo_v8_decode, yolo_v8_loss
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.train.networks import DenseNetwork
from jaxdet.train.recipes.yolo_v8 import YoloV8

with needs_extra("train"):
    from tyro.conf import Suppress


@dataclass(frozen=True)
class YoloV8Pose(YoloV8):
    """YOLOv8 with keypoints, each an offset from its candidate's cell."""

    name = "yolov8-pose"
    shape = "keypoints"

    keypoints: Suppress[int | None] = None
    """How many an object has. It is no flag, since the data decides it."""

    def build(self, key: Array, classes: int) -> DenseNetwork:
        return self.network(key, *self.biases(classes), [0.25, 0.25, 0] * self.keypoints)  # Each at its cell's centre.

    def loss(self, model: DenseNetwork, images: Array, truth: GroundTruth, key: Array) -> Loss:
        heads, points = self._outputs(model, images)
        boxes = yolo_v8_loss(*heads, self.anchors, truth, **self.options)
        pose = yolo_pose_loss(points, self.anchors, truth, assignment=boxes.assignment)
        return Loss.combine(boxes=boxes, **pose.parts)

    def detect(self, model: DenseNetwork, images: Array) -> Detections:
        heads, points = self._outputs(model, images)
        found = self.select(*yolo_v8_decode(*heads, self.anchors))
        return found.replace(keypoints=found.gather(yolo_pose_decode(points, self.anchors)))

    def _outputs(self, model: DenseNetwork, images: Array) -> tuple[tuple[Array, Array], Array]:
        logits, distances, points = model(images)
        return (logits, regrouped(distances, 1, 4, self.bins)), regrouped(points, 1, self.keypoints, 3)
