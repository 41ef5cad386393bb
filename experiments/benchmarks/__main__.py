"""Check that jaxdet and its peers agree, then time them side by side. Or count what they would cost an accelerator."""

import argparse
import dataclasses
import json
import os
import re
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run only the cases whose names contain one of these")
    parser.add_argument("--for", dest="card", choices=["h100"], help="compile for this card and count, with no timing")
    parser.add_argument("--brief", action="store_true", help="only each function's main cases, under jit on the device")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--list", action="store_true", help="print the names of the cases")
    parser.add_argument("--seconds", type=float, default=1, help="time to spend on each case (default: %(default)s)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures here")
    options = parser.parse_args()
    if options.card:
        os.environ["JAX_PLATFORMS"] = "cpu"  # Before JAX is imported, or it would look for a real card.

    from experiments.benchmarks import runs
    from experiments.benchmarks.cases import CASES

    cases, programs = CASES, list(runs.WHOLE_PROGRAMS)
    if options.brief:
        cases = [dataclasses.replace(case, ways=(), growth={}) for case in CASES if case.usual]
    if options.brief or options.card:
        cases, programs = [case for case in cases if not case.on_host], []
    for pattern in options.patterns:
        if not any(pattern in name for name in [*(case.name for case in cases), *programs]):
            parser.error(f"no case's name contains {pattern!r}; --list prints them")
    wanted = re.compile("|".join(map(re.escape, options.patterns))).search
    cases, programs = [case for case in cases if wanted(case.name)], list(filter(wanted, programs))
    if options.list:
        print(*(case.name for case in cases), *programs, sep="\n")
        return

    if options.card:
        records = runs.counted(cases, with_peers=not options.alone)
    else:
        records = runs.timed(cases, programs, options.seconds, with_peers=not options.alone)
    for record in records:
        if options.json:
            options.json.write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
