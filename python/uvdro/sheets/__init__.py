"""Collect notes: choose rows, write a sheet for annotators, and read their answers back by id.

Needs the ``cli`` extra, or just pandas if every file is CSV.
"""

from uvdro._held_out.selection import choose_rows
from uvdro._io.sheets.agreement import Agreement
from uvdro._io.sheets.answers import Answers, read_answers
from uvdro._io.sheets.export import export_sheet

__all__ = ["Agreement", "Answers", "choose_rows", "export_sheet", "read_answers"]
