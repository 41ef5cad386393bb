"""What each public function costs an H100, at the benchmark's usual size. docs/accelerators.md explains the counts."""

import math
import re
from typing import NamedTuple

import jax
import jax.numpy as jnp
import pytest

import jaxdet
from experiments.benchmarks.cases import CASES
from experiments.benchmarks.counts.card import compiled_for_h100
from experiments.benchmarks.counts.measure import count_case

pytestmark = pytest.mark.h100


class Budget(NamedTuple):
    waits: int = 2
    launches: float = math.inf
    floors: float = math.inf  # Bytes moved, in inputs and outputs.
    temporary: float = 128e6  # Bytes, for a loss. It may always take a quarter of its inputs and outputs.


# A case has the first budget whose name its own starts with, or else the default.
BUDGETS = {
    "detr_loss": Budget(25, launches=500),
    **{f"{name}_loss": Budget(25, launches=500) for name in ("deformable_detr", "rt_detr", "d_fine", "deim")},
    "rf_detr_loss": Budget(25, launches=500, temporary=225e6),  # Over the others' 128 MB, for its 13 groups' costs.
    "yolo_v10_loss": Budget(temporary=130e6),  # Over it too, since one kernel ranks for both heads.
    "mask2former_loss": Budget(25, launches=500, temporary=250e6),  # Over it too, for its sampled logits.
    "yolo_mask_loss": Budget(10),  # Over the dense losses' 2, for its loops over the positives.
    "supervise_queries": Budget(25),
    "HungarianMatcher": Budget(25),
    "linear_assignment 16×100×300, contested": Budget(50),
    "linear_assignment 16×100×100, rank 2": Budget(350),
    "linear_assignment 16×100×100": Budget(100),
    "linear_assignment 500×500": Budget(120),
    "linear_assignment": Budget(25),
    **{f"{name}_loss and gradient": Budget(floors=4) for name in ("retinanet", "fcos", "yolox", "nwd_yolo")},
    **{f"yolo_v{version}_loss and gradient": Budget(floors=4) for version in (2, 3, 8)},
    "yolo_v1_loss and gradient": Budget(floors=4.1),  # Over the others' 4, on a floor of under 1 MB.
    "postprocess": Budget(6),
    "nms 5,000, one chain": Budget(25),
    "nms": Budget(8),
    "rpn_proposals": Budget(6),
    "weighted_boxes_fusion": Budget(12),
    "BipartiteMatcher": Budget(3),
    "ssd_loss": Budget(3),
    "MaxIoUMatcher": Budget(3),
    "rpn_loss": Budget(7),
    "soft_nms": Budget(20),
}
ON_DEVICE = [case for case in CASES if case.usual and not case.on_host]


def test_every_budget_has_a_case():
    assert [name for name in BUDGETS if not any(case.name.startswith(name) for case in ON_DEVICE)] == []


@pytest.mark.parametrize(  # DEIM's program is D-FINE's with another class term, and takes most of a minute to compile.
    "case",
    [pytest.param(own, id=own.name, marks=[pytest.mark.exhaustive] * own.name.startswith("deim")) for own in ON_DEVICE],
)
def test_a_job_keeps_its_budget(case):
    budget = next((budget for name, budget in BUDGETS.items() if case.name.startswith(name)), Budget())
    counts = count_case(case, with_peers=False)
    assert counts.waits <= budget.waits
    assert counts.launches <= budget.launches
    assert counts.moved <= budget.floors * counts.floor or budget.floors == math.inf
    assert counts.longest_sort <= 32_768
    if re.match(r"\w+_loss", case.name):
        assert counts.temporary <= max(budget.temporary, counts.floor / 4)


def test_a_matcher_stores_no_matrix_of_objects_and_anchors():
    objects, anchors = 5_000, 200_000
    truth = jaxdet.GroundTruth(jnp.zeros((1, objects, 4)), jnp.zeros((1, objects), int), jnp.ones((1, objects), bool))
    candidates = jaxdet.Candidates(anchors=jax.ShapeDtypeStruct((anchors, 4), jnp.float32))
    program = compiled_for_h100(jaxdet.MaxIoUMatcher(), candidates, truth)
    assert program.memory_analysis().temp_size_in_bytes < objects * anchors / 4
