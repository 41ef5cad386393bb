"""What must be as it was for a run to go on: its flags, its classes and its data."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax

from jaxdet.train.checkpoints import Checkpoints
from jaxdet.train.devices import from_all, own_rows
from jaxdet.train.recipe import Recipe, Source, require
from jaxdet.train.run_folder import NOT_STORED, PATHS
from jaxdet.train.step import examples

_REPLAYED_STEPS = 20


def check_same_flags(given: Recipe, stored: Recipe) -> None:
    """`given` has the stored value of every flag that was left out. The others may be repeated, but not changed."""
    before = dict(_flags(dataclasses.asdict(stored)))
    for name, value in _flags(dataclasses.asdict(given)):
        if name in PATHS:
            value, before[name] = (path and path.expanduser().resolve() for path in (value, before[name]))
        flag, was = "--" + name.replace("_", "-"), "not given" if before[name] is None else before[name]
        same = name.partition(".")[0] in NOT_STORED or value == before[name]
        require(same, f"{flag} was {was} in {given.out}, and cannot change on resuming")


def check_against_log(recipe: Recipe, source: Source, checkpoints: Checkpoints) -> None:
    """For a run that did not record its split: its first batches must still hold as many objects as its log says."""
    if (saved := checkpoints.latest()) is None:
        return
    logged, rows, misses = saved["log.objects"][:_REPLAYED_STEPS], own_rows(recipe.batch_size), 0
    count = jax.jit(lambda keys, fed: examples(source, keys, fed)[1].countable.sum())
    for step, (objects, fed) in enumerate(zip(logged, source.feed(0), strict=False)):
        misses += from_all([count(recipe.keys(step)[rows], fed)]).sum() != objects
    # On another machine, rounding may now and then decide whether an object at the edge stays in view.
    require(
        misses <= len(logged) // 10,
        f"{recipe.data} no longer gives the batches that the run began with; put it back as it was, or start a new run",
    )


def _flags(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        yield from _flags(value, f"{name}.") if isinstance(value, dict) else [(prefix + name, value)]
