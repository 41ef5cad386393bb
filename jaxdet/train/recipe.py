"""What every recipe has: the flags of `jaxdet train`, and the methods that the one loop calls."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, Self

import jax
import numpy as np
from jaxtyping import Array

from jaxdet._errors import UserError
from jaxdet.data.batches import Batch
from jaxdet.data.dataset import Dataset
from jaxdet.data.synthetic import SyntheticScenes
from jaxdet.structures.detections import Detections
from jaxdet.structures.truth import GroundTruth
from jaxdet.supervision.loss import Loss
from jaxdet.suppression.postprocess import postprocess
from jaxdet.train.augmentation import Augmentation
from jaxdet.train.devices import Cluster
from jaxdet.train.networks import FINEST_STRIDE

MAX_SIDE = 4096
_SMALL_OBJECT = 14
_SIDES = (64, 416)


class Source(Protocol):
    """Training images, and others that are never trained on."""

    @property
    def class_names(self) -> tuple[str, ...]: ...

    def feed(self, start: int) -> Iterator[Any]:
        """This process's rows of what the host hands to each step from `start` on."""

    def draw(self, key: Array, fed: Any) -> tuple[Any, GroundTruth]:
        """An image and its truth for each key. It runs inside the compiled step."""

    def held_out(self) -> Iterator[Batch]:
        """This process's share of the evaluation images."""


@dataclass(frozen=True)
class Recipe(ABC):
    """A detector and how to train it. `fitted` turns each `None` into a value that suits the data."""

    name: ClassVar[str]
    default_steps: ClassVar[tuple[int, int]] = 3000, 3000  # On synthetic scenes, and on files.

    data: Path | None = None
    """A COCO file or folder, a VOC folder or a YOLO folder. By default, synthetic scenes."""
    split: str | None = None
    """The split to train on. By default, all images that are not evaluated on."""
    eval_split: str | None = None
    """The split to evaluate on. By default, a fifth of the images is held out."""
    out: Path | None = None
    """A new or empty folder for the results. By default, a new one under runs/."""
    steps: int | None = None
    """How many batches to train on. The default depends on the recipe and the data."""
    seed: int = 0
    """The same seed gives the same run."""
    batch_size: int | None = None
    """Images in a step, over all devices. By default 16 scenes or 8 pictures, rounded up to suit the devices."""
    learning_rate: float = 0.006
    """The peak, between a short warm-up and a linear decay."""
    image_size: tuple[int, int] | None = None
    """Height and width to letterbox --data to. By default, enough to keep its small objects visible."""
    width: int = 64
    """The network's channels."""
    levels: int | None = None
    """Levels of the feature pyramid, from stride 8 up. By default, enough to see the large objects whole."""
    dtype: Literal["float32", "bfloat16"] = "float32"
    """What the network computes in. Its weights, and the loss, stay in float32."""
    checkpoint_every: int = 1000
    """Steps between checkpoints."""
    resume: bool = False
    """Go on with the run in --out from its last checkpoint, with its own settings."""
    cluster: Cluster = dataclasses.field(default_factory=Cluster)
    scenes: SyntheticScenes = dataclasses.field(default_factory=SyntheticScenes)
    """The synthetic scenes."""
    augment: Augmentation = dataclasses.field(default_factory=Augmentation)
    """What is done to pictures from files."""

    @abstractmethod
    def build(self, key: Array, classes: int) -> Any:
        """A new model, all of whose leaves are weights."""

    @abstractmethod
    def loss(self, model: Any, images: Any, truth: GroundTruth, key: Array) -> Loss:
        """The loss of a batch, with a key for each image."""

    @abstractmethod
    def detect(self, model: Any, images: Any) -> Detections:
        """The detections in a batch that `prepare` has seen."""

    def prepare(self, images: Any) -> Any:
        """Work on a batch of images that must be done on the host."""
        return images

    def adapted(self, source: Source) -> Source:
        """The source to train on, whose images are as `prepare` leaves them."""
        return source

    def completed(self, model: Any, source: Source) -> Any:
        """The model after any fitting that follows the last step."""
        return model

    def working(self, model: Any) -> Any:
        """The model in the type that it computes in."""
        return jax.tree.map(lambda weights: weights.astype(self.dtype), model)

    def detector(self, model: Any) -> Callable[[Any], Detections]:
        """A function from a batch of images on the host to its detections there."""
        detect, model = jax.jit(self.detect), jax.device_put(self.working(model))
        return lambda images: jax.device_get(detect(model, self.prepare(images)))

    def keys(self, step: Array | int) -> Array:
        """One for each image of a step."""
        return jax.random.split(
            jax.random.fold_in(jax.random.split(jax.random.key(self.seed))[1], step), self.batch_size
        )

    @property
    def strides(self) -> tuple[int, ...]:
        """Those of the feature pyramid."""
        return tuple(FINEST_STRIDE << level for level in range(self.levels))

    def select(self, boxes: Array, scores: Array, **options: Any) -> Detections:
        """`postprocess`, with a threshold low enough for measuring AP."""
        return postprocess(
            boxes, scores, **{"score_threshold": 0.01, "iou_threshold": 0.6, "image_size": self.image_size, **options}
        )

    def __post_init__(self) -> None:
        scenes = self.scenes
        require(self.data is not None or not (self.split or self.eval_split), "--split and --eval-split need --data")
        require(self.data is None or scenes == SyntheticScenes(), "the --scenes flags cannot go with --data")
        require(self.learning_rate > 0, f"--learning-rate must be above 0, got {self.learning_rate}")
        within(1, 10**9, steps=self.steps, checkpoint_every=self.checkpoint_every)
        require(self.out is not None or not self.resume, "--resume needs --out, the folder of the run")
        within(0, 2**32 - 1, seed=self.seed)
        within(1, 2**16, batch_size=self.batch_size)
        within(4, 4096, width=self.width)
        within(1, 6, levels=self.levels)
        for side in *(self.image_size or ()), *scenes.image_size:
            within(FINEST_STRIDE, MAX_SIDE, image_size=side)
        within(0, 0.9, **{f"augment.{name}": value for name, value in vars(self.augment).items()})
        within(1, 1000, **{"scenes.max_objects": scenes.max_objects})
        within(0, scenes.max_objects, **{"scenes.min_objects": scenes.min_objects})
        within(1e-3, 1, **{"scenes.max_size": scenes.max_size})
        within(1e-3, scenes.max_size, **{"scenes.min_size": scenes.min_size})
        within(1e-3, 1e3, **{"scenes.max_aspect": scenes.max_aspect})
        within(1e-3, scenes.max_aspect, **{"scenes.min_aspect": scenes.min_aspect})
        within(0, 1, **{"scenes.crowding": scenes.crowding, "scenes.noise": scenes.noise})

    def fitted(self, dataset: Dataset | None) -> Self:
        """The recipe with every default chosen, for the training images or else the synthetic scenes."""
        scenes, on_files = self.scenes, dataset is not None
        if dataset is None:
            size = self.image_size or scenes.image_size
            scenes, large = scenes.replace(image_size=size), scenes.max_size * min(size)
        else:
            size = self.image_size or _image_size_for(dataset)
            large = float(np.percentile(object_sizes(dataset, size), 98))
        devices = jax.device_count()
        batch_size = self.batch_size or devices * math.ceil((8 if on_files else 16) / devices)
        require(
            batch_size % devices == 0, f"--batch-size must be a multiple of the {devices} devices, got {batch_size}"
        )
        return dataclasses.replace(
            self,
            steps=self.steps or self.default_steps[on_files],
            batch_size=batch_size,
            image_size=size,
            levels=self.levels or 1 + min(max(math.ceil(math.log2(large / (3 * FINEST_STRIDE))), 0), 4),
            scenes=scenes,
        )


