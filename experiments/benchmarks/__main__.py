"""Check that jaxdet and its peers agree, then time them side by side."""

import argparse
import dataclasses
import json
import re
from pathlib import Path

import jax

from experiments.benchmarks import commands, recipes, report
from experiments.benchmarks.cases import CASES
from experiments.benchmarks.harness import measure
from experiments.pages import line, table

WHOLE_PROGRAMS = {"commands": commands.measure, "recipes": recipes.measure}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run only the cases whose names contain one of these")
    parser.add_argument("--brief", action="store_true", help="only each function's main cases, under jit on the device")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--list", action="store_true", help="print the names of the cases")
    parser.add_argument("--seconds", type=float, default=1, help="time to spend on each case (default: %(default)s)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures here")
    options = parser.parse_args()
    cases, programs = CASES, list(WHOLE_PROGRAMS)
    if options.brief:
        cases = [dataclasses.replace(case, ways=(), growth={}) for case in CASES if case.usual and not case.on_host]
        programs = []
    for pattern in options.patterns:
        if not any(pattern in name for name in [*(case.name for case in cases), *programs]):
            parser.error(f"no case's name contains {pattern!r}; --list prints them")
    wanted = re.compile("|".join(map(re.escape, options.patterns))).search
    cases, programs = [case for case in cases if wanted(case.name)], list(filter(wanted, programs))
    if options.list:
        print(*(case.name for case in cases), *programs, sep="\n")
        return

    jax.config.update("jax_enable_compilation_cache", False)  # Compile times are for a cold start.
    record: dict = {"machine": report.machine(), "results": [], "disagreements": []}
    print(
        ", ".join(f"{key} {value}" for key, value in record["machine"].items()),
        table(report.COLUMNS, []),
        sep="\n\n",
    )

    def save() -> None:
        """After every case, so that a run cut short keeps its figures."""
        if options.json:
            options.json.write_text(json.dumps(record) + "\n")

    results = []
    for case in cases:
        try:
            results.append(measure(case, options.seconds, with_peers=not options.alone))
        except AssertionError as error:
            record["disagreements"].append(str(error))
            print(f"| {case.name} | not timed, since a peer disagrees |", flush=True)
        else:
            record["results"].append(dataclasses.asdict(results[-1]))
            print(line(report.cells(results[-1])), flush=True)
        save()
    for name in programs:
        record[name] = WHOLE_PROGRAMS[name]()
        save()
    others = [table for name, table in report.tables(record).items() if name != "functions"]
    print("", *others, report.gaps(results), sep="\n\n")
    if record["disagreements"]:
        raise SystemExit("\n".join(record["disagreements"]))


if __name__ == "__main__":
    main()
