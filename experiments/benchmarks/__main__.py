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
    parser.add_argument("--list", action="store_true", help="print the names of the cases")
    parser.add_argument("--seconds", type=float, default=4, help="time to spend on each case (default: %(default)s)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the JSON here, not after the table")
    options = parser.parse_args()
    for pattern in options.patterns:
        if not any(pattern in case.name for case in CASES):
            parser.error(f"no case's name contains {pattern!r}; --list prints them")
    cases = [case for case in CASES if any(pattern in case.name for pattern in options.patterns or [""])]
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return

    jax.config.update("jax_enable_compilation_cache", False)  # Compile times are for a cold start.
    machine, results = report.machine(), []
    print(", ".join(f"{key} {value}" for key, value in machine.items()), report.HEADER, sep="\n\n")
    for case in cases:
        results.append(measure(case, options.seconds))
        print(report.rows(results[-1]), flush=True)
    text = json.dumps({"machine": machine, "results": [dataclasses.asdict(result) for result in results]})
    if options.json:
        options.json.write_text(text + "\n")
    else:
        print("\n" + text)


if __name__ == "__main__":
    main()
