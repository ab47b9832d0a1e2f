"""``uvdro annotate export | import``: sheets for annotators, and their answers."""

import argparse
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

from uvdro._cli.columns import describe_file
from uvdro._cli.console import Console
from uvdro._cli.notes import add_id, id_column, read_notes, row_ids
from uvdro._cli.parser import (
    COLUMNS,
    Commands,
    add_command,
    add_file,
    check_outputs,
    read_file,
    whole_number,
)
from uvdro._io.sheets.export import DEFAULT_QUESTION, write_sheet
from uvdro._io.sheets.ids import DISPLAY_PREFIX, ID_COLUMN
from uvdro._io.tables import write_csv
from uvdro._utils.wording import count

_EXPORT_EXAMPLE = "uvdro annotate export data.csv --target outcome --output sheet.csv"
_IMPORT_EXAMPLE = "uvdro annotate import data.csv answers.csv --output notes.csv"


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "annotate",
        help="write a sheet for annotators, or read their answers",
        description="Collect notes on why each row has its label.",
        epilog=f"example:\n  {_EXPORT_EXAMPLE}\n  {_IMPORT_EXAMPLE}",
    )
    steps = parser.add_subparsers(title="steps", metavar="STEP", required=True)

    export = add_command(
        steps,
        "export",
        run_export,
        summary="write a sheet to fill in, which also serves as a Mechanical Turk batch",
        example=_EXPORT_EXAMPLE,
    )
    add_file(export)
    export.add_argument("--target", required=True, metavar="COL", help="the label to explain")
    export.add_argument("--output", type=Path, required=True, metavar="CSV", help="the sheet")
    add_id(export)
    export.add_argument("--features", **COLUMNS, help="features to show (default: all)")
    export.add_argument("--display", **COLUMNS, help="context to show that is never a feature")
    export.add_argument("--image", metavar="COL", help="each row's image path or URL")
    export.add_argument("--question", default=DEFAULT_QUESTION, metavar="TEXT", help="what to ask")
    export.add_argument(
        "--replicates",
        type=whole_number(1),
        default=2,
        metavar="K",
        help="notes a row (default: 2)",
    )
    export.add_argument(
        "--layout", choices=["wide", "long"], default="wide", help="a line a row, or a line a note"
    )
    export.add_argument("--overwrite", action="store_true", help="replace an existing sheet")

    collect = add_command(
        steps,
        "import",
        run_import,
        summary="join answers to rows by id, check them, and write the notes for uvdro fit",
        example=_IMPORT_EXAMPLE,
    )
    add_file(collect)
    collect.add_argument(
        "answers", type=Path, nargs="+", metavar="ANSWERS", help="filled sheets or Turk results"
    )
    collect.add_argument("--output", type=Path, metavar="CSV", help="for uvdro fit --notes")
    add_id(collect)
    collect.add_argument("--text", **COLUMNS, help="the columns of ANSWERS that hold notes")
    collect.add_argument("--embedder", metavar="NAME", help="measures agreement, as in uvdro fit")


def run_export(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    check_outputs([args.output], inputs=[args.file])
    table = read_file(args, [args.target, args.id])
    name = id_column(table, args)
    write_sheet(
        table,
        row_ids(table, name),
        args.output,
        label=args.target,
        id_column=name,
        features=[column.name for column in table.select(args.features)] or None,
        display=[column.name for column in table.select(args.display)],
        image=args.image,
        question=args.question,
        replicates=args.replicates,
        layout=args.layout,
        overwrite=args.overwrite,
    )
    remarks = describe_file(table)
    if name is None:
        remarks.append(
            "No column of ids was named with --id, so each id is a hash of its row. Sorting the "
            "file is safe; editing a row or adding a column changes the ids."
        )
    n_notes = len(table) * args.replicates
    console.tell([*remarks, f"Wrote {args.output}, which asks for {count(n_notes, 'note')}."])
    return {"n_rows": len(table), "n_notes": n_notes, "output": args.output, "remarks": remarks}


def run_import(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    check_outputs([args.output], inputs=[args.file, *args.answers])
    table = read_file(args, [args.id or ID_COLUMN])
    answers, found = read_notes(args.answers, table, args, args.text)
    agreement = answers.agreement(args.embedder)
    remarks = describe_file(table) + found
    console.tell([*remarks, str(agreement)])
    if args.output:
        columns = {ID_COLUMN: answers.notes.index}
        for name in answers.display_columns:  # passed on, so that `fit` keeps them from the model
            if name in table:
                columns[DISPLAY_PREFIX + name] = table[name].text()
        replicates = list(zip_longest(*answers.notes, fillvalue="")) or [("",) * len(table)]
        write_csv(
            args.output,
            columns | {f"note_{k + 1}": notes for k, notes in enumerate(replicates)},
            for_excel=True,
        )
        console.say(f"Wrote {args.output}; pass it to uvdro fit with --notes.")
    return {
        "n_rows": len(table),
        "n_notes": sum(map(len, answers.notes)),
        "missing_ids": answers.missing_ids,
        "unknown_ids": answers.unknown_ids,
        "n_rejected": answers.n_rejected,
        "agreement": asdict(agreement),
        "output": args.output,
        "remarks": remarks,
    }
