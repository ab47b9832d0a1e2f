"""The options that give each column its role, which the commands that train share."""

from pathlib import Path
from typing import Any

from uvdro._cli.columns import add_feature_options
from uvdro._cli.files import add_file, add_id
from uvdro._cli.parser import COLUMNS, Parser

_FILES: Any = {"type": Path, "nargs": "+", "action": "extend", "metavar": "FILE"}
_TASKS = ["classification", "regression"]


def add_table_options(parser: Parser) -> None:
    """Declare the file, its target, rows and features."""
    add_file(parser)
    parser.add_argument("--target", required=True, metavar="COL", help="the column to predict")
    together = (
        "rows that belong together, such as a patient's (default: a repeated id; '' for none)"
    )
    parser.add_argument("--cluster", metavar="COL", help=together)
    parser.add_argument("--time", metavar="COL", help="dates or numbers: judge on later rows")
    group = parser.add_advanced_group("the target and the rows")
    group.add_argument("--task", choices=_TASKS, help="(default: told from the target)")
    group.add_argument("--weight", metavar="COL", help="how much each row counts")
    add_id(group)
    add_feature_options(parser)


def add_problem_options(parser: Parser, *, default_embedder: str) -> None:
    """Declare those, and the annotations."""
    add_table_options(parser)
    group = parser.add_argument_group("annotations (used in training only, never as features)")
    group.add_argument("--text", **COLUMNS, help="notes: columns of FILE, or of the --notes files")
    group.add_argument("--category", **COLUMNS, help="labels, such as a site")
    group.add_argument("--numeric", **COLUMNS, help="quantities")
    group.add_argument("--notes", **_FILES, help="filled sheets or a tool's exports, joined by id")
    group = parser.add_advanced_group("embedding notes")
    embedder = f"a sentence-transformers model (default: {default_embedder})"
    group.add_argument("--embedder", metavar="NAME", help=embedder)
    group.add_argument(
        "--text-columns",
        choices=["replicates", "separate"],
        help="whether text columns describe one thing (the default) or one each",
    )
    group.add_argument(
        "--replicate-distance",
        choices=["mean_embedding", "mean_distance"],
        help="how replicates combine (default: mean_embedding)",
    )
