"""`jaxdet train RECIPE`."""

from collections.abc import Sequence

from jaxdet._errors import UserError
from jaxdet.cli.flags import parse
from jaxdet.cli.terminal import say
from jaxdet.train.recipe import require
from jaxdet.train.recipes import RECIPES


def main(arguments: Sequence[str], started: float) -> None:
    name, *flags = arguments or [""]
    if name in ("-h", "--help"):
        print("usage: jaxdet train RECIPE [flags]\n\nrecipes (each has its own --help):")
        for name, recipe in RECIPES.items():
            print(f"  {name:12} {str(recipe.__doc__).splitlines()[0]}")
        return
    if name not in RECIPES:
        raise UserError(f"train needs a recipe first, one of {', '.join(RECIPES)}; got {name or 'nothing'}")
    program = f"jaxdet train {name}"
    settings = parse(RECIPES[name], flags, program)
    # Orbax and matplotlib are slow to load, and --help needs neither.
    from jaxdet.train.resuming import check_same_flags
    from jaxdet.train.run import train
    from jaxdet.train.run_folder import read_settings

    if settings.resume:
        stored = read_settings(settings.out).recipe
        require(stored.name == name, f"{settings.out} holds a run of {stored.name}, not of {name}")
        settings = parse(RECIPES[name], flags, program, default=stored)
        check_same_flags(settings, stored)
    train(settings, say, started=started)
