"""`jaxdet train RECIPE`."""

from collections.abc import Sequence

from jaxdet._errors import UserError
from jaxdet.cli.flags import parse
from jaxdet.cli.terminal import say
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
    settings = parse(RECIPES[name], flags, f"jaxdet train {name}")
    from jaxdet.train.run import train  # Orbax and matplotlib are slow to load, and --help needs neither.

    train(settings, say, started=started)
