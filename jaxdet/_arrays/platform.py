"""The one place where the platform matters: sizes of work, never logic."""

from typing import TypeVar

import jax

T = TypeVar("T")


def on_cpu() -> bool:
    """Whether code traced now will, by default, run on a CPU."""
    return jax.default_backend() == "cpu"


def by_platform(*, cpu: T, accelerator: T) -> T:
    """Pick a block size. A CPU wants blocks that fit its cache; an accelerator pays for every trip of a loop."""
    return cpu if on_cpu() else accelerator
