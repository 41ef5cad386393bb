"""What every recipe is: a network, its loss and its detections."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import jax
from jaxtyping import Array

from jaxdet._extras import needs_extra
from jaxdet.metrics.tables import Shape
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.suppression.postprocess import postprocess
from jaxdet.train.pyramid import FINEST_STRIDE, Blueprint
from jaxdet.train.resnet import Normalization
from jaxdet.train.tiling import in_tiles, zoomed

with needs_extra("train"):
    from tyro.conf import Suppress

USUAL_DETECTIONS = 100
MASK_STRIDE = 2  # Of the masks that are trained on.
SURE = 0.25  # The score from which a detection is worth showing.


@dataclass(frozen=True)
class Recipe(ABC):
    """A detector. Its fields are flags: `limits.py` checks them, and `defaults.py` chooses each that is `None`."""

    name: ClassVar[str]
    shape: ClassVar[Shape | None] = None  # What it learns besides boxes.
    rotated: ClassVar[bool] = False  # Whether those are rotated.

    image_size: tuple[int, int] | None = None
    """Height and width to letterbox --data to, or of its tiles. By default, enough to keep small objects visible."""
    tile_zoom: float | None = None
    """Scale pictures by this and cut them into tiles, or 0 not to. By default, tiles where objects would be lost."""
    tile_overlap: int | None = None
    """The pixels that neighbouring tiles share. By default, half as many again as large objects span."""
    backbone: str | None = None
    """A pretrained ResNet: a name on the Hugging Face hub, such as timm/resnet18.a1_in1k, or a folder."""
    frozen_stages: int = 2
    """How many of that backbone's stem and four stages do not learn."""
    architecture: Suppress[str | None] = None
    """The backbone's. It is no flag, and nor is the next, since its files say."""
    normalization: Suppress[Normalization | None] = None
    width: int = 64
    """The network's channels."""
    levels: int | None = None
    """Levels of the feature pyramid, from stride 8 up. By default, enough to see the objects of every class whole."""
    leak: float | None = None
    """The slope below zero of the ReLUs between levels. By default 0.1 for files, or 0 for scenes."""
    max_detections: int | None = None
    """The most that are kept for an image. By default 100, or twice the objects of the fullest image."""
    dtype: Literal["float32", "bfloat16"] = "float32"
    """What the network computes in. Its weights, and the loss, stay in float32."""

    @abstractmethod
    def build(self, key: Array, classes: int) -> Any:
        """A new model. The weights of a pretrained backbone are blank."""

    @abstractmethod
    def loss(self, model: Any, images: Any, truth: GroundTruth, key: Array) -> Loss:
        """The loss of a batch, with a key for each image."""

    @abstractmethod
    def detect(self, model: Any, images: Any) -> Detections:
        """The detections in a batch that `prepare` has seen."""

    def prepare(self, images: Any) -> Any:
        """Work on a batch of images that must be done on the host."""
        return images

    def completed(self, model: Any, batches: Iterator[tuple[Array, Any]]) -> Any:
        """The model after any fitting that follows the last step. `batches` gives the steps' keys and feed again."""
        return model

    def working(self, model: Any) -> Any:
        """The model in the type that it computes in."""
        return jax.tree.map(lambda weights: weights.astype(self.dtype), model)

    def detector(self, model: Any) -> Callable[[Any], Detections]:
        """A function from a batch of images on the host to its detections there. With tiles they may be of any size."""
        compiled, model = jax.jit(self.detect), jax.device_put(self.working(model))

        def detect(images: Any) -> Detections:
            return jax.device_get(compiled(model, self.prepare(images)))

        return partial(in_tiles, detect, self.image_size, self.tile_overlap) if self.tile_zoom else detect

    @property
    def blueprint(self) -> Blueprint:
        """The feature pyramid's settings."""
        resnet = (self.architecture, self.normalization, self.frozen_stages) if self.backbone else None
        return Blueprint(self.width, self.levels, self.leak, resnet)

    def shown_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The size of the image into which a picture of this `(height, width)` is letterboxed for `detector`."""
        return zoomed(size, self.tile_zoom) if self.tile_zoom else self.image_size

    @property
    def strides(self) -> tuple[int, ...]:
        """Those of the feature pyramid."""
        return tuple(FINEST_STRIDE << level for level in range(self.levels))

    @property
    def asked(self) -> dict[str, Any]:
        """The keyword that makes scenes and batches give its `shape`."""
        return {self.shape: True} if self.shape else {}

    @property
    def max_angle(self) -> float:
        """How far pictures from files are turned at random, in radians."""
        return 0.0

    @property
    def mask_size(self) -> tuple[int, int]:
        """The size of the masks that it is trained on."""
        height, width = (-(-side // MASK_STRIDE) for side in self.image_size)
        return height, width

    @property
    def guesses(self) -> tuple[int, str] | None:
        """How many boxes the detector weighs for an image and what they are called, if a flag sets that number."""
        return None

    def select(self, boxes: Any, scores: Array, **options: Any) -> Detections:
        """`postprocess`, with a threshold low enough for measuring AP."""
        options = {"iou_threshold": 0.6, "max_detections": self.max_detections, **options}
        return postprocess(boxes, scores, score_threshold=0.01, image_size=self.image_size, **options)
