"""Check a case against its peers, then time them in turn."""

import statistics
import time
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

ROUNDS = 3, 41  # The fewest and the most; between them, the time budget decides.
PAUSE = 0.01  # Seconds for the previous contestant's threads to stop spinning.


@dataclass(frozen=True)
class Peer:
    """Another implementation. `prepare` takes the case's NumPy inputs and returns the call to time."""

    name: str
    target: float
    prepare: Callable[..., Callable[[], Any]]
    answer: Callable[[Any], Any] = lambda result: result


@dataclass(frozen=True)
class Case:
    """One job. `draw` makes NumPy inputs for `ours`, and `answer` puts our result in the form that peers give."""

    name: str
    draw: Callable[[np.random.Generator], tuple]
    ours: Callable[..., Any]
    peers: Sequence[Peer]
    answer: Callable[[Any], Any] = lambda result: result
    tolerance: float = 1e-5
    gpu_target: float | None = None  # Against the PyTorch peers on a GPU, in place of each peer's own target.
    on_host: bool = False  # Whether `ours` is plain Python, with nothing to compile or place on a device.
    draw_to_check: Callable[[np.random.Generator], tuple] | None = None  # If a peer's quirk fires on `draw`'s inputs.


@dataclass
class Result:
    """Medians in milliseconds. `peers` has a row for each one that ran, and `missing` a reason for each other."""

    case: str
    ms: float
    compile_s: float
    temporary_mb: float
    peers: list[dict[str, Any]] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)


def check(case: Case, ours: Callable[..., Any]) -> tuple[list[Peer], dict[str, str]]:
    """The peers that are installed, each found to give our answer, and the reasons why the others are not."""
    inputs = (case.draw_to_check or case.draw)(np.random.default_rng(0))
    expected = jax.tree.leaves(case.answer(jax.device_get(ours(*inputs))))
    present, missing = [], {}
    for peer in case.peers:
        try:
            answer = jax.tree.leaves(peer.answer(peer.prepare(*inputs)()))
        except ModuleNotFoundError as error:
            missing[peer.name] = f"{error.name} is not installed"
            continue
        for got, wanted in zip(expected, answer, strict=True):
            wanted = np.asarray(wanted.detach().cpu() if hasattr(wanted, "detach") else wanted)
            exact = not np.issubdtype(wanted.dtype, np.floating)
            bound = 0 if exact else case.tolerance * np.abs(wanted).max(initial=0)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=bound, err_msg=f"{case.name}: {peer.name} differs")
        present.append(peer)
    return present, missing


def measure(case: Case, seconds: float) -> Result:
    """Time every contestant on the same fresh inputs in each round, after an untimed call on the round before's."""
    rng = np.random.default_rng(1)
    inputs = case.draw(rng)
    ours = case.ours if case.on_host else jax.jit(lambda *inputs: case.ours(*inputs))
    compile_s, temporary = (0.0, _peak_bytes(ours, inputs)) if case.on_host else _compile(ours, inputs)
    peers, missing = check(case, ours)

    def prepare_ours(*inputs: Any) -> Callable[[], Any]:
        placed = inputs if case.on_host else jax.block_until_ready(jax.device_put(inputs))
        return lambda: jax.block_until_ready(ours(*placed))

    contestants = [prepare_ours, *(peer.prepare for peer in peers)]
    rounds: list[list[float]] = []
    start = time.perf_counter()
    while len(rounds) < ROUNDS[0] or (len(rounds) < ROUNDS[1] and time.perf_counter() - start < seconds):
        before, inputs = inputs, case.draw(rng)
        rounds.append([_time(prepare(*before), prepare(*inputs)) for prepare in contestants])

    ms, *theirs = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
    on_gpu = jax.default_backend() == "gpu"
    rows = [
        {"peer": peer.name, "ms": peer_ms, "ratio": peer_ms / ms, "target": (on_gpu and case.gpu_target) or peer.target}
        for peer, peer_ms in zip(peers, theirs, strict=True)
    ]
    return Result(case.name, ms, compile_s, temporary / 1e6, rows, missing)


def _compile(ours: Any, inputs: tuple) -> tuple[float, int]:
    placed = jax.device_put(inputs)
    jax.clear_caches()
    start = time.perf_counter()
    program = ours.lower(*placed).compile()
    return time.perf_counter() - start, program.memory_analysis().temp_size_in_bytes


def _peak_bytes(ours: Callable[..., Any], inputs: tuple) -> int:
    tracemalloc.start()
    ours(*inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _time(warm_up: Callable[[], Any], call: Callable[[], Any]) -> float:
    time.sleep(PAUSE)
    warm_up()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
