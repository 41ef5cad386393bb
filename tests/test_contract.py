import inspect
import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest

import jaxdet
from jaxdet.testing import CHECKS
from tests.subjects import SUBJECTS

ON_THE_HOST = {
    "evaluate",
    "letterbox",
    "letterbox_boxes",
    "unletterbox_boxes",
    "read_dataset",
    "read_detections",
    "write_coco_results",
    "unmatched_share",
    "tuned_for",
    "kmeans_priors",
} | {f"{kind}_anchors" for kind in ("point", "prior", "pyramid", "ssd")}


# These compile several programs each. By default they run on one subject of each kind; `pytest -m thorough` runs the
# rest.
COSTLY = {"transforms", "batching", "padding", "gradients", "ties", "sharding"}
ALWAYS = {
    "giou",
    "nms",
    "roi_align",
    "linear_assignment",
    "TaskAlignedMatcher",
    "yolo_v1_loss",
    "retinanet_loss",
    "random_flip",
}


def case(subject, check):
    thorough = [pytest.mark.thorough] if check.__name__ in COSTLY and subject.name not in ALWAYS else []
    return pytest.param(
        subject, check, id=f"{subject.name}-{check.__name__}", marks=[pytest.mark.xdist_group(subject.name), *thorough]
    )


@pytest.mark.parametrize(("subject", "check"), [case(subject, check) for subject in SUBJECTS for check in CHECKS])
def test_contract(subject, check):
    check(subject)
    if check is CHECKS[-1]:
        jax.clear_caches()  # As conftest.py does after each module.


def test_every_public_function_and_matcher_is_a_subject():
    public = {name: getattr(jaxdet, name) for name in jaxdet.__all__}
    functions = {name for name, value in public.items() if inspect.isfunction(inspect.unwrap(value))}
    callables = {name for name, value in public.items() if inspect.isclass(value) and "__call__" in vars(value)}
    assert (functions | callables) - ON_THE_HOST <= {subject.name for subject in SUBJECTS}


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["roi_pool", "HungarianMatcher"])
def test_contract_as_one_kernel(name):
    """With one device and XLA's default flags, these loops compile to a single kernel, unlike in the other tests."""
    program = f"""
from jaxdet.testing import check_contract
from tests.subjects import SUBJECTS
check_contract(next(subject for subject in SUBJECTS if subject.name == {name!r}))
"""
    environment = os.environ | {"XLA_FLAGS": ""}
    subprocess.run(
        [sys.executable, "-c", program], check=True, env=environment, cwd=Path(__file__).parent.parent, timeout=110
    )
