"""Check that jaxdet and its peers agree, then time them side by side."""

import argparse
import dataclasses
import json
from pathlib import Path

import jax

from experiments.benchmarks import report
from experiments.benchmarks.cases import CASES
from experiments.benchmarks.harness import measure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run only the cases whose names contain one of these")
    parser.add_argument("--on-device", action="store_true", help="leave out the cases that run on the host")
    parser.add_argument("--list", action="store_true", help="print the names of the cases")
    parser.add_argument("--seconds", type=float, default=4, help="time to spend on each case (default: %(default)s)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the JSON here, not after the table")
    options = parser.parse_args()
    for pattern in options.patterns:
        if not any(pattern in case.name for case in CASES):
            parser.error(f"no case's name contains {pattern!r}; --list prints them")
    cases = [case for case in CASES if any(pattern in case.name for pattern in options.patterns or [""])]
    cases = [case for case in cases if not (options.on_device and case.on_host)]
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return

    jax.config.update("jax_enable_compilation_cache", False)  # Compile times are for a cold start.
    record: dict = {"machine": report.machine(), "results": [], "disagreements": []}
    print(", ".join(f"{key} {value}" for key, value in record["machine"].items()), report.HEADER, sep="\n\n")
    for case in cases:
        try:
            result = measure(case, options.seconds)
        except AssertionError as error:
            record["disagreements"].append(str(error))
            print(f"| {case.name} | not timed, since a peer disagrees | | | | | | |", flush=True)
        else:
            record["results"].append(dataclasses.asdict(result))
            print(report.rows(result), flush=True)
        if options.json:  # After every case, so that a run cut short keeps its figures.
            options.json.write_text(json.dumps(record) + "\n")
    if not options.json:
        print("\n" + json.dumps(record))
    if record["disagreements"]:
        raise SystemExit("\n".join(record["disagreements"]))


if __name__ == "__main__":
    main()
