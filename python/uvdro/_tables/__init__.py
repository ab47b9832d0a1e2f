"""Tables as people save them: the one place that reads a file and interprets its cells.

A file becomes a grid of strings (`_formats`), the grid a `Table` (`_read`), and each `Column` is
then read as numbers, flags, labels or text, as its role asks (`_column`).
"""

from uvdro._tables._column import Column
from uvdro._tables._read import read_table, table_from_frame
from uvdro._tables._table import Table
from uvdro._tables._write import unescape_formula, write_csv

__all__ = ["Column", "Table", "read_table", "table_from_frame", "unescape_formula", "write_csv"]
