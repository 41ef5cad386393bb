"""A run over many cases. Each prints its table, and yields its record after every case, in case it is cut short."""

import dataclasses
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

import jax

from experiments.benchmarks import commands, recipes, report
from experiments.benchmarks.case import Case
from experiments.benchmarks.counts import measure as counts
from experiments.benchmarks.harness import measure
from experiments.pages import line, table

WHOLE_PROGRAMS = {"commands": commands.measure, "recipes": recipes.measure}


def timed(cases: Sequence[Case], programs: Sequence[str], seconds: float, *, with_peers: bool) -> Iterator[dict]:
    """Times on this machine's device."""
    record, results = _begun(report.COLUMNS, results=[], disagreements=[]), []
    for case in cases:
        try:
            results.append(measure(case, seconds, with_peers=with_peers))
        except AssertionError as error:
            record["disagreements"].append(str(error))
            print(f"| {case.name} | not timed, since a peer disagrees |", flush=True)
        else:
            record["results"].append(dataclasses.asdict(results[-1]))
            print(line(report.cells(results[-1])), flush=True)
        yield record
    for name in programs:
        record[name] = WHOLE_PROGRAMS[name]()
        yield record
    others = [table for name, table in report.tables(record).items() if name != "functions"]
    print("", *others, report.gaps(results), sep="\n\n")
    if record["disagreements"]:
        raise SystemExit("\n".join(record["disagreements"]))


def counted(cases: Sequence[Case], *, with_peers: bool) -> Iterator[dict]:
    """Counts for an H100."""
    if not find_spec("jax_cuda13_plugin"):
        raise SystemExit('--for h100 needs XLA\'s GPU compiler: pip install ".[cuda-compiler]"')
    record = _begun(counts.COLUMNS, counts=[])
    for case in cases:
        own = counts.count_case(case, with_peers=with_peers)
        record["counts"].append(dataclasses.asdict(own))
        print(line(own.cells()), flush=True)
        yield record


def _begun(columns: Sequence[str], **lists: list) -> dict:
    jax.config.update("jax_enable_compilation_cache", False)  # Compile times are for a cold start.
    machine = report.machine()
    print(", ".join(f"{key} {value}" for key, value in machine.items()), table(columns, []), sep="\n\n")
    return {"machine": machine, **lists}
