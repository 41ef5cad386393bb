"""The benchmark's tables, and the machine that it ran on."""

import os
import platform
import statistics
from importlib import metadata
from pathlib import Path

import jax

from experiments.benchmarks.harness import Result
from experiments.benchmarks.ways import WAYS
from experiments.pages import table

PACKAGES = (
    "jax",
    "jaxlib",
    "torch",
    "torchvision",
    "powerboxes",
    "scipy",
    "optax",
    "transformers",
    "ultralytics",
    "hotcoco",
    "pycocotools",
    "ensemble-boxes",
)
NOISE_MS = 0.2  # A shorter call is mostly dispatch, so it is not ranked.
COLUMNS = (
    "Case",
    "`jit`",
    "Plain",
    "`vmap`",
    "`grad`",
    "Floor",
    "Fastest peer",
    "Its time",
    "Ratio",
    "Compile (s)",
    "Temp. (MB)",
)
MAIN_CASES = (  # Those that a user would choose a library by.
    "yolo_v8_loss and gradient",
    "yolo26_loss and gradient",
    "yolo_v1_loss and gradient",
    "ssd_loss and gradient",
    "retinanet_loss and gradient",
    "fcos_loss and gradient",
    "rpn_loss and gradient",
    "fast_rcnn_loss and gradient",
    "detr_loss and gradient",
    "rt_detr_loss and gradient",
    "d_fine_loss and gradient",
    "mask_rcnn_loss and gradient",
    "yolo_mask_loss with YOLOv8's and gradient",
    "yolo_obb_loss and gradient",
    "iou_matrix 2,000×2,000",
    "linear_assignment 16×100×300",
    "nms 5,000",
    "postprocess 16×8,400×80",
    "roi_align and gradient, 512 boxes on 50×50×256",
    "evaluate, from arrays",
)


def machine() -> dict[str, object]:
    """What a reader needs to compare figures."""
    installed = {distribution.name: distribution.version for distribution in metadata.distributions()}
    return {
        "device": jax.devices()[0].device_kind,
        "processor": _processor(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        **{name: installed[name] for name in PACKAGES if name in installed},
    }


def cells(result: Result) -> list[str]:
    """One row of the table. A ratio under 2 is bold."""
    times = [_figure(result.ours[way]) if way in result.ours else "" for way in ("jit", *WAYS, "floor")]
    peer = ["; ".join(f"{name}: {reason}" for name, reason in result.missing.items()), "", ""]
    if result.peers:
        name, bold = min(result.peers, key=result.peers.get), "**" * (result.ratio < 2)
        peer = [name, _figure(result.peers[name]), f"{bold}{result.ratio:.1f}×{bold}"]
    return [
        result.case,
        *times,
        *peer,
        f"{result.compile_s:.1f}" if result.compile_s else "",
        f"{result.temporary_mb:.0f}",
    ]


def main_table(rows: list[list[str]]) -> str:
    """The main cases among rows of `cells`, with only the columns that set us beside the peer."""
    places = [COLUMNS.index(name) for name in ("Case", "`jit`", "Fastest peer", "Its time", "Ratio")]
    chosen = [row for name in MAIN_CASES for row in rows if row[0] == name]
    header, *body = ([row[place] for place in places] for row in [COLUMNS, *chosen])
    return table(header, body)


def compared(results: list[Result]) -> list[Result]:
    """The rows that have a peer and are long enough to rank, worst first."""
    ranked = [result for result in results if result.peers and result.ours["jit"] > NOISE_MS]
    return sorted(ranked, key=lambda result: result.ratio)


def gaps(results: list[Result]) -> str:
    """The mean ratio, and where to look for speed first."""
    ranked = compared(results)
    floored = [result for result in results if "floor" in result.ours and result.ours["jit"] > NOISE_MS]
    over = sorted(((result.ours["jit"] / result.ours["floor"], result.case) for result in floored), reverse=True)
    lines = [f"{result.ratio:7.1f}× its peer: {result.case}" for result in ranked if result.ratio < 2]
    lines += [f"{gap:7.0f}× its floor: {case}" for gap, case in over[:10]]
    if ranked:
        lines.append(
            f"Geometric mean of {len(ranked)} ratios: {statistics.geometric_mean(r.ratio for r in ranked):.1f}×"
        )
    return "\n".join(lines)


def tables(record: dict, other: dict | None = None) -> dict[str, str]:
    """The Markdown for a run. `other` is one on another version of JAX, whose `jit` times get a column."""
    results = [Result(**result) for result in record["results"]]
    columns, rows = COLUMNS, list(map(cells, results))
    if other:
        times = {result["case"]: _figure(result["ours"]["jit"]) for result in other["results"]}
        columns = (*columns[:2], f"On {other['machine']['jax']}", *columns[2:])
        rows = [[*row[:2], times.get(row[0], ""), *row[2:]] for row in rows]
    kinds = tuple(dict.fromkeys(kind for result in results for kind in result.growth))
    growth = [
        [
            result.case,
            *("{:.1f}, {:.1f}".format(*result.growth[kind]) if kind in result.growth else "" for kind in kinds),
        ]
        for result in results
        if result.growth
    ]
    commands = [[name, f"{seconds:.2f}"] for name, seconds in record.get("commands", {}).items()]
    recipes = [
        [f"`{name}`", f"{own['ms']:.1f}", f"{own['jaxdet']:.0%}", f"{own['scenes']:.0%}"]
        for name, own in record.get("recipes", {}).items()
    ]
    parts = {
        "functions": (columns, rows),
        "growth": (("Ten times the", *kinds), growth),
        "commands": (("Command", "Seconds"), commands),
        "recipes": (("Recipe", "Step (ms)", "In jaxdet", "Drawing scenes"), recipes),
    }
    return {name: table(*part) for name, part in parts.items() if part[1]}


def _figure(ms: float) -> str:
    return f"{ms:.3g}" if ms < 100 else f"{ms:,.0f}"


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.processor())
