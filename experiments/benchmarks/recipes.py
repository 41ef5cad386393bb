"""Where the time of each recipe's training step goes, by XLA's profiler."""

import collections
import re
import statistics
import tempfile
from pathlib import Path

import jax
from jax.sharding import PartitionSpec as P

import jaxdet
from experiments.benchmarks.harness import seconds_for

STEPS = 20


def measure() -> dict[str, dict[str, float]]:
    """For each recipe that is installed: a step's milliseconds, and the shares of jaxdet and of drawing the scenes."""
    from jaxdet.train.recipes import RECIPES

    figures = {}
    for name, recipe in RECIPES.items():
        try:
            figures[name] = _profile(recipe())
        except ImportError as error:
            print(f"{name}: {error}")
    return figures


def _profile(recipe):
    from jaxdet.train.devices import AXIS, data_mesh, placed
    from jaxdet.train.plan import Plan
    from jaxdet.train.pool import prepared
    from jaxdet.train.sources import open_source
    from jaxdet.train.step import first_state, step_for

    source, mesh = prepared(open_source(Plan(recipe))), data_mesh()
    state = placed(jax.jit(lambda: first_state(source))(), mesh, P())
    fed = placed(next(source.feed(0)), mesh, P(AXIS))
    program = step_for(source, mesh).lower(state, fed).compile()

    def step():
        nonlocal state
        state, _ = jax.block_until_ready(program(state, fed))

    ms = 1e3 * statistics.median(seconds_for(step) for _ in range(STEPS))
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            for _ in range(STEPS):
                step()
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    owners, spent = _owners(program.as_text()), collections.Counter()
    for event in (event for plane in trace.planes for line in plane.lines for event in line.events):
        if event.name in owners:
            spent[owners[event.name]] += event.duration_ns
    return {"ms": ms, **{owner: spent[owner] / spent.total() for owner in ("jaxdet", "scenes")}}


def _owners(program):
    """Whose each kernel is. Loops and branches are left out, since their kernels are counted."""
    owners = {}
    for kernel, definition in re.findall(r"%([\w.\-]+) = (.*)", program):
        if not re.search(r" (while|conditional)\(", definition):
            callers = set(re.findall(r"jit\((\w+)\)", definition))
            in_library = callers & {*jaxdet.__all__, "_total"} - {"box_area"}  # Painting a scene calls that too.
            owners[kernel] = "jaxdet" if in_library else "scenes" if "__call__" in callers else "network"
    return owners
