"""Seconds for each command, as a process of its own."""

import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from experiments.benchmarks.cases.evaluation import stored
from experiments.benchmarks.harness import seconds_for

_IMPORT = """
import time, jax, optax
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def measure() -> dict[str, float]:
    """Medians of five runs, but for training and predicting."""
    from PIL import Image

    truth, results = stored()[1]
    with tempfile.TemporaryDirectory() as folder:
        pictures = Path(folder, "pictures")
        pictures.mkdir()
        for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(32, 480, 640, 3), dtype=np.uint8)):
            Image.fromarray(pixels).save(pictures / f"{number}.jpg")

        def run(*command: object) -> str:
            return subprocess.run(
                list(map(str, command)), cwd=folder, check=True, capture_output=True, text=True
            ).stdout

        def jaxdet(*arguments: object, runs: int = 5) -> float:
            command = partial(run, Path(sys.executable).with_name("jaxdet"), *arguments)
            return statistics.median(seconds_for(command) for _ in range(runs))

        def imported(statement: str) -> float:
            return statistics.median(float(run(sys.executable, "-c", _IMPORT.format(statement))) for _ in range(5))

        return {
            **{f"`{line}`, after jax and optax": imported(line) for line in ("import jaxdet", "from jaxdet import *")},
            "`jaxdet --help`": jaxdet("--help"),
            "`jaxdet train --help`": jaxdet("train", "--help"),
            "`jaxdet inspect`, 5,000 images": jaxdet("inspect", truth),
            "`jaxdet evaluate`, 500,000 detections": jaxdet("evaluate", truth, results),
            "`jaxdet train yolov1`": jaxdet("train", "yolov1", runs=1),
            "`jaxdet predict`, 32 pictures": jaxdet("predict", "runs/yolov1", pictures, runs=1),
        }
