"""The ``uvdro`` command.

Each command is a module with ``register(commands)``, which declares its options, and
``run(args, console)``, which prints through the console and returns its part of what ``--json``
shows. Only the one that is named gets imported.
"""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from uvdro._cli.parser import SUMMARIES, Parser
from uvdro._version import __version__


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 2 for bad input, 130 after Ctrl-C."""
    argv = sys.argv[1:] if argv is None else argv
    with _exiting_on_interrupt():
        args = _parser(argv[0] if argv else None).parse_args(argv)
        from uvdro._cli.console import Console
        from uvdro._cli.outputs import check_outputs

    console = Console(args)
    if not console.shows_progress:  # an embedder draws bars of its own
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: console.warn(message)
            check_outputs(args)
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


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = Parser(
        prog="uvdro",
        description="Find where a model fails, guard against that group's growth, and adapt when\n"
        "new data comes.",
        epilog="example:\n  uvdro demo --write-data digits.csv\n"
        "  uvdro compare digits.csv --target digit --text note_1 note_2 --output model.json",
    )
    parser.add_argument("--version", action="version", version=f"uvdro {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in SUMMARIES.items():
        if name == chosen:
            import_module(f"uvdro._cli.commands.{name}").register(commands)
        else:
            commands.add_parser(name, help=summary)
    return parser


@contextmanager
def _exiting_on_interrupt() -> Iterator[None]:
    """An extension that is loading would turn KeyboardInterrupt into an ImportError."""

    def stop(*_: object) -> None:
        os.write(2, b"uvdro: error: interrupted\n")
        os._exit(130)

    before = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, stop if before is signal.default_int_handler else before)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
