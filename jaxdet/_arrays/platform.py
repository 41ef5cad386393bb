"""The one place where the platform matters: sizes of work, never logic."""

from contextlib import AbstractContextManager
from typing import Literal, TypeVar, get_args

import jax

T = TypeVar("T")
Platform = Literal["cpu", "gpu", "cuda", "rocm", "tpu"]

_target = jax.make_user_context(None)  # Part of the key of jit's cache.


def tuned_for(platform: Platform) -> AbstractContextManager[None]:
    """Within this context, choose block sizes for `platform` and not for JAX's default back end.

    Results are the same either way. Use it to export for another kind of device, or to run on the CPU of a GPU machine.
    """
    if platform not in get_args(Platform):
        raise ValueError(f"platform: expected one of {', '.join(get_args(Platform))}, got {platform!r}")
    return _target(platform)


def by_platform(*, cpu: T, accelerator: T) -> T:
    """Pick a block size. A CPU wants blocks that fit its cache; an accelerator pays for every trip of a loop."""
    return cpu if (_target.value or jax.default_backend()) == "cpu" else accelerator
