"""The benchmark's table, and the machine that it ran on."""

import os
import platform
from importlib import metadata
from pathlib import Path

import jax

from experiments.benchmarks.harness import Result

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
)
HEADER = (
    "| Case | jaxdet (ms) | Peer | Peer (ms) | Ratio | Target | Compile (s) | Temporary (MB) |\n"
    "| --- | ---: | --- | ---: | ---: | --- | ---: | ---: |"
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


def rows(result: Result) -> str:
    """Markdown rows, one for each peer."""
    peers = [
        f"{row['peer']} | {_figure(row['ms'])} | {row['ratio']:.1f}× | {row['target']:g}×"
        + (" **missed**" if row["ratio"] < row["target"] else "")
        for row in result.peers
    ]
    peers += [f"{name}: {reason} | | |" for name, reason in result.missing.items()]
    first, *others = peers or ["none | | |"]
    lines = [f"| {result.case} | {_figure(result.ms)} | {first} | {result.compile_s:.2f} | {result.temporary_mb:.1f} |"]
    return "\n".join(lines + [f"| | | {peer} | | |" for peer in others])


def _figure(ms: float) -> str:
    return f"{ms:.3g}" if ms < 100 else f"{ms:,.0f}"


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.processor())