def require(condition: bool, message: str) -> None:
    """Stop with `message` unless the condition holds."""
    if not condition:
        raise UserError(message)


def within(low: float, high: float, **flags: float | None) -> None:
    """Stop unless each flag that was given lies in `low..high`."""
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        require(value is None or low <= value <= high, f"{flag} must be from {low:,} to {high:,}, got {value}")


def letterboxed(dataset: Dataset, image_size: tuple[int, int]) -> list[np.ndarray]:
    """Each image's boxes that can be learnt, as they will be after letterboxing."""
    return [
        sample.boxes[(sample.box_area > 0) & ~sample.crowd] * np.divide(image_size, sample.size).min()
        for sample in dataset.samples
    ]


def object_sizes(dataset: Dataset, image_size: tuple[int, int]) -> np.ndarray:
    """The root of each object's area after letterboxing."""
    boxes = np.concatenate(letterboxed(dataset, image_size))
    return np.sqrt(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1))


def _image_size_for(dataset: Dataset) -> tuple[int, int]:
    shapes = np.array([np.divide(sample.size, max(sample.size)) for sample in dataset.samples])
    shape = np.percentile(shapes, 75, axis=0)
    small = np.percentile(object_sizes(dataset, (1, 1)), 5)
    longer = np.clip(min(_SMALL_OBJECT / small, max(max(sample.size) for sample in dataset.samples)), *_SIDES)
    height, width = (16 * math.ceil(side / 16) for side in shape * 32 * math.ceil(longer / 32))
    return height, width
