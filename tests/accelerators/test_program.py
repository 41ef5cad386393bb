"""The reader of compiled programs, on a text whose counts are worked by hand, and the counters of trips and peers."""

import jax
import jax.numpy as jnp
import pytest

from experiments.benchmarks.counts import trips
from experiments.benchmarks.counts.peers import count_pytorch
from experiments.benchmarks.counts.program import steps

PROGRAM = """
%sliced (p: f32[100]) -> f32[10] {
  %p = f32[100]{0} parameter(0)
  ROOT %part = f32[10]{0} slice(%p), slice={[0:10]}
}

%body (p: f32[100]) -> f32[100] {
  %p = f32[100]{0} parameter(0)
  %few = f32[10]{0} fusion(%p), kind=kLoop, calls=%sliced
  ROOT %same = f32[100]{0} copy(%p)
}

%test (p: f32[100]) -> pred[] {
  %p = f32[100]{0} parameter(0)
  ROOT %yes = pred[] constant(true)
}

ENTRY %main (x: f32[100], y: bf16[4,50]) -> f32[100] {
  %x = f32[100]{0} parameter(0)
  %y = bf16[4,50]{1,0} parameter(1)
  %ordered = bf16[4,50]{1,0} sort(%y), dimensions={1}, to_apply=%test
  %fixed = f32[100]{0} while(%x), condition=%test, body=%body, backend_config={"known_trip_count":{"n":"5"}}
  %free = f32[100]{0} while(%fixed), condition=%test, body=%body
  ROOT %either = f32[100]{0} conditional(%x, %free, %free), branch_computations={%test, %body}
}
"""


def test_a_program_is_counted():
    done = steps(PROGRAM, lambda loop: 3)
    bodies = 5 + 3 + 1
    assert sum(step.times for step in done if step.is_wait) == 4 + 1
    assert sum(step.times for step in done if not step.is_wait) == 1 + 2 * bodies
    assert sum(step.times * step.moved for step in done) == 2 * 400 + bodies * (2 * 40 + 2 * 400)
    assert max(step.sorted for step in done) == 50


@pytest.mark.parametrize("memory", [-1, 1 << 20])
def test_trips_are_those_of_the_slowest_image(monkeypatch, memory):
    monkeypatch.setattr(trips, "_MEMORY", memory)
    halved = jax.vmap(
        lambda shared, own: jax.lax.while_loop(lambda x: x > shared.sum(), lambda x: x / 2, own[0]), (None, 0)
    )
    shared, starts = jnp.full((8, 1), 1 / 8), jnp.array([[2.0], [16.0], [4.0]])
    assert list(trips.mean_trips(halved, shared, starts).values()) == [4]


@pytest.mark.peer
def test_a_peer_is_counted():
    import torch

    values = torch.ones(100)
    assert count_pytorch(lambda: (values + values).view(10, 10)) == (1, 0, 1200)
    assert count_pytorch(lambda: values[values > 0].sum().item()).waits == 2
