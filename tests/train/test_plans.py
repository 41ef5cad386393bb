"""Every recipe's flags: their limits, and their trip through settings.json and back to the command line."""

import dataclasses

import pytest

from jaxdet._errors import UserError
from jaxdet.cli.train_recipe import read_flags
from jaxdet.train.limits import check
from jaxdet.train.plan import Plan
from jaxdet.train.recipes import RECIPES
from jaxdet.train.run_folder import Settings, read_settings, write_settings
from jaxdet.train.sources import open_source


@pytest.fixture(params=RECIPES)
def plan(request):
    return open_source(Plan(RECIPES[request.param]())).plan


def test_a_stored_plan_gives_the_flags_that_are_left_out(plan, tmp_path):
    write_settings(tmp_path, Settings(plan, ("a",), None))
    assert read_flags(["--seed", "5"], read_settings(tmp_path).plan).plan == dataclasses.replace(plan, seed=5)


def test_every_number_has_a_limit(plan):
    def spoilt(flags):
        for name, value in vars(flags).items():
            if type(value) in (int, float) and name != "stride":  # That is one of three choices.
                yield name, dataclasses.replace(flags, **{name: -1})
            elif dataclasses.is_dataclass(value):
                yield from ((inner, dataclasses.replace(flags, **{name: part})) for inner, part in spoilt(value))

    plans = list(spoilt(plan))
    assert len(plans) > 20
    for name, wrong in plans:
        with pytest.raises(UserError, match=f"{name.replace('_', '-')} must be"):
            check(wrong)
