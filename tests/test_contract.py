import inspect

import pytest

import jaxdet
from jaxdet.testing import CHECKS
from tests.subjects import SUBJECTS

ON_THE_HOST = {"evaluate", "read_dataset", "tuned_for", "kmeans_priors"} | {
    f"{kind}_anchors" for kind in ("point", "prior", "pyramid", "ssd")
}


@pytest.mark.parametrize(
    ("subject", "check"),
    [
        pytest.param(subject, check, id=f"{subject.name}-{check.__name__}", marks=pytest.mark.xdist_group(subject.name))
        for subject in SUBJECTS
        for check in CHECKS
    ],
)
def test_contract(subject, check):
    check(subject)


def test_every_public_function_and_matcher_is_a_subject():
    public = {name: getattr(jaxdet, name) for name in jaxdet.__all__}
    functions = {name for name, value in public.items() if inspect.isfunction(inspect.unwrap(value))}
    callables = {name for name, value in public.items() if inspect.isclass(value) and "__call__" in vars(value)}
    assert (functions | callables) - ON_THE_HOST <= {subject.name for subject in SUBJECTS}
