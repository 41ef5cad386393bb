"""Run the device tests and the benchmark's main cases on this machine's accelerator, within a time limit.

It installs nothing and runs from the checkout. Peers that are absent are named and passed over.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parent.parent
GRACE = 20  # Seconds for a part that is out of time to stop.
TESTS = [
    "boxes",
    "suppression",
    "matchers",
    "solvers",
    "roi",
    "losses",
    "supervision",
    "detectors",
    "test_samplers.py",
    "test_contract.py",
]
CASES = [
    "_loss and gradient",
    "nms ",
    "postprocess 16",
    "linear_assignment 16×100×300",
    "MaxIoUMatcher",
    "TaskAlignedMatcher",
    "roi_align",
]


def run(arguments: list[str], seconds: float) -> int | str:
    """The exit status of a Python module."""
    # Tests compare with float64 references, which needs products in full float32.
    precision = {"JAX_DEFAULT_MATMUL_PRECISION": "highest"} if arguments[0] == "pytest" else {}
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | precision
    with subprocess.Popen([sys.executable, "-m", *arguments], cwd=ROOT, env=environment) as process:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(seconds)
        process.send_signal(signal.SIGINT)  # So that pytest still reports what it ran.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GRACE)
        process.kill()
    return "out of time"


def outcomes(report: Path) -> dict:
    cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    failed = [case.get("name") for case in cases if {part.tag for part in case} & {"failure", "error"}]
    return {"run": len(cases), "failed": failed}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.gpu_check", description=__doc__)
    parser.add_argument("json", type=Path, help="the file to write")
    parser.add_argument("--seconds", type=float, default=560, help="for both parts (default: %(default)s)")
    options, start = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        tests, figures = Path(folder, "tests.xml"), Path(folder, "benchmark.json")
        selection = [f"--junitxml={tests}", *(f"tests/{name}" for name in TESTS)]
        result = {"tests": {"status": run(["pytest", "-q", *selection], 0.45 * options.seconds), **outcomes(tests)}}
        left = options.seconds - (time.monotonic() - start)
        status = run(["experiments.benchmarks", "--brief", "--json", str(figures), *CASES], left)
        result["benchmark"] = {"status": status, **(json.loads(figures.read_text()) if figures.exists() else {})}
    options.json.write_text(json.dumps(result, indent=1) + "\n")
    return int(any(part["status"] != 0 for part in result.values()))


if __name__ == "__main__":
    sys.exit(main())
