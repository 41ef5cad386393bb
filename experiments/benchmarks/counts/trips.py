"""How many trips each data-dependent loop takes, found by running the accelerator's schedule on the CPU."""

import traceback
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import jax

import jaxdet

NAME = r"loop_at_\d+"
_MEMORY = 3 << 30
_PACKAGE = str(Path(jaxdet.__file__).parent)


@contextmanager
def named_loops(note: Callable[[str, str], None] | None = None) -> Iterator[None]:
    """Each `while_loop` that is traced in here is named after its callers. It calls `note` as it starts and steps."""
    plain = jax.lax.while_loop

    def named(condition: Any, body: Any, start: Any) -> Any:
        callers = [(own.filename, own.lineno) for own in traceback.extract_stack() if own.filename.startswith(_PACKAGE)]
        name = f"loop_at_{zlib.crc32(repr(callers[-4:]).encode())}"

        def noted(event: str, state: Any) -> Any:
            if note:
                jax.debug.callback(lambda: note(name, event))
            return state

        with jax.named_scope(name):
            return plain(condition, lambda state: noted("trip", body(state)), noted("start", start))

    jax.clear_caches()
    with mock.patch.object(jax.lax, "while_loop", named):
        yield
    jax.clear_caches()


def mean_trips(function: Callable[..., Any], *inputs: Any) -> dict[str, float]:
    """For each loop's name, its trips each time that it runs.

    A CPU stores arrays that an accelerator only reduces. Where those would be too large, it takes the images in turn,
    and a loop has the trips of the slowest.
    """
    events: list[tuple[str, str]] = []
    trips: dict[str, float] = {}
    with named_loops(lambda *event: events.append(event)), jaxdet.tuned_for("gpu"):
        program = jax.jit(lambda *inputs: function(*inputs))
        fits = program.lower(*inputs).compile().memory_analysis().temp_size_in_bytes <= _MEMORY
        for part in [inputs] if fits else _each_image(inputs):
            jax.block_until_ready(program(*part))
            jax.effects_barrier()
            counts = Counter(events)
            events.clear()
            trips |= {name: max(counts[name, "trip"] / counts[name, "start"], trips.get(name, 0)) for name, _ in counts}
    return trips


def _each_image(inputs: Any) -> Iterator[Any]:
    """Batches of one. The batch is the shortest first axis of any matrix, since anchors are many and have no batch."""
    images = min(len(leaf) for leaf in jax.tree.leaves(inputs) if leaf.ndim > 1)
    for image in range(images):
        yield jax.tree.map(lambda leaf, at=image: leaf[at : at + 1] if leaf.shape[:1] == (images,) else leaf, inputs)
