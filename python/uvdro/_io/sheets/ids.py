"""Row ids, as text that survives a trip through a spreadsheet."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence

from uvdro._io.tables import Column, Table
from uvdro._io.tables.cells import BLANKS, name_key
from uvdro._io.tables.column import Origin
from uvdro._io.tables.read import table_from_records
from uvdro._utils.labels import is_null
from uvdro._utils.messages import InputError

ID_COLUMN = "id"
DISPLAY_PREFIX = "display_"
# Annotation tools put their own numbers in a column called id, and turn "007" into 7. So a sheet
# also has each id under a name that they leave alone, behind a prefix that keeps it text.
KEY_COLUMN, KEY_PREFIX = "uvdro_id", "id:"
ASKED_COLUMN = "rows_asked"  # on a sheet of only some rows: how many


def row_ids(table: Table, name: str | None) -> list[str]:
    return _content_ids(table) if name is None else _unique_ids(table[name])


def read_ids(ids: Iterable[object], source: str) -> list[str]:
    if not (records := [{ID_COLUMN: "" if is_null(i) else i} for i in ids]):
        raise InputError(f"{source} is empty. Give the id of each row.")
    return _unique_ids(table_from_records(records, Origin(source))[ID_COLUMN])


def _unique_ids(column: Column) -> list[str]:
    ids = column.ids()
    if (blank := ids == "").any():
        raise InputError(f"{column.cite(blank)} is no id. Give every row an id of its own.")
    repeated, times = Counter(ids).most_common(1)[0]
    if times > 1:
        first, second = column.rows[ids == repeated][:2]
        raise InputError(
            f"{column}: rows {first} and {second} both have the id {repeated!r}. Give every row "
            "an id of its own."
        )
    return list(ids)


def _content_ids(table: Table) -> list[str]:
    """Ids for a table that has none. They follow a row's cells, so sorting cannot mix them up."""
    columns = [c.written_keys() for c in sorted(table, key=lambda c: name_key(c.name))]
    seen: Counter[str] = Counter()
    ids = []
    for row in zip(*columns, strict=True):
        content = "\0".join("" if cell in BLANKS else cell for cell in row).encode()
        digest = hashlib.blake2s(content, digest_size=6).hexdigest()
        seen[digest] += 1
        ids.append(f"r{digest}" if seen[digest] == 1 else f"r{digest}-{seen[digest]}")
    return ids


def id_positions(ids: Sequence[str]) -> dict[str, int]:
    """Where each id is, also under the spelling without the leading zeros that Excel drops."""
    positions = {row_id: i for i, row_id in enumerate(ids)}
    short = {i: row_id.lstrip("0") or "0" for i, row_id in enumerate(ids) if row_id.isdigit()}
    times = Counter(short.values())
    return {spelling: i for i, spelling in short.items() if times[spelling] == 1} | positions
