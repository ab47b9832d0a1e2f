"""``uvdro annotate export | import``: sheets for annotators, and their answers."""

import argparse
import re
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from uvdro._cli.columns import describe_file
from uvdro._cli.console import Console
from uvdro._cli.files import add_file, add_id, read_file
from uvdro._cli.notes import id_column, join_sheets, read_sheets
from uvdro._cli.outputs import OutputKind, add_output, check_outputs, check_replaceable, read_end
from uvdro._cli.parser import COLUMNS, Commands, add_command, add_seed, given_options, whole_number
from uvdro._io.sheets.answers import Answers, read_answers
from uvdro._io.sheets.choices import CHOICES_COLUMN, SEPARATOR
from uvdro._io.sheets.export import DEFAULT_QUESTION, SUFFIXES, export_sheet
from uvdro._io.sheets.ids import ASKED_COLUMN, DISPLAY_PREFIX, ID_COLUMN, KEY_COLUMN, KEY_PREFIX
from uvdro._io.sheets.label_studio import configuration_path
from uvdro._io.tables import Table, write_csv
from uvdro._results.result import summary_of
from uvdro._utils.messages import count

_EXPORT = "uvdro annotate export data.csv --target outcome --output sheet.csv"
_IMPORT = "uvdro annotate import data.csv answers.csv --output notes.csv"
_CHOICES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "TEXT"}
_SHEET_OPTIONS = ("display", "image", "question", "choices", "rows", "replicates", "layout")
_NOTES_HEADER = re.compile(
    rb"(\xef\xbb\xbf)?id([,\t](display_[^,\t]*|uvdro_id|choices|note_\d+|rows_asked))+\r?\n"
)
# Whether a sheet may be replaced is for `export_sheet` to say, in Python too.
_SHEET = OutputKind("a sheet", "CSV", SUFFIXES)
_SETUP = OutputKind("a configuration", "XML", [".xml"])
_NOTES = OutputKind("a file of notes", "CSV", [".csv", ".tsv", ".txt"])


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "annotate",
        help="write a sheet for annotators, or read their answers",
        description="Collect notes or labels on what the features leave out.",
        epilog=f"example:\n  {_EXPORT}\n  {_IMPORT}",
    )
    steps = parser.add_subparsers(title="steps", metavar="STEP", required=True)

    summary = "write a sheet to fill in, or tasks for Label Studio"
    add_file(export := add_command(steps, "export", _export, summary=summary, example=_EXPORT))
    add, positive = export.add_argument, whole_number(1)
    add("--target", required=True, metavar="COL", help="the label to explain")
    add("--overwrite", "--force", action="store_true", help="replace the file, and any answers")
    add_output(export, "--output", _SHEET, "or .json for Label Studio", required=True)
    add("--features", **COLUMNS, help="features to show (default: all but ids)")
    add("--display", **COLUMNS, help="context to show that is never a feature")
    add("--question", default=DEFAULT_QUESTION, metavar="TEXT", help="what to ask")
    add("--choices", **_CHOICES, help="fixed answers, which come back as labels")
    add("--rows", type=positive, metavar="N", help="only the N rows most worth asking about")
    add = (group := export.add_advanced_group("the sheet's form")).add_argument
    add("--image", metavar="COL", help="each row's image path or URL")
    add("--replicates", type=positive, default=2, metavar="K", help="notes a row (default: 2)")
    add("--layout", choices=["wide", "long"], default="wide", help="a line a row, or a line a note")
    add_id(group)
    add_seed(group, "draws the rows")

    summary = "join answers to rows by id, check them, and write the notes for uvdro compare"
    add_file(collect := add_command(steps, "import", _import, summary=summary, example=_IMPORT))
    add = collect.add_argument
    add("answers", type=Path, nargs="+", metavar="ANSWERS", help="filled sheets, or exports")
    add_output(collect, "--output", _NOTES, "for uvdro compare --notes")
    add("--text", **COLUMNS, help="the columns of ANSWERS that hold notes")
    add("--choices", **_CHOICES, help="fixed answers, if ANSWERS does not list them")
    add_id(group := collect.add_advanced_group("joining and checking"))
    group.add_argument("--embedder", metavar="NAME", help="a model by which to measure agreement")


def _export(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    configuration = args.configuration = configuration_path(args.output)
    args.outputs["configuration"] = _SETUP  # which no option names
    check_outputs(args)
    table = read_file(args, [args.target, args.id])
    options = given_options(args, _SHEET_OPTIONS)
    options["features"] = args.features or None
    options |= {"id_column": id_column(table, args), "random_state": args.seed}
    export_sheet(table, args.output, label=args.target, overwrite=args.overwrite, **options)
    remarks = describe_file(table)
    if options["id_column"] is None:
        remarks.append(
            "With no --id, each id is a hash of its row, so sort FILE but do not edit it."
        )
    n_rows = args.rows or len(table)
    n_notes = n_rows * (1 if configuration and args.layout == "wide" else args.replicates)
    asked = f"{count(n_notes, 'answer' if args.choices else 'note')} on {count(n_rows, 'row')}"
    console.tell([*remarks, f"Wrote {args.output}, which asks for {asked}."])
    if configuration:
        console.say(f"Import it into Label Studio, with the labelling setup {configuration}.")
    console.say("Give the answers to uvdro compare, with --notes.")
    return {"n_rows": n_rows, "n_notes": n_notes, "remarks": remarks}


def _import(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    table = read_file(args, [args.id or ID_COLUMN])
    answers, found = join_sheets(read_sheets(args.answers, table, args), table, args, args.text)
    check_replaceable(args, partial(_loses_nothing, answers))
    agreement, remarks = answers.agreement(args.embedder), describe_file(table) + found
    console.tell([*remarks, str(agreement)])
    if args.output:
        write_csv(args.output, _as_sheet(answers, table), for_excel=True)
        console.say(f"Wrote {args.output}; pass it to uvdro compare with --notes.")
    result = {"n_rows": len(table), **summary_of(answers).values, "agreement": asdict(agreement)}
    return result | {"remarks": remarks}


def _loses_nothing(answers: Answers, path: Path) -> bool:
    """A file that looks like ours may have been typed or corrected by hand."""
    with suppress(ValueError):
        if _NOTES_HEADER.match(read_end(path)):
            old = read_answers(path, answers.notes.index)
            pairs = zip(old.notes, answers.notes, strict=True)
            is_lost = any(set(had) - set(has) for had, has in pairs)
            return not (is_lost or old.unknown_ids or old.outside_choices)
    return False


def _as_sheet(answers: Answers, table: Table) -> dict[str, Any]:
    """The answers, with all that training must know of the sheet that asked for them."""
    columns = {ID_COLUMN: (ids := answers.notes.index)}
    columns |= {DISPLAY_PREFIX + n: table[n].text() for n in answers.display_columns if n in table}
    if answers.labels is not None:
        columns[KEY_COLUMN] = KEY_PREFIX + ids
        columns[CHOICES_COLUMN] = [SEPARATOR.join(answers.labels.cat.categories)] * len(ids)
    replicates = list(zip_longest(*answers.notes, fillvalue="")) or [("",) * len(ids)]
    columns |= {f"note_{k + 1}": notes for k, notes in enumerate(replicates)}
    if answers.n_asked is None:
        return columns
    asked = np.flatnonzero(ids.isin(answers.missing_ids) | (answers.notes.map(len) > 0))
    columns[ASKED_COLUMN] = [answers.n_asked] * len(ids)
    return {name: [cells[i] for i in asked] for name, cells in columns.items()}
