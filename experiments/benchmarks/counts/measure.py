"""One case's counts for an H100."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from experiments.benchmarks.case import Case
from experiments.benchmarks.counts.card import compiled_for_h100
from experiments.benchmarks.counts.peers import count_pytorch
from experiments.benchmarks.counts.program import steps
from experiments.benchmarks.counts.trips import NAME, mean_trips, named_loops

COLUMNS = (
    "Case",
    "Waits",
    "Launches",
    "Moved (MB)",
    "Floor (MB)",
    "Longest sort",
    "Temp. (MB)",
    "PyTorch peer",
    "Its waits",
    "Its operations",
    "Moved (MB)",
)


@dataclass
class Counts:
    """Sizes are in bytes. The `floor` is that of the inputs and outputs, and `peer` a name and its `PeerCounts`."""

    case: str
    waits: int
    launches: int
    moved: int
    floor: int
    longest_sort: int
    temporary: int
    peer: tuple[str, int, int, int] | None = None

    def cells(self) -> list[str]:
        """One row of the table."""
        ours = self.waits, self.launches, self.moved / 1e6, self.floor / 1e6, self.longest_sort, self.temporary / 1e6
        name, operations, waits, moved = self.peer or ("", 0, 0, 0)
        theirs = map(_figure, (waits, operations, moved / 1e6)) if self.peer else [""] * 3
        return [self.case, *map(_figure, ours), name, *theirs]


def count(name: str, function: Callable[..., Any], *inputs: Any) -> Counts:
    """Compile `function` for the card and, only if a loop's trips depend on the data, run it here."""
    with named_loops():
        program = compiled_for_h100(function, *inputs)
    trips = cache(lambda: mean_trips(function, *inputs))
    done = steps(program.as_text(), lambda loop: trips().get(re.findall(NAME, loop.attributes)[-1], 0))
    memory = program.memory_analysis()
    return Counts(
        name,
        waits=round(sum(step.times for step in done if step.is_wait)),
        launches=round(sum(step.times for step in done if not step.is_wait)),
        moved=round(sum(step.times * step.moved for step in done)),
        floor=memory.argument_size_in_bytes + memory.output_size_in_bytes,
        longest_sort=max((step.sorted for step in done), default=0),
        temporary=memory.temp_size_in_bytes,
    )


def count_case(case: Case, *, with_peers: bool = True) -> Counts:
    """Beside the first of its peers that is installed and runs in PyTorch."""
    inputs = case.draw(np.random.default_rng(1))
    counts = count(case.name, case.ours, *inputs)
    for peer in case.peers if with_peers else ():
        try:
            theirs = count_pytorch(peer.prepare(*inputs))
        except ModuleNotFoundError:
            continue
        if theirs.operations:
            counts.peer = peer.name, *theirs
            break
    return counts


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 or number == int(number) else f"{number:.1f}"
