"""Results go to stdout, as text or as one JSON object; everything else goes to stderr."""

import argparse
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from uvdro._cli.parser import option_name
from uvdro._results import Section, Summary, TextTable
from uvdro._results.formatting import jsonable
from uvdro._results.render import as_page, as_text, wrap
from uvdro._results.summary import Block
from uvdro._utils.atomic import write_atomically
from uvdro._utils.messages import Message, as_python

# A cell or a column name must not be able to steer the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_NOT_ALIKE = {
    "X": "the features",
    "y": "the target",
    "annotations": "--text, --category, --numeric or --notes",
    "clusters": "--cluster",
    "cv": "--folds",
    "estimator": "--model",
    "groups": "--group",
    "id_column": "--id",
    "noise_covariance": "--noise-variance",
    "note_columns": "--text",
    "pos_label": "--positive",
    "random_state": "--seed",
    "repeats": "--repeat",
    "sample_weight": "--weight",
}


class Console:
    """The output of one command."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.as_json, self._args = args.json, args
        self.is_dry_run: bool = getattr(args, "dry_run", False)
        self.warnings: list[str] = []
        self._readings: list[Block] = []
        self._values: dict[str, Any] = {}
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

    def show(self, summary: Summary) -> None:
        self.say(f"\n{as_text(summary)}\n")

    def keep_readings(self, roles: TextTable, remarks: list[str], values: dict[str, Any]) -> None:
        """How the input was read, for the report and the JSON."""
        self._readings, self._values = [roles, remarks], values | {"remarks": remarks}

    def report(self, summary: Summary) -> None:
        """Write any --report, with the command's warnings and how it read its input."""
        if path := self._args.report:
            read = Section("What was read and decided", self._readings)
            sections = [Section("Warnings", [self.warnings]), *summary.sections, read]
            write_atomically(path, as_page(replace(summary, sections=sections)))
            self.say(f"Wrote {path}.")

    def announce(self, job: str, *, is_long: bool) -> None:
        """Say how large a job is before it starts; under --json, only if it is long."""
        if not self.as_json:
            self.tell([job])
        elif is_long:
            print(f"uvdro: {job}", file=sys.stderr)

    def warn(self, message: object) -> None:
        text = self._with_options(message)
        if text not in self.warnings:  # one cause can warn in each of several fits
            self.warnings.append(text)
            print(f"uvdro: warning: {_printable(text)}", file=sys.stderr)

    def error(self, message: object) -> None:
        print(f"uvdro: error: {_printable(self._with_options(message))}", file=sys.stderr)

    def finish(self, result: Mapping[str, Any]) -> None:
        if self.as_json:
            written = () if self.is_dry_run else getattr(self._args, "outputs", ())
            result = {**self._values, **result, **{k: getattr(self._args, k) for k in written}}
            _print(json.dumps(jsonable({**result, "warnings": self.warnings}), indent=2))

    def _with_options(self, message: object) -> str:
        """Word "raise max_iter" as "raise --max-iter", and "l2=0" as "--l2 0"."""

        def spell(argument: str, value: str) -> str:
            if argument not in self._args and argument not in _NOT_ALIKE:
                return as_python(argument, value)
            option = _NOT_ALIKE.get(argument, option_name(argument))
            if value == "None":
                return f"no {option}"
            return option if value in ("", "True") else f"{option} {value}"

        return message.worded(spell) if isinstance(message, Message) else str(message)


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # as after `| head`: the files still get written
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
