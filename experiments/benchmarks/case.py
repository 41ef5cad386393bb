"""What a benchmark case is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Draw = Callable[[np.random.Generator], tuple]


@dataclass(frozen=True)
class Peer:
    """Another implementation. `prepare` takes the case's NumPy inputs and returns the call to time."""

    name: str
    prepare: Callable[..., Callable[[], Any]]
    answer: Callable[[Any], Any] = lambda result: result


@dataclass(frozen=True)
class Case:
    """One job.

    Attributes:
        draw: makes NumPy inputs for `ours`.
        answer: puts our result in the form that peers give.
        draw_to_check: other inputs to compare answers on, if a peer's quirk fires on those of `draw`.
        on_host: whether `ours` is plain Python, with nothing to compile or place on a device.
        ways: which of `ways.WAYS` to time besides `jit`.
        growth: name → a smaller and a larger input, whose times and memory are compared.
        usual: whether it is a function's main case, and not one of the sizes round it.
    """

    name: str
    draw: Draw
    ours: Callable[..., Any]
    peers: Sequence[Peer] = ()
    answer: Callable[[Any], Any] = lambda result: result
    tolerance: float = 1e-5
    draw_to_check: Draw | None = None
    on_host: bool = False
    ways: Sequence[str] = ()
    growth: Mapping[str, tuple[Draw, Draw]] = field(default_factory=dict)
    usual: bool = True
