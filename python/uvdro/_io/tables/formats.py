"""Archives and the formats that have types, opened within the limits."""

import gzip
import io
import json
import re
import struct
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

from uvdro._io.tables.limits import check_limit, check_shape
from uvdro._utils.optional import require

WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how xlsx and xls start
STATA = re.compile(rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01")
JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*]\s*\Z|(\[\s*)?{\s*"[^"]*"\s*:)')


def read_limited(stream: IO[bytes] | gzip.GzipFile, subject: str) -> bytes:
    """In pieces, since asking for as much as the limit would reserve that much memory."""
    content = io.BytesIO()
    while content.write(stream.read(2**20)):
        check_limit(subject, content.tell(), "bytes")
    return content.getvalue()


def read_bytes(path: Path) -> bytes:
    """The content of a file, out of its gzip or zip wrapping."""
    check_limit(path.name, path.stat().st_size, "bytes")
    with path.open("rb") as stream:
        content = read_limited(stream, path.name)
    try:
        if content.startswith(b"\x1f\x8b"):
            unpacked = gzip.GzipFile(fileobj=io.BytesIO(content))
            content = read_limited(unpacked, f"{path.name}, decompressed,")
        return _unzip(_unzip(content, path.name), path.name)  # a workbook is an archive itself
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise unreadable(path.name, "archive", error) from error


def unreadable(source: str, kind: str, error: BaseException) -> ValueError:
    return ValueError(
        f"{source} is not a readable {kind}, and may be damaged or encrypted ({error}). Copy or "
        "save it again."
    )


def _unzip(content: bytes, source: str) -> bytes:
    if not content.startswith(b"PK\x03\x04"):
        return content
    archive = zipfile.ZipFile(io.BytesIO(content))  # which inflates nothing past its declared size
    check_limit(f"{source}, decompressed,", sum(m.file_size for m in archive.infolist()), "bytes")
    if "[Content_Types].xml" in archive.namelist():
        return content
    names = [n for n in archive.namelist() if n.rpartition("/")[2][:1] not in ("", ".")]
    names = [name for name in names if name.lower().endswith((".csv", ".tsv"))] or names
    if len(names) != 1:
        raise ValueError(
            f"{source} holds {len(names)} files ({', '.join(names[:5])}), not one table. Unpack it "
            "and name one or, if it is a spreadsheet, save it as xlsx or CSV."
        )
    return archive.read(names[0])


def read_parquet(content: bytes, source: str) -> tuple[Any, set[str]]:
    """A DataFrame of the file's columns and index, and the names of those that are categories."""
    pyarrow = require("pyarrow", extra="cli", purpose="Reading a Parquet file")
    parquet = require("pyarrow.parquet", extra="cli", purpose="Reading a Parquet file")
    try:
        facts = parquet.read_metadata(io.BytesIO(content))
        check_shape(source, facts.num_rows, facts.num_columns)
        size = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
        check_limit(f"{source}, decompressed,", size, "bytes")
        # As dictionaries, a long text that many rows share stays one string.
        file = parquet.ParquetFile(io.BytesIO(content), read_dictionary=range(facts.num_columns))
        frame = file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (OSError, pyarrow.ArrowException) as error:
        raise unreadable(source, "Parquet file", error) from error
    schema = facts.schema.to_arrow_schema()
    notes = schema.pandas_metadata or {}  # the only record of numbered categories, and of a range
    for index in notes.get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *frame):
            values = range(index["start"], index["stop"], index["step"])
            frame[index["name"]] = values if len(values) == len(frame) else None
    categories = {c["name"] for c in notes.get("columns", ()) if c["pandas_type"] == "categorical"}
    return frame, categories | {f.name for f in schema if pyarrow.types.is_dictionary(f.type)}


def read_stata(content: bytes, source: str) -> Any:
    pandas = require("pandas", extra="cli", purpose="Reading a Stata file")
    try:
        return pandas.read_stata(io.BytesIO(content))
    except (ValueError, LookupError, OverflowError, struct.error) as error:
        raise unreadable(source, "Stata file", error) from error


def read_json_lines(content: bytes, source: str) -> list[dict[str, Any]]:
    try:
        return [{**json.loads(line)} for line in content.splitlines() if line.strip()]
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{source} is JSON, but not JSON Lines: an object a line.") from error
