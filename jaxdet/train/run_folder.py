"""A run on disk. docs/training.md describes the format; a change to it needs a new version and a migration."""

import dataclasses
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxdet._arrays.record import as_tuples
from jaxdet._text import as_json
from jaxdet.data.errors import reading
from jaxdet.data.synthetic import SyntheticScenes
from jaxdet.train.augmentation import Augmentation
from jaxdet.train.recipe import Recipe, require
from jaxdet.train.recipes import RECIPES
from jaxdet.train.recipes.dense import Dense
from jaxdet.train.storage import filled, read_arrays

FORMAT_VERSION = 2
_NOT_STORED = "out", "resume", "cluster"  # They say where and how a command runs, and nothing about the run.


class Settings(NamedTuple):
    """What settings.json holds."""

    recipe: Recipe
    class_names: tuple[str, ...]
    category_ids: tuple[int, ...] | None


class Run(NamedTuple):
    """A finished run. `recipe.detector(model)` maps a batch of images to its detections."""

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
    empty = _made(chosen) or (chosen.is_dir() and all(path.suffix == ".partial" for path in chosen.iterdir()))
    require(empty, f"{chosen} already exists and is not an empty folder; choose another --out")
    return chosen


def write_json(path: Path, values: dict[str, Any]) -> None:
    """Write a file whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(as_json(values, indent=2) + "\n")
    partial.replace(path)


def write_settings(folder: Path, settings: Settings) -> None:
    """Write settings.json."""
    recipe, class_names, category_ids = settings
    flags = {name: value for name, value in dataclasses.asdict(recipe).items() if name not in _NOT_STORED}
    header = {
        "format_version": FORMAT_VERSION,
        "recipe": recipe.name,
        "class_names": class_names,
        "category_ids": category_ids,
    }
    write_json(folder / "settings.json", header | flags | {"data": recipe.data and recipe.data.resolve()})


def read_settings(folder: Path) -> Settings:
    """Read settings.json."""
    with reading(folder / "settings.json", KeyError, TypeError, AttributeError):
        flags = _tuples(json.loads((folder / "settings.json").read_bytes()))
        if (version := flags.pop("format_version")) > FORMAT_VERSION:
            raise ValueError(f"has format version {version}, and this jaxdet reads up to {FORMAT_VERSION}; upgrade it")
        kind = RECIPES[flags.pop("recipe")]
        if version == 1:
            flags |= _implied_by_version_1(kind)
        class_names = flags.pop("class_names")
        category_ids = flags.pop("category_ids")
        flags["data"] = flags["data"] and Path(flags["data"])
        flags["scenes"] = SyntheticScenes(**_tuples(flags["scenes"]))
        flags["augment"] = Augmentation(**flags["augment"])
        return Settings(kind(**flags), class_names, category_ids)


def resumed(given: Recipe, stored: Recipe) -> Recipe:
    """The stored recipe, to be run as `given` says. Other flags may be repeated or left out, but not changed."""
    require(given.name == stored.name, f"{given.out} holds a run of {stored.name}, not of {given.name}")
    given = dataclasses.replace(given, data=given.data and given.data.resolve())
    flags, defaults, before = (dict(_flags(dataclasses.asdict(recipe))) for recipe in (given, type(given)(), stored))
    for name, value in flags.items():
        kept = name.partition(".")[0] in _NOT_STORED or value in (defaults[name], before[name])
        require(kept, f"--{name.replace('_', '-')} was {before[name]} in {given.out}, and cannot change on resuming")
    return dataclasses.replace(stored, **{name: getattr(given, name) for name in _NOT_STORED})


def load_run(folder: Path | str) -> Run:
    """Open a folder that `jaxdet train` wrote."""
    settings, weights = read_settings(Path(folder)), Path(folder, "weights")
    shapes = jax.eval_shape(lambda: settings.recipe.build(jax.random.key(0), len(settings.class_names)))
    return Run(*settings, jax.device_put(filled(shapes, read_arrays(weights), weights)))


def _implied_by_version_1(kind: type[Recipe]) -> dict[str, Any]:
    """The settings that had no flag then."""
    return {"max_detections": 100} | ({"max_aspect": 2} if issubclass(kind, Dense) else {})


def _made(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        return False
    return True


def _flags(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        yield from _flags(value, f"{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def _tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: as_tuples(value) for name, value in values.items()}
