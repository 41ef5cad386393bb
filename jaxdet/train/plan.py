"""All that decides what a run learns: a recipe, its data and its schedule."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import jax
from jaxtyping import Array

from jaxdet._extras import needs_extra
from jaxdet.data.synthetic import SyntheticScenes
from jaxdet.train.augmentation import Augmentation
from jaxdet.train.recipe import Recipe

with needs_extra("train"):
    from tyro.conf import arg

PATHS = "data", "images"
NO_PREFIX = arg(name="")  # For a field whose own fields are flags: --width, and not --recipe.width.


@dataclass(frozen=True)
class Plan:
    """What to train on, and for how long."""

    recipe: Annotated[Recipe, NO_PREFIX]
    data: Path | None = None
    """A COCO file or folder, or a VOC, YOLO or DOTA folder. By default, synthetic scenes."""
    images: Path | None = None
    """The folder of the pictures, if they are not near the labels."""
    split: str | None = None
    """The split to train on. By default, all images that are not evaluated on."""
    eval_split: str | None = None
    """The split to evaluate on. By default, a fifth of the images is held out."""
    steps: int | None = None
    """How many batches to train on. The default depends on the recipe and the data."""
    seed: int = 0
    """The same seed gives the same run."""
    batch_size: int | None = None
    """Images in a step, over all devices. By default 16 scenes or 8 pictures, rounded up to suit the devices."""
    learning_rate: float | None = None
    """The peak, between a short warm-up and a linear decay. By default 0.006, or 0.012 for YOLOv8 on a backbone."""
    backbone_rate: float = 0.0002
    """The same for a pretrained backbone."""
    frozen_share: float = 0.6
    """The share of the steps, from the first, in which it does not learn at all. Those take under half the time."""
    evaluate_every: int | None = None
    """Steps between scorings of some held-out images, or 0 for none. By default a fifth of the run, and 100 or more."""
    checkpoint_every: int = 1000
    """Steps between checkpoints."""
    scenes: SyntheticScenes = field(default_factory=SyntheticScenes)
    """The synthetic scenes."""
    augment: Augmentation = field(default_factory=Augmentation)
    """What is done to pictures from files."""

    @property
    def frozen_steps(self) -> int:
        """How many steps come before a pretrained backbone starts to learn."""
        return round(self.frozen_share * self.steps) if self.recipe.backbone else 0

    def keys(self, step: Array | int) -> Array:
        """One for each image of a step."""
        of_all_steps = jax.random.split(jax.random.key(self.seed))[1]
        return jax.random.split(jax.random.fold_in(of_all_steps, step), self.batch_size)

    def as_dict(self) -> dict[str, Any]:
        """Its own fields and its recipe's, side by side, with absolute paths."""
        values = dataclasses.asdict(self)
        values |= values.pop("recipe")
        return values | {name: values[name].expanduser().resolve() for name in PATHS if values[name]}

    def flags(self) -> dict[str, Any]:
        """Each flag as it is typed, and its value."""
        named: dict[str, Any] = {}
        for name, value in self.as_dict().items():
            if isinstance(value, dict):
                named |= {f"{name}.{part}": own for part, own in value.items()}
            else:
                named[name] = value
        return {"--" + name.replace("_", "-"): value for name, value in named.items()}
