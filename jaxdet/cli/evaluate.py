"""`jaxdet evaluate TRUTH DETECTIONS`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jaxdet._text import as_json
from jaxdet.cli.flags import Positional, parse
from jaxdet.cli.terminal import say
from jaxdet.data.read import read_dataset
from jaxdet.data.results import read_detections
from jaxdet.metrics.coco import Coco
from jaxdet.metrics.evaluate import evaluate
from jaxdet.metrics.voc import Voc

PROTOCOLS: dict[str, Coco | Voc] = {
    "coco": Coco(),
    "voc2007": Voc(eleven_point=True, inclusive_pixels=True),
    "voc2012": Voc(inclusive_pixels=True),
}


@dataclass(frozen=True)
class Flags:
    """Score detections against the truth, and explain the result."""

    truth: Positional[Path]
    """A COCO file or folder, a VOC folder or a YOLO folder."""
    detections: Positional[Path]
    """A COCO results file, the devkit's result files, or a folder of YOLO predictions."""
    protocol: Literal["coco", "voc2007", "voc2012"] = "coco"
    """The VOC names mean the devkit's exact rules."""
    split: str | None = None
    """The part of the truth to score against."""
    json: bool = False
    """Print one JSON object in place of the table."""
    plots: Path | None = None
    """A folder for curves.png, confusion.png and errors.png."""


def main(arguments: Sequence[str], started: float) -> None:
    flags = parse(Flags, arguments, "jaxdet evaluate")
    truth = read_dataset(flags.truth, split=flags.split)
    report = evaluate(read_detections(flags.detections, truth), truth, protocol=PROTOCOLS[flags.protocol])
    if flags.plots:
        from jaxdet.plot import plot_confusion, plot_curves, plot_errors

        flags.plots.mkdir(parents=True, exist_ok=True)
        for name, draw in {"curves": plot_curves, "confusion": plot_confusion, "errors": plot_errors}.items():
            draw(report).savefig(flags.plots / f"{name}.png")
    if flags.json:
        print(
            as_json(
                {
                    **report.summary,
                    "per_class": dict(zip(report.class_names, report.per_class["AP"].tolist(), strict=True)),
                }
            )
        )
    else:
        for line in str(report).splitlines():
            say(line)
