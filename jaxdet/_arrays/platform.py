"""Schedules: how work is cut up for a CPU, and how for an accelerator."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Literal, cast, get_args

import jax

Platform = Literal["cpu", "gpu", "cuda", "rocm", "tpu"]

_target = jax.make_user_context(None)  # Part of the key of jit's cache.


def tuned_for(platform: Platform) -> AbstractContextManager[None]:
    """Within this context, use the schedule of `platform` wherever the code runs.

    Results are the same on either schedule, and a program gets that of the platform it is compiled or exported for. So
    this is needed only to try an accelerator's schedule on a CPU.

    Args:
        platform: `"cpu"`, `"gpu"`, `"cuda"`, `"rocm"` or `"tpu"`.
    """
    if platform not in get_args(Platform):
        raise ValueError(f"platform: expected one of {', '.join(get_args(Platform))}, got {platform!r}")
    return _target("cpu" if platform == "cpu" else "gpu")


def scheduled[F: Callable[..., Any]](function: F) -> F:
    """Let `function` use `by_platform`. It is traced for both schedules, and compiling keeps the one that applies."""

    @functools.wraps(function)
    def on_either(*args: Any, **kwargs: Any) -> Any:
        def on(platform: Platform) -> Any:
            with tuned_for(platform):
                return function(*args, **kwargs)

        if _target.value:
            return function(*args, **kwargs)
        return jax.lax.platform_dependent(cpu=lambda: on("cpu"), default=lambda: on("gpu"))

    return cast(F, on_either)


def by_platform[T](*, cpu: T, accelerator: T) -> T:
    """Pick a size of work. A CPU wants blocks that fit its cache; an accelerator pays for every trip of a loop."""
    assert _target.value, "by_platform belongs inside a `scheduled` function"
    return cpu if _target.value == "cpu" else accelerator
