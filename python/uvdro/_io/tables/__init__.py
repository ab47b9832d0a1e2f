"""Tables as people save them: `read` makes a `Table`, and `roles` says what each `Column` is."""

from uvdro._io.tables.column import Column
from uvdro._io.tables.read import read_table, table_from_frame
from uvdro._io.tables.table import Table
from uvdro._io.tables.write import unescape_formula, write_csv

__all__ = ["Column", "Table", "read_table", "table_from_frame", "unescape_formula", "write_csv"]
