"""The one door for what users pass in: `read_rows`, and the types that it gives."""

from uvdro._inputs.frames import align, count_rows, is_pandas, take_rows
from uvdro._inputs.groups import Groups
from uvdro._inputs.rows import Rows, read_rows

__all__ = ["Groups", "Rows", "align", "count_rows", "is_pandas", "read_rows", "take_rows"]
