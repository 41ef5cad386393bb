"""What every recipe has: the flags of `jaxdet train`, and the methods that the one loop calls."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

import jax
from jaxtyping import Array

from jaxdet._errors import UserError
from jaxdet.data.batches import Batch
from jaxdet.data.synthetic import SyntheticScenes
from jaxdet.structures.detections import Detections
from jaxdet.structures.loss import Loss
from jaxdet.structures.truth import GroundTruth
from jaxdet.suppression.postprocess import postprocess
from jaxdet.train.augmentation import Augmentation
from jaxdet.train.devices import Cluster
from jaxdet.train.networks import FINEST_STRIDE

MAX_SIDE = 4096
MAX_PROPOSALS = 4096
USUAL_DETECTIONS, MAX_DETECTIONS = 100, 20_000
SURE = 0.25  # The score from which a detection is worth showing.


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
    """A detector and how to train it. `defaults.fitted` turns each `None` into a value that suits the data."""

    name: ClassVar[str]
    default_steps: ClassVar[tuple[int, int]] = 3000, 3000  # On synthetic scenes, and on files.

    data: Path | None = None
    """A COCO file or folder, a VOC folder or a YOLO folder. By default, synthetic scenes."""
    images: Path | None = None
    """The folder of the pictures, if they are not near the labels."""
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
    """Levels of the feature pyramid, from stride 8 up. By default, enough to see the objects of every class whole."""
    max_detections: int | None = None
    """The most that are kept for an image. By default 100, or twice the objects of the fullest image."""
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

    @property
    def guesses(self) -> tuple[int, str] | None:
        """How many boxes the detector weighs for an image and what they are called, if the data sets that number."""
        return None

    def select(self, boxes: Array, scores: Array, **options: Any) -> Detections:
        """`postprocess`, with a threshold low enough for measuring AP."""
        usual = {"score_threshold": 0.01, "iou_threshold": 0.6, "max_detections": self.max_detections}
        return postprocess(boxes, scores, image_size=self.image_size, **(usual | options))

    def __post_init__(self) -> None:
        scenes = self.scenes
        about_files = self.images or self.split or self.eval_split
        require(self.data is not None or not about_files, "--images, --split and --eval-split need --data")
        require(self.data is None or scenes == SyntheticScenes(), "the --scenes flags cannot go with --data")
        require(self.learning_rate > 0, f"--learning-rate must be above 0, got {self.learning_rate}")
        within(1, 10**9, steps=self.steps, checkpoint_every=self.checkpoint_every)
        require(self.out is not None or not self.resume, "--resume needs --out, the folder of the run")
        within(0, 2**32 - 1, seed=self.seed)
        within(1, 2**16, batch_size=self.batch_size)
        within(4, 4096, width=self.width)
        within(1, 9, levels=self.levels)
        within(1, MAX_DETECTIONS, max_detections=self.max_detections)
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


def require(condition: bool, message: str) -> None:
    """Stop with `message` unless the condition holds."""
    if not condition:
        raise UserError(message)


def within(low: float, high: float, **flags: float | None) -> None:
    """Stop unless each flag that was given lies in `low..high`."""
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        require(value is None or low <= value <= high, f"{flag} must be from {low:,} to {high:,}, got {value}")
