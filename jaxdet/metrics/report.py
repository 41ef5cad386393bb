"""What an evaluation returns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Report:
    """Figures in 0..1. One with no ground truth behind it is NaN, and is left out of the means.

    Attributes:
        summary: figure's name → mean over the classes.
        per_class: figure's name → `[C]`, indexed by label.
    """

    summary: dict[str, float]
    per_class: dict[str, NDArray[np.float64]]
