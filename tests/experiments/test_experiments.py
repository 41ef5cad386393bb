import dataclasses
import importlib

import numpy as np
import pytest

import jaxdet
from experiments import train_synthetic_boxes
from experiments.benchmarks import harness, report
from experiments.benchmarks.cases import CASES
from tests.helpers import random_boxes

AREA = harness.Case("area", lambda rng: (random_boxes(rng, 5),), jaxdet.box_area, [])


def test_boxes_alone_are_fitted():
    assert train_synthetic_boxes.main() > 0.9


def test_the_benchmark_names_a_missing_peer():
    right = harness.Peer("NumPy", 2, lambda boxes: lambda: np.prod(boxes[:, 2:] - boxes[:, :2], 1))
    absent = harness.Peer("other", 2, lambda boxes: importlib.import_module("not_a_package"))
    result = harness.measure(dataclasses.replace(AREA, peers=[right, absent]), seconds=0)
    assert [row["peer"] for row in result.peers] == ["NumPy"]
    assert "other: not_a_package is not installed" in report.rows(result)


def test_the_benchmark_refuses_to_time_different_answers():
    wrong = harness.Peer("wrong", 2, lambda boxes: lambda: boxes[:, 0])
    with pytest.raises(AssertionError, match="area: wrong differs"):
        harness.check(dataclasses.replace(AREA, peers=[wrong]), AREA.ours)


@pytest.mark.peer
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_benchmark_case_agrees_with_its_peers(case):
    assert harness.check(case, case.ours)[1] == {}
