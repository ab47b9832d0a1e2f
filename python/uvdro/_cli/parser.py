"""What the commands' options have in common. ``uvdro --help`` imports little more than this."""

import argparse
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

if TYPE_CHECKING:
    from uvdro._cli.console import Console

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"
Run: TypeAlias = Callable[[argparse.Namespace, "Console"], Mapping[str, Any]]

COLUMNS: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COL"}
SUMMARIES = {  # in the order of a user's work
    "demo": "follow the whole path on digits: diagnose, label, compare and adapt",
    "diagnose": "find and name the groups of rows on which a model fails",
    "annotate": "write a sheet of rows to label, and read the answers back",
    "compare": "find out whether robust training helps, and save the better model",
    "predict": "apply a saved model to a file, matching columns by name",
    "adapt": "update a saved model from a new batch of rows",
    "audit": "measure the gaps between named groups, and the part due to noisy features",
    "fit": "train the paper's UV-DRO model on a table, with a certificate",
    "reproduce": "rerun the experiments of the two papers",
}


class Parser(argparse.ArgumentParser):
    """Takes no abbreviations, which a new option would break, and fails with one line."""

    def __init__(self, **options: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=formatter, **options)
        self._advanced: list[argparse._ArgumentGroup] = []

    def add_advanced_group(self, title: str) -> argparse._ArgumentGroup:
        """Options that few people need, which only ``--help-all`` lists."""
        if not self._advanced:
            self.add_argument("--help-all", action=_HelpAll, nargs=0, help="list every option")
        self._advanced.append(self.add_argument_group(title))
        return self._advanced[-1]

    def format_help(self) -> str:
        """The usage shows only what is required."""
        formatter = self._get_formatter()
        formatter.add_usage(None, [action for action in self._actions if action.required], [])
        formatter.add_text(self.description)
        for group in self._action_groups:
            if group not in self._advanced:
                formatter.start_section(group.title)
                formatter.add_text(group.description)
                formatter.add_arguments(group._group_actions)
                formatter.end_section()
        if self._advanced:
            titles = "; ".join(str(group.title) for group in self._advanced)
            formatter.add_text(f"--help-all adds:\n  {titles}")
        formatter.add_text(self.epilog)
        return formatter.format_help()

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"uvdro: error: {message}. See {self.prog} --help.\n")


class _HelpAll(argparse.Action):
    def __call__(self, parser: Any, *_: Any, **__: Any) -> None:
        parser._advanced.clear()
        parser.print_help()
        parser.exit()


def add_command(
    commands: Commands, name: str, run: Run, *, example: str, summary: str = ""
) -> Parser:
    """Declare a command, with its example and ``--json``. One below another needs a `summary`."""
    summary = summary or SUMMARIES[name]
    parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  {example}",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of text")
    parser.set_defaults(run=run)
    return parser


def whole_number(minimum: int) -> Callable[[str], int]:
    """An option type for integers from `minimum` up."""

    def parse(text: str) -> int:
        if not text.isdecimal() or not minimum <= int(text) < 2**32:
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a whole number in [{minimum}, 2**32)"
            )
        return int(text)

    return parse


def option_name(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


def given_options(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The options that were given, so that the others keep the library's defaults."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def add_seed(parser: argparse._ActionsContainer, purpose: str) -> None:
    parser.add_argument(
        "--seed", type=whole_number(0), default=0, metavar="N", help=f"{purpose} (default: 0)"
    )
