"""Put a run's tables into the manual: times, with their chart, or the counts of `--for h100`."""

import argparse
import json
from pathlib import Path

from experiments.benchmarks.chart import chart
from experiments.benchmarks.counts.measure import COLUMNS, Counts
from experiments.benchmarks.harness import Result
from experiments.benchmarks.report import cells, gaps, main_table, tables
from experiments.pages import DOCS, fill, table


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks.publish", description=__doc__)
    parser.add_argument("run", type=Path, help="the JSON of a whole run")
    parser.add_argument("other", type=Path, nargs="?", help="that of a run on another version of JAX")
    record, other = (path and json.loads(path.read_text()) for path in vars(parser.parse_args()).values())
    if "counts" in record:
        fill("accelerators.md", {"counts": table(COLUMNS, [Counts(**own).cells() for own in record["counts"]])})
        return
    results = [Result(**result) for result in record["results"]]
    fill("benchmarks.md", tables(record, other))
    fill("performance.md", {"main": main_table(list(map(cells, results)))})
    chart(results).savefig(DOCS / "images" / "performance.png", dpi=110)
    print(gaps(results))


if __name__ == "__main__":
    main()
