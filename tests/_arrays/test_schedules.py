"""Which schedule a program gets, and that the two agree on inputs too large for the contract's scene."""

import re
from functools import partial

import jax
import numpy as np
import pytest

import jaxdet as jd
from experiments.benchmarks.cases import CASES
from experiments.benchmarks.inputs import Load
from tests.subjects import SUBJECTS, VARIANTS

MARK = "xla_cpu_small_call"
CROWDED = Load(images=2, classes=20, objects=30, slots=40)
UNSWEPT = (
    "nms 5,000",
    "nms 12,000 → 2,000 at 0.7",
    "postprocess 1×8,400×20",
    "soft_nms 4×1,000",
    "matrix_nms 4×1,000",
    "weighted_boxes_fusion 4×3×100",
    "linear_assignment 16×100×300",
    "linear_assignment 16×300×100",
    "linear_assignment 96×100×100, mean 7 real rows",
    "hard_negatives 16×8,732",
    "best_k 16×8,400",
    "roi_align, 4×64 boxes on 38×38×32",
    "roi_pool, 4×64 boxes on 38×38×32",
)


@pytest.fixture
def one_device(monkeypatch):
    """With more, no program has the mark."""
    monkeypatch.setattr(jax, "device_count", lambda: 1)
    jax.clear_caches()
    yield
    jax.clear_caches()


def exported(name, platform):
    subject = next(subject for subject in SUBJECTS if subject.name == name)
    return jax.export.export(jax.jit(subject.call), platforms=[platform])(subject.scene).mlir_module()


def loops_and_sorts(program):
    return sorted(re.findall(r"stablehlo\.(?:while|sort|reduce|scatter)\b", program))


@pytest.mark.parametrize("name", ["linear_assignment", "roi_pool"])
@pytest.mark.usefixtures("one_device")
def test_an_export_gets_the_schedule_of_its_platform(name):
    programs = {platform: exported(name, platform) for platform in ("cpu", "cuda", "tpu")}
    assert [platform for platform, program in programs.items() if MARK in program] == ["cpu"]
    with jd.tuned_for("gpu"):
        assert MARK not in exported(name, "cpu")
        assert loops_and_sorts(exported(name, "cuda")) == loops_and_sorts(programs["cuda"])


def large_inputs():
    """Every matcher and loss on its family's whole grid, and a size of each of the rest."""
    by_name = {case.name: case for case in CASES}
    draws = {
        case.name: partial(case.draw, load=CROWDED) for case in CASES if {"candidates", "objects"} <= set(case.growth)
    }
    draws |= {name: by_name[name].draw for name in UNSWEPT}
    repeats = *VARIANTS, "mask_rcnn_loss, one mask for all"
    return [
        pytest.param(by_name[name].ours, draw, id=name, marks=[pytest.mark.exhaustive] * name.startswith(repeats))
        for name, draw in draws.items()
    ]


@pytest.mark.thorough
@pytest.mark.parametrize(("function", "draw"), large_inputs())
def test_both_schedules_give_one_result(function, draw):
    inputs, results = draw(np.random.default_rng(0)), []
    for platform in "cpu", "gpu":
        with jd.tuned_for(platform):
            results.append(jax.tree.leaves(jax.jit(lambda *inputs: function(*inputs))(*inputs)))
    for on_cpu, on_gpu in zip(*results, strict=True):
        bound = 2e-5 * np.abs(on_cpu).max() if on_cpu.dtype.kind == "f" else 0
        np.testing.assert_allclose(on_gpu, on_cpu, rtol=0, atol=bound, equal_nan=False, strict=True)
