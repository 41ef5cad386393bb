"""What must be as it was for a run to go on."""

from pathlib import Path

import jax

from jaxdet.train.checkpoints import Checkpoints
from jaxdet.train.devices import from_all
from jaxdet.train.limits import require
from jaxdet.train.plan import Plan
from jaxdet.train.sources import Source
from jaxdet.train.step import examples, replayed

_REPLAYED_STEPS = 20


def check_same_flags(given: Plan, stored: Plan, folder: Path) -> None:
    """`given` has the stored value of every flag that was left out. The others may be repeated, but not changed."""
    for (flag, before), value in zip(stored.flags().items(), given.flags().values(), strict=True):
        was = "not given" if before is None else before
        require(value == before, f"{flag} was {was} in {folder}, and cannot change on resuming")


def check_against_log(source: Source, checkpoints: Checkpoints) -> None:
    """For a run that did not record its split: its first batches must still hold as many objects as its log says."""
    if (saved := checkpoints.latest()) is None:
        return
    logged = saved["log.objects"][:_REPLAYED_STEPS]
    count = jax.jit(lambda keys, fed: examples(source, keys, fed)[1].countable.sum())
    batches = zip(logged, replayed(source), strict=False)
    misses = sum(from_all([count(*batch)]).sum() != objects for objects, batch in batches)
    # On another machine, rounding may now and then decide whether an object at the edge stays in view.
    require(
        misses <= len(logged) // 10,
        f"{source.plan.data} no longer gives the batches that the run began with; put it back, or start a new run",
    )
