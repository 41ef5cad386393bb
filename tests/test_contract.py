import inspect
import os

import jax
import pytest

import jaxdet
from jaxdet.testing import CHECKS
from jaxdet.testing.subject import assert_same
from tests.subjects import ON_ROTATED_BOXES, SUBJECTS, VARIANTS

ON_THE_HOST = {
    "evaluate",
    "letterbox",
    "letterbox_boxes",
    "unletterbox_boxes",
    "read_dataset",
    "read_detections",
    "write_coco_results",
    *(f"write_{format}_{what}" for format in ("dota", "yolo_obb") for what in ("labels", "results")),
    "unmatched_share",
    "tile_windows",
    "cut_tiles",
    "merge_tiles",
    "tuned_for",
    "compiled",
    "kmeans_priors",
} | {f"{kind}_anchors" for kind in ("point", "prior", "pyramid", "ssd")}


# These compile several programs each. By default they run on one subject of each kind; `pytest -m thorough` runs the
# rest.
COSTLY = {"transforms", "batching", "padding", "gradients", "dtypes", "ties", "sharding", "weights"}
COSTLY_FOR_LOSSES = {"accounting", "errors"}
# A loss gets these from its matching and its sums.
OF_SHARED_PARTS = {"transforms", "batching", "sharding", "ties", "weights"}
AS_USERS = os.environ.get("JAXDET_TEST_AS_USERS") == "1"
ALWAYS = {
    "giou",
    "nms",
    "roi_align",
    "linear_assignment",
    "TaskAlignedMatcher",
    "yolo_v1_loss",
    "random_flip",
}


def case(subject, check):
    is_variant = subject.name in VARIANTS
    is_slow_loss = is_variant if AS_USERS else subject.weighted
    is_costly = check.__name__ in COSTLY or (is_slow_loss and check.__name__ in COSTLY_FOR_LOSSES)
    is_costly |= check.__name__ == "errors" and not AS_USERS
    always = subject.name in ({"giou"} if check.__name__ == "sharding" else ALWAYS)
    thorough = [pytest.mark.thorough] if is_costly and not always else []
    thorough += [pytest.mark.exhaustive] * (is_variant and check.__name__ in OF_SHARED_PARTS)
    thorough += [pytest.mark.thorough, pytest.mark.exhaustive] * (subject in ON_ROTATED_BOXES)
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
    callables = {name for name, value in public.items() if inspect.isclass(value) and "__call__" in vars(value)} - {
        "Assignment"
    }
    assert (functions | callables) - ON_THE_HOST <= {name for subject in SUBJECTS for name in subject.name.split()}


def test_every_loss_is_checked_with_its_weights():
    takers = {
        name
        for name in jaxdet.__all__
        if name.endswith("_loss") and "truth" in inspect.signature(getattr(jaxdet, name)).parameters
    }
    assert len(takers) >= 12
    assert takers <= {subject.name.split()[0] for subject in SUBJECTS if subject.weighted}


@pytest.mark.thorough
@pytest.mark.parametrize(
    "subject",
    [
        pytest.param(
            own, id=own.name, marks=[pytest.mark.exhaustive] * (own.name in VARIANTS or own in ON_ROTATED_BOXES)
        )
        for own in SUBJECTS
        if own.weighted
    ],
)
def test_sound_input_makes_no_nan_on_the_way(subject):
    with jax.debug_nans(), jax.disable_jit():
        assert_same(subject.differentiate(subject.scene), subject.expected, "step by step", 1e-4)
