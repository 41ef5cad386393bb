"""Check a case against its peers, then time all contestants in turn."""

import statistics
import time
import tracemalloc
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from experiments.benchmarks.case import Case, Draw, Peer
from experiments.benchmarks.ways import WAYS, floor, jitted

ROUNDS = 3, 41  # The fewest and the most; between them, the time budget decides.
PAUSE = 0.01  # Seconds for the previous contestant's threads to stop spinning.
WARM_UNDER, AGAIN_UNDER = 0.1, 2  # Seconds. A longer call gains nothing from a warm-up; or is not repeated at all.


@dataclass
class Result:
    """Times are medians, in milliseconds.

    Attributes:
        ours: by way of calling, with `jit` and `floor`.
        peers: by name. `missing` has a reason for each one that did not run.
        growth: by how many times the time and the memory grow.
    """

    case: str
    ours: dict[str, float]
    compile_s: float
    temporary_mb: float
    peers: dict[str, float] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    growth: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def ratio(self) -> float | None:
        """How many times as fast as the fastest peer."""
        return min(self.peers.values()) / self.ours["jit"] if self.peers else None


def check(case: Case, ours: Callable[..., Any]) -> tuple[list[Peer], dict[str, str]]:
    """The peers that are installed, each found to give our answer, and the reasons why the others are not."""
    inputs = cache(lambda: (case.draw_to_check or case.draw)(np.random.default_rng(0)))
    expected = cache(lambda: jax.tree.leaves(case.answer(jax.device_get(ours(*inputs())))))
    present, missing = [], {}
    for peer in case.peers:
        try:
            answer = jax.tree.leaves(peer.answer(peer.prepare(*inputs())()))
        except ModuleNotFoundError as error:
            missing[peer.name] = f"{error.name} is not installed"
            continue
        for got, wanted in zip(expected(), answer, strict=True):
            wanted = np.asarray(wanted.detach().cpu() if hasattr(wanted, "detach") else wanted)
            exact = not np.issubdtype(wanted.dtype, np.floating)
            bound = 0 if exact else case.tolerance * np.abs(wanted).max(initial=0)
            if np.shape(got) != wanted.shape or not np.allclose(got, wanted, rtol=0, atol=bound):
                np.testing.assert_allclose(got, wanted, rtol=0, atol=bound, err_msg=f"{case.name}: {peer.name} differs")
        present.append(peer)
    return present, missing


def measure(case: Case, seconds: float, *, with_peers: bool = True) -> Result:
    """Compile from cold, check, and time."""
    jax.clear_caches()
    ours = case.ours if case.on_host else jitted(case.ours)
    compile_s, temporary, _ = _footprint(ours, case.draw, case.on_host)
    peers, missing = check(case, ours) if with_peers else ([], {})

    def prepare(function: Callable[..., Any], *inputs: Any) -> Callable[[], Any]:
        placed = inputs if case.on_host else jax.block_until_ready(jax.device_put(inputs))
        return lambda: jax.block_until_ready(function(*placed))

    ways = {"jit": ours, **{way: WAYS[way](case.ours) for way in case.ways}}
    ways |= {} if case.on_host else {"floor": floor(ours)}
    sizes = dict.fromkeys(draw for pair in case.growth.values() for draw in pair)
    contestants = {way: (case.draw, partial(prepare, function)) for way, function in ways.items()}
    contestants |= {peer: (case.draw, peer.prepare) for peer in peers}
    contestants |= {draw: (draw, partial(prepare, ours)) for draw in sizes}
    ms = in_turn(contestants, seconds)

    memory = {draw: _footprint(ours, draw, case.on_host)[2] for draw in sizes}
    growth = {
        name: (ms[large] / ms[small], memory[large] / memory[small]) for name, (small, large) in case.growth.items()
    }
    theirs = {peer.name: ms[peer] for peer in peers}
    return Result(case.name, {way: ms[way] for way in ways}, compile_s, temporary / 1e6, theirs, missing, growth)


def in_turn(contestants: Mapping[Hashable, tuple[Draw, Callable[..., Any]]], seconds: float) -> dict[Hashable, float]:
    """Each one's median time. A round gives all the same fresh inputs, after an untimed call on the round before's."""
    draws = dict.fromkeys(draw for draw, _ in contestants.values())
    times: dict[Hashable, list[float]] = {name: [] for name in contestants}
    inputs = {draw: draw(np.random.default_rng(1)) for draw in draws}
    for done in range(ROUNDS[1]):
        if done <= 1:  # The first round compiles.
            start = time.perf_counter()
        if done >= ROUNDS[0] and time.perf_counter() - start > seconds:
            break
        before, inputs = inputs, {draw: draw(np.random.default_rng(2 + done)) for draw in draws}
        for name, (draw, prepare) in contestants.items():
            if (so_far := min(times[name], default=0)) > AGAIN_UNDER:
                continue
            call, warm_up = prepare(*inputs[draw]), prepare(*before[draw]) if so_far < WARM_UNDER else lambda: None
            time.sleep(PAUSE)
            warm_up()
            times[name].append(seconds_for(call))
    return {name: 1e3 * statistics.median(own) for name, own in times.items()}


def seconds_for(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _footprint(ours: Any, draw: Draw, on_host: bool) -> tuple[float, int, int]:
    """Seconds to compile, temporary bytes, and those with the inputs and outputs."""
    inputs = draw(np.random.default_rng(1))
    if on_host:
        tracemalloc.start()
        ours(*inputs)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return 0.0, peak, peak
    placed = jax.block_until_ready(jax.device_put(inputs))
    seconds = seconds_for(lambda: ours.lower(*placed).compile())
    held = ours.lower(*placed).compile().memory_analysis()
    temporary = held.temp_size_in_bytes
    return seconds, temporary, temporary + held.argument_size_in_bytes + held.output_size_in_bytes
