import dataclasses
import importlib
import re

import numpy as np
import pytest

import jaxdet
from experiments import train_synthetic_boxes
from experiments.benchmarks import harness, report
from experiments.benchmarks.case import Case, Peer
from experiments.benchmarks.cases import CASES, sets
from experiments.benchmarks.ways import ALL_WAYS
from tests.helpers import random_boxes
from tests.subjects import SUBJECTS

AREA = Case("area", lambda rng: (random_boxes(rng, 5),), jaxdet.box_area, [])
# The tests of these losses run the benchmark's own peers, on smaller inputs.
CHECKED_ELSEWHERE = (*sets.FAMILIES, "yolo_v10_loss", "yolo26_loss", "yolo_mask_loss", "yolo_pose_loss")
CHECKED_ELSEWHERE += "mask_rcnn_loss", "keypoint_rcnn_loss", "mask2former_loss", "evaluate, masks", "yolo_obb_loss"
WITH_PEERS = [case for case in CASES if case.usual and case.peers and not case.name.startswith(CHECKED_ELSEWHERE)]


def test_boxes_alone_are_fitted():
    assert train_synthetic_boxes.main() > 0.9


def test_the_benchmark_names_a_missing_peer():
    right = Peer("NumPy", lambda boxes: lambda: np.prod(boxes[:, 2:] - boxes[:, :2], 1))
    absent = Peer("other", lambda boxes: importlib.import_module("not_a_package"))
    result = harness.measure(dataclasses.replace(AREA, peers=[right, absent]), seconds=0)
    assert list(result.peers) == ["NumPy"]
    assert result.missing == {"other": "not_a_package is not installed"}


def test_the_benchmark_times_every_way_and_compares_sizes():
    def draw(n):
        return lambda rng: (random_boxes(rng, 2, n),)

    case = Case("area", draw(5), jaxdet.box_area, ways=ALL_WAYS, growth={"boxes": (draw(10), draw(100))})
    result = harness.measure(case, seconds=0)
    assert list(result.ours) == ["jit", "plain", "vmap", "grad", "floor"]
    assert result.growth["boxes"][1] == 10
    assert list(report.tables({"results": [dataclasses.asdict(result)]})) == ["functions", "growth"]


def test_every_subject_of_the_contract_is_benchmarked():
    named = {word for case in CASES for word in re.findall(r"\w+", case.name)}
    assert {name for subject in SUBJECTS for name in subject.name.split()} <= named


def test_the_benchmark_refuses_to_time_different_answers():
    wrong = Peer("wrong", lambda boxes: lambda: boxes[:, 0])
    with pytest.raises(AssertionError, match="area: wrong differs"):
        harness.check(dataclasses.replace(AREA, peers=[wrong]), AREA.ours)


@pytest.mark.peer
@pytest.mark.parametrize("case", WITH_PEERS, ids=lambda case: case.name)
def test_every_benchmark_case_agrees_with_its_peers(case):
    agreeing, missing = harness.check(case, case.ours)
    assert agreeing
    assert all(name.startswith("powerboxes") for name in missing)  # It is an extra of its own.
