"""`jaxdet train RECIPE`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from jaxdet._errors import UserError
from jaxdet.cli.flags import parse
from jaxdet.cli.terminal import say
from jaxdet.train.devices import Cluster, ask_for_determinism
from jaxdet.train.limits import check, require
from jaxdet.train.memory import keep_freed_memory
from jaxdet.train.plan import NO_PREFIX, Plan
from jaxdet.train.recipes import RECIPES


@dataclass(frozen=True)
class Flags:
    """A plan, and where and how this command runs it."""

    plan: Annotated[Plan, NO_PREFIX]
    out: Path | None = None
    """A new or empty folder for the results. By default, a new one under runs/."""
    resume: bool = False
    """Go on with the run in --out from its last checkpoint, with its own settings."""
    cluster: Cluster = field(default_factory=Cluster)


def read_flags(arguments: Sequence[str], defaults: Plan) -> Flags:
    """The flags that follow the recipe's name. Those that are left out are as in `defaults`."""
    program = f"jaxdet train {defaults.recipe.name}"
    return parse(Flags, arguments, program, default=Flags(defaults), description=defaults.recipe.__doc__)


def main(name: str, arguments: Sequence[str], started: float) -> None:
    ask_for_determinism()
    keep_freed_memory()
    flags = read_flags(arguments, Plan(RECIPES[name]()))
    # Orbax and matplotlib are slow to load, and --help needs neither.
    from jaxdet.train.resuming import check_same_flags
    from jaxdet.train.run import train
    from jaxdet.train.run_folder import read_settings

    plan = flags.plan
    if flags.resume:
        if flags.out is None:
            raise UserError("--resume needs --out, the folder of the run")
        plan = read_settings(flags.out).plan
        require(plan.recipe.name == name, f"{flags.out} holds a run of {plan.recipe.name}, not of {name}")
        check_same_flags(read_flags(arguments, plan).plan, plan, flags.out)
    check(plan)
    flags.cluster.join()
    train(plan, flags.out, resume=flags.resume, say=say, started=started)
