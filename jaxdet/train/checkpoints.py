"""A run's periodic saves, from which it can resume."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxdet.train.storage import read_arrays, write_arrays

_KEPT = 2


@dataclass(frozen=True)
class Checkpoints:
    """The folder `checkpoints/`, which holds the last two, each named for its step."""

    run: Path

    @property
    def folders(self) -> list[Path]:
        """Oldest first."""
        return sorted(
            (path for path in self.run.glob("checkpoints/*") if path.name.isdecimal()), key=lambda path: int(path.name)
        )

    @property
    def step(self) -> int:
        """That of the newest, or 0."""
        return max((int(folder.name) for folder in self.folders), default=0)

    def save(self, step: int, arrays: dict[str, Any]) -> None:
        """Earlier ones go only once this one is whole, and with them whatever a failed or killed save left."""
        write_arrays(self.run / "checkpoints" / str(step), arrays)
        for folder in [*self.folders[:-_KEPT], *self.run.glob("checkpoints/.*.partial")]:
            shutil.rmtree(folder)

    def latest(self) -> dict[str, np.ndarray] | None:
        """The newest one's arrays, if there is one."""
        if not self.folders:
            return None
        *earlier, newest = self.folders
        return read_arrays(newest, f"; delete it to resume from step {earlier[-1].name if earlier else 0}")

    def clear(self) -> None:
        """For a run that has finished."""
        shutil.rmtree(self.run / "checkpoints", ignore_errors=True)
