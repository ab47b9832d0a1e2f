"""Tables as people save them: `read` makes a `Table` of a file, `roles` decides what each `Column`
is, and `features` turns the columns into a model's inputs."""

from uvdro._io.tables.column import Column
from uvdro._io.tables.encoding import encode_features
from uvdro._io.tables.read import read_table, table_from_frame
from uvdro._io.tables.table import Table
from uvdro._io.tables.write import unescape_formula, write_csv

__all__ = [
    "Column",
    "Table",
    "encode_features",
    "read_table",
    "table_from_frame",
    "unescape_formula",
    "write_csv",
]
