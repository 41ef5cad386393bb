"""When the loop waits for the device, and how far its feed runs ahead."""

import itertools
import threading

import numpy as np
import pytest

from jaxdet.train import loop
from jaxdet.train.plan import Plan
from jaxdet.train.recipes import RECIPES
from jaxdet.train.sources import SceneSource, open_source
from jaxdet.train.step import Log


@pytest.mark.parametrize(
    ("batch_bytes", "waits"), [(4, [20, 30, 45]), (80, [12, 24, 30, 42, 45]), (2000, range(1, 46))]
)
def test_it_waits_only_to_report_and_loads_one_batch_ahead(monkeypatch, batch_bytes, waits):
    steps, read_after, reported_after, loaded = [], set(), [], [threading.Event() for _ in range(48)]

    class Result:
        def __array__(self, *_, **__):
            read_after.add(len(steps))
            return np.array(1.0)

    def feed(self, start):
        for number in itertools.count():
            loaded[number].set()
            yield np.full(batch_bytes, number, np.uint8)

    def step(state, fed):
        steps.append(int(np.asarray(fed)[0]))
        assert loaded[len(steps)].wait(30)
        assert not loaded[len(steps) + 1].is_set()
        return state, Log({"loss": Result()}, Result(), Result())

    monkeypatch.setattr(SceneSource, "feed", feed)
    monkeypatch.setattr(loop, "step_for", lambda *_: step)
    monkeypatch.setattr(loop, "_BYTES_UNDER_WAY", 1000)
    source = open_source(Plan(RECIPES["yolov1"](width=4, levels=1), steps=45, checkpoint_every=30))
    loop.fit(source, lambda done, terms: reported_after.append(done))
    assert steps == list(range(45))
    assert sorted(read_after) == reported_after == list(waits)
