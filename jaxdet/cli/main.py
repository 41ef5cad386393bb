"""The entry point. It picks a command and imports only that, so that `jaxdet --help` needs no JAX."""

import argparse
import sys
import time
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from jaxdet._errors import UserError
from jaxdet.cli.terminal import say

COMMANDS = {
    "train": "train a detector, on synthetic scenes or on your own data",
    "predict": "draw and write a trained detector's detections",
    "evaluate": "score a file of detections against the truth",
    "inspect": "describe a data set, and what a grid or anchors would miss in it",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see jaxdet --help")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status. A user's mistake is one line on standard error."""
    started, arguments = time.perf_counter(), list(sys.argv[1:] if arguments is None else arguments)
    parser = _Parser(prog="jaxdet", description="Object detection in JAX. Each command has its own --help.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", title="commands")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    try:
        import_module(f"jaxdet.cli.{parser.parse_args(arguments[:1]).command}").main(arguments[1:], started)
    except (UserError, OSError) as error:
        say(f"jaxdet: {error}", sys.stderr)
        return 1
    except KeyboardInterrupt as interruption:
        say(": ".join(["jaxdet: interrupted", *interruption.args]), sys.stderr)
        return 130
    return 0
