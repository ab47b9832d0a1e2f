"""Results go to stdout, as text or as one JSON object; everything else goes to stderr."""

import argparse
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from uvdro._cli.messages import with_options
from uvdro._results.formatting import format_table, jsonable
from uvdro._results.render import wrap

# A cell or a column name must not be able to steer the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class Console:
    """The output of one command."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.as_json, self._options = args.json, set(vars(args))
        self.is_dry_run: bool = getattr(args, "dry_run", False)
        self.warnings: list[str] = []
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")

    @property
    def shows_progress(self) -> bool:
        return sys.stderr.isatty()

    def say(self, text: str = "") -> None:
        """Print text as it is, unless JSON was asked for."""
        if not self.as_json:
            _print(_printable(text))

    def tell(self, sentences: Iterable[str]) -> None:
        """Print each sentence as a wrapped paragraph."""
        for sentence in sentences:
            self.say(wrap([sentence]))

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        self.say(format_table(rows))

    def announce(self, job: str, *, is_long: bool) -> None:
        """Say how large a job is before it starts; under --json, only if it is long."""
        if not self.as_json:
            self.tell([job])
        elif is_long:
            print(f"uvdro: {job}", file=sys.stderr)

    def warn(self, message: object) -> None:
        text = with_options(message, self._options)
        if text not in self.warnings:  # one cause can warn in each of several fits
            self.warnings.append(text)
            print(f"uvdro: warning: {_printable(text)}", file=sys.stderr)

    def error(self, message: object) -> None:
        print(f"uvdro: error: {_printable(with_options(message, self._options))}", file=sys.stderr)

    def finish(self, result: Mapping[str, Any]) -> None:
        if self.as_json:
            _print(json.dumps(jsonable({**result, "warnings": self.warnings}), indent=2))


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # as after `| head`: the files still get written
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
