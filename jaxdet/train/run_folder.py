"""A run on disk. docs/training.md describes the format; a change to it needs a new version and a migration."""

import dataclasses
import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxdet._arrays.record import as_tuples
from jaxdet._errors import UserError
from jaxdet._extras import needs_extra
from jaxdet._text import as_json
from jaxdet.data.errors import reading
from jaxdet.data.synthetic import SyntheticScenes
from jaxdet.train.augmentation import Augmentation
from jaxdet.train.limits import check, require
from jaxdet.train.plan import PATHS, Plan
from jaxdet.train.recipe import USUAL_DETECTIONS, Recipe
from jaxdet.train.recipes import RECIPES
from jaxdet.train.recipes.dense import Dense
from jaxdet.train.storage import filled, read_arrays

with needs_extra("train"):
    import filelock

FORMAT_VERSION = 3
_LOCK = ".lock"


class Settings(NamedTuple):
    """What settings.json holds."""

    plan: Plan
    class_names: tuple[str, ...]
    category_ids: tuple[int, ...] | None


class Run(NamedTuple):
    """A finished run. `recipe.detector(model)` maps a batch of images to its detections."""

    recipe: Recipe
    class_names: tuple[str, ...]
    category_ids: tuple[int, ...] | None
    model: Any


def check_unused(folder: Path | None) -> None:
    """Stop if the folder that `--out` names holds anything but what a killed command leaves."""
    if folder is not None and folder.exists():
        empty = folder.is_dir() and all(path.suffix == ".partial" or path.name == _LOCK for path in folder.iterdir())
        require(empty, f"{folder} already exists and is not an empty folder; choose another --out")


def new_folder(chosen: Path | None, default: Path) -> Path:
    """The chosen folder, which must be new or empty; or else the first of `default`, `default-2`... that is new."""
    if chosen is None:
        default.parent.mkdir(exist_ok=True)
        numbered = (default.with_name(f"{default.name}-{number}") for number in itertools.count(2))
        return next(filter(_made, itertools.chain([default], numbered)))
    check_unused(chosen)
    chosen.mkdir(parents=True, exist_ok=True)
    return chosen


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands from writing to a run. The system lifts the lock when its process ends, in whatever way."""
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise UserError(f"another jaxdet train is at work in {folder}; let it finish, or stop it first") from None
    with lock:
        yield


def is_finished(folder: Path) -> bool:
    """metrics.json is written last."""
    return (folder / "metrics.json").exists()


def write_json(path: Path, values: dict[str, Any]) -> None:
    """Write a file whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(as_json(values, indent=2) + "\n")
    partial.replace(path)


def write_settings(folder: Path, settings: Settings) -> None:
    """Write settings.json."""
    plan, class_names, category_ids = settings
    header = {
        "format_version": FORMAT_VERSION,
        "recipe": plan.recipe.name,
        "class_names": class_names,
        "category_ids": category_ids,
    }
    write_json(folder / "settings.json", header | plan.as_dict())


def read_settings(folder: Path) -> Settings:
    """Read settings.json, of any format so far."""
    require((folder / "settings.json").exists(), f"{folder} holds no run of jaxdet train: it has no settings.json")
    with reading(folder / "settings.json", KeyError, TypeError, AttributeError):
        flags = _tuples(json.loads((folder / "settings.json").read_bytes()))
        if (version := flags.pop("format_version")) > FORMAT_VERSION:
            raise ValueError(f"has format version {version}, and this jaxdet reads up to {FORMAT_VERSION}; upgrade it")
        kind = RECIPES[flags.pop("recipe")]
        if version == 1:  # These had no flags, and were always so.
            flags |= {"leak": 0.0, "max_aspect": 2} if issubclass(kind, Dense) else {"leak": 0.0}
        if version < 3:
            flags |= {"tile_zoom": 0.0, "tile_overlap": 0}
        class_names = flags.pop("class_names")
        category_ids = flags.pop("category_ids")
        flags |= {name: Path(flags[name]) for name in PATHS if flags.get(name)}
        flags["scenes"] = SyntheticScenes(**_tuples(flags["scenes"]))
        flags["augment"] = Augmentation(**flags["augment"])
        of_recipe = {field.name: flags.pop(field.name) for field in dataclasses.fields(kind) if field.name in flags}
        plan = Plan(kind(**of_recipe), **flags)
        check(plan)
        return Settings(plan, class_names, category_ids)


def load_run(folder: Path | str) -> Run:
    """Open a folder that `jaxdet train` wrote."""
    plan, class_names, category_ids = read_settings(Path(folder))
    recipe, weights = plan.recipe, Path(folder, "weights")
    has_weights = weights.exists() or is_finished(Path(folder))
    require(has_weights, f"{folder} has not finished; go on with jaxdet train {recipe.name} --out {folder} --resume")
    recipe = dataclasses.replace(recipe, max_detections=recipe.max_detections or USUAL_DETECTIONS)  # Format 1 has none.
    shapes = jax.eval_shape(lambda: recipe.build(jax.random.key(0), len(class_names)))
    return Run(recipe, class_names, category_ids, jax.device_put(filled(shapes, read_arrays(weights), weights)))


def _made(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        return False
    return True


def _tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: as_tuples(value) for name, value in values.items()}
