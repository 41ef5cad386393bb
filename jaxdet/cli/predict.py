"""`jaxdet predict RUN IMAGES...`."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from jaxdet._errors import UserError
from jaxdet.cli.flags import Positional, parse
from jaxdet.cli.terminal import say
from jaxdet.data.dataset import Dataset
from jaxdet.data.files import SUFFIXES, files_in
from jaxdet.data.images import image_size, load_image
from jaxdet.data.results import write_coco_results
from jaxdet.data.sample import Sample
from jaxdet.plot import plot_boxes
from jaxdet.train.run_folder import load_run, new_folder


@dataclass(frozen=True)
class Flags:
    """Write detections.json, in COCO's results format and the images' own pixels, and a picture of each image."""

    run: Positional[Path]
    """A folder that `jaxdet train` wrote."""
    images: Positional[tuple[Path, ...]]
    """Pictures, or folders of them."""
    out: Path | None = None
    """A new or empty folder. By default, a new one under predictions/."""
    score_threshold: float = 0.25
    """The least score to keep. Use 0 for a file that you mean to evaluate."""
    draw: bool = True
    """Draw the pictures."""


def main(arguments: Sequence[str], started: float) -> None:
    flags = parse(Flags, arguments, "jaxdet predict")
    files = list(
        dict.fromkeys(f for path in flags.images for f in (files_in(path, SUFFIXES) if path.is_dir() else [path]))
    )
    if not files:
        raise UserError("found no pictures to predict on")
    name, uses = collections.Counter(file.stem for file in files).most_common(1)[0]
    if uses > 1:
        raise UserError(f"{uses} pictures are called {name!r}, and results go by name; predict on them separately")
    samples = tuple(Sample.of(file.stem, file, file, image_size(file)) for file in files)
    recipe, class_names, category_ids, model = load_run(flags.run)
    dataset, detect, parts = Dataset(class_names, samples, category_ids), recipe.detector(model), []
    folder = new_folder(flags.out, Path("predictions", recipe.name))

    for batch in dataset.batches(min(8, len(dataset)), image_size=recipe.image_size):
        found = batch.restore(detect(batch.images))
        parts.append(jax.tree.map(lambda leaf, real=batch.mask: leaf[real], found))
    found = jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
    limits = np.tile([sample.size[::-1] for sample in samples], 2)[:, None]
    found = found.replace(
        boxes=np.clip(found.boxes, 0, limits), mask=found.mask & (found.scores >= flags.score_threshold)
    )
    write_coco_results(folder / "detections.json", found, dataset)
    for index, (file, sample) in enumerate(zip(files, samples, strict=True) if flags.draw else ()):
        own = jax.tree.map(lambda leaf, index=index: leaf[index], found)
        plot_boxes(load_image(file, sample.size), own, class_names=class_names).savefig(folder / f"{sample.name}.png")
    say(f"Wrote {found.mask.sum():,} detections in {len(samples):,} images to {folder}")
    if (full := found.truncated & found.mask.all(1)).any():
        say(f"warning: {full.sum()} images had more than the {found.mask.shape[1]} detections that are kept")
