"""A run on disk. docs/training.md describes the format; a change to it needs a new version and a migration."""

import dataclasses
import itertools
import json
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxdet._arrays.record import as_tuples
from jaxdet._extras import needs_extra
from jaxdet._text import as_json
from jaxdet.data.errors import reading
from jaxdet.data.synthetic import SyntheticScenes
from jaxdet.train.augmentation import Augmentation
from jaxdet.train.recipe import Recipe, require
from jaxdet.train.recipes import RECIPES

with needs_extra("train"):
    import orbax.checkpoint as ocp

FORMAT_VERSION = 1


class Run(NamedTuple):
    """A finished run. `recipe.detect(model, images)` gives its detections."""

    recipe: Recipe
    class_names: tuple[str, ...]
    category_ids: tuple[int, ...] | None
    model: Any


def new_folder(chosen: Path | None, default: Path) -> Path:
    """The chosen folder, which must be new or empty; or else the first of `default`, `default-2`... that is new."""
    if chosen is None:
        default.parent.mkdir(exist_ok=True)
        numbered = (default.with_name(f"{default.name}-{number}") for number in itertools.count(2))
        return next(filter(_made, itertools.chain([default], numbered)))
    empty = _made(chosen) or (chosen.is_dir() and not any(chosen.iterdir()))
    require(empty, f"{chosen} already exists and is not an empty folder; choose another --out")
    return chosen


def create_run(recipe: Recipe, class_names: tuple[str, ...], category_ids: tuple[int, ...] | None) -> Path:
    """Claim a folder that holds no earlier run, and write the settings into it."""
    folder = new_folder(recipe.out, Path("runs", recipe.name))
    settings = dataclasses.asdict(recipe) | {"out": folder}
    header = {
        "format_version": FORMAT_VERSION,
        "recipe": recipe.name,
        "class_names": class_names,
        "category_ids": category_ids,
    }
    write_json(folder / "settings.json", header | settings)
    return folder


def write_json(path: Path, values: dict[str, Any]) -> None:
    """Write a new file."""
    with path.open("x", encoding="utf-8") as file:
        file.write(as_json(values, indent=2) + "\n")


def save_weights(folder: Path, model: Any) -> None:
    """Write the weights, each under its path in the model."""
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder.resolve() / "weights", jax.device_get(_by_path(model)))


def load_run(folder: Path | str) -> Run:
    """Open a folder that `jaxdet train` wrote."""
    folder = Path(folder)
    with reading(folder / "settings.json", KeyError, TypeError):
        settings = json.loads((folder / "settings.json").read_bytes())
        if (version := settings.pop("format_version")) > FORMAT_VERSION:
            raise ValueError(f"has format version {version}, and this jaxdet reads up to {FORMAT_VERSION}; upgrade it")
        kind, class_names = RECIPES[settings.pop("recipe")], tuple(settings.pop("class_names"))
        category_ids = as_tuples(settings.pop("category_ids"))
        paths: dict[str, Any] = {name: settings[name] and Path(settings[name]) for name in ("data", "out")}
        scenes = SyntheticScenes(**_tuples(settings.pop("scenes")))
        augment = Augmentation(**settings.pop("augment"))
        recipe = kind(**_tuples(settings) | paths, scenes=scenes, augment=augment)
    shapes = jax.eval_shape(lambda: recipe.build(jax.random.key(0), len(class_names)))
    with reading(folder / "weights", KeyError), ocp.StandardCheckpointer() as checkpointer:
        weights = checkpointer.restore(folder.resolve() / "weights", jax.tree.map(_blank, _by_path(shapes)))
    model = jax.tree.unflatten(jax.tree.structure(shapes), [weights[path] for path in _by_path(shapes)])
    return Run(recipe, class_names, category_ids, jax.device_put(model))


def _made(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        return False
    return True


def _by_path(model: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(model)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def _blank(shape: jax.ShapeDtypeStruct) -> np.ndarray:
    return np.empty(shape.shape, shape.dtype)


def _tuples(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: as_tuples(value) for name, value in settings.items()}
