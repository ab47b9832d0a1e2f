"""Tables as people save them: the one place that reads a file and interprets its cells.

A file becomes a grid of strings (`delimited`, `formats`), the grid a `Table` (`read`), and each
`Column` is then read as numbers, flags, labels or text, as its role asks (`column`).
"""

from uvdro._io.tables.column import Column
from uvdro._io.tables.read import read_table, table_from_frame
from uvdro._io.tables.table import Table
from uvdro._io.tables.write import unescape_formula, write_csv

__all__ = ["Column", "Table", "read_table", "table_from_frame", "unescape_formula", "write_csv"]
