"""The ``uvdro`` command.

Each command is a module with ``register(commands)``, which declares its options, and
``run(args, console)``, which prints through the console and returns what ``--json`` shows.
"""

import argparse
import os
import warnings
from collections.abc import Sequence

from uvdro import __version__
from uvdro._cli.commands import annotate, audit, compare, demo, fit, predict, reproduce
from uvdro._cli.console import Console
from uvdro._cli.parser import Parser
from uvdro._utils.startup import finish_startup

COMMANDS = (demo, compare, fit, predict, audit, annotate, reproduce)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 2 for bad input, 130 after Ctrl-C."""
    args = _parser().parse_args(argv)
    console = Console(args)
    if not console.shows_progress:  # an embedder draws bars of its own
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        finish_startup()
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: console.warn(message)
            console.finish(args.run(args, console))
    except KeyboardInterrupt:
        console.error("interrupted")
        return 130
    except OSError as error:
        console.error(f"{error.filename}: {error.strerror}." if error.filename else error)
        return 2
    except (ValueError, ImportError, MemoryError) as error:
        console.error(error if str(error) else "Out of memory. Use fewer rows or columns.")
        return 2
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="uvdro",
        description="Train against shifts in what nobody measured, and audit gaps between groups.",
        epilog="example:\n  uvdro demo --write-data digits.csv\n"
        "  uvdro compare digits.csv --target digit --text note_1 note_2 --output model.json",
    )
    parser.add_argument("--version", action="version", version=f"uvdro {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.register(commands)
    return parser
