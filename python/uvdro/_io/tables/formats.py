"""Archives and the formats that have types, opened within the limits."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from uvdro._io.tables.limits import check_limit, check_shape
from uvdro._utils.messages import InputError
from uvdro._utils.optional import require

ZIP = b"PK\x03\x04"
_DAMAGE = (OSError, EOFError, LookupError, RuntimeError, zipfile.BadZipFile, zlib.error)


@contextmanager
def reading(source: str, kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a file into ours."""
    try:
        yield
    except _DAMAGE + errors as error:
        raise InputError(
            f"{source} is not a readable {kind}, and may be damaged or encrypted ({error}). Copy "
            "or save it again."
        ) from error


def read_bytes(path: Path) -> bytes:
    """The content of a file, out of its gzip or zip wrapping."""
    check_limit(path.name, path.stat().st_size, "bytes")
    with path.open("rb") as stream:
        content = _read_limited(stream, path.name)
    with reading(path.name, "archive"):
        if content.startswith(b"\x1f\x8b"):
            with gzip.open(io.BytesIO(content)) as unpacked:
                content = _read_limited(unpacked, f"{path.name}, decompressed,")
        return _unzip(_unzip(content, path.name), path.name)  # a workbook is an archive itself


def _read_limited(stream: IO[bytes] | gzip.GzipFile, subject: str) -> bytes:
    """In pieces, since asking for as much as the limit would reserve that much memory."""
    content = io.BytesIO()
    while content.write(stream.read(2**20)):
        check_limit(subject, content.tell(), "bytes")
    return content.getvalue()


def _unzip(content: bytes, source: str) -> bytes:
    if not content.startswith(ZIP):
        return content
    archive = zipfile.ZipFile(io.BytesIO(content))  # which inflates nothing past its declared size
    check_limit(f"{source}, decompressed,", sum(m.file_size for m in archive.infolist()), "bytes")
    if "[Content_Types].xml" in archive.namelist():
        return content
    names = [name for name in archive.namelist() if re.search(r"(^|/)[^./][^/]*$", name)]
    names = [name for name in names if name.lower().endswith((".csv", ".tsv"))] or names
    if len(names) != 1:
        raise InputError(
            f"{source} holds {len(names)} files ({', '.join(names[:5])}), not one table. Unpack it "
            "and name one or, if it is a spreadsheet, save it as xlsx or CSV."
        )
    return archive.read(names[0])


def read_parquet(content: bytes, source: str) -> tuple[Any, set[str]]:
    """A DataFrame of the file's columns and index, and the names of those that are categories."""
    pyarrow = require("pyarrow", extra="cli", purpose="Reading a Parquet file")
    parquet = require("pyarrow.parquet", extra="cli", purpose="Reading a Parquet file")
    with reading(source, "Parquet file", pyarrow.ArrowException):
        facts = parquet.read_metadata(io.BytesIO(content))
        check_shape(source, facts.num_rows, facts.num_columns)
        size = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
        check_limit(f"{source}, decompressed,", size, "bytes")
        # As dictionaries, a long text that many rows share stays one string.
        file = parquet.ParquetFile(io.BytesIO(content), read_dictionary=range(facts.num_columns))
        frame = file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    schema = facts.schema.to_arrow_schema()
    notes = schema.pandas_metadata or {}  # the only record of numbered categories, and of a range
    for index in notes.get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *frame):
            values = range(index["start"], index["stop"], index["step"])
            frame[index["name"]] = values if len(values) == len(frame) else None
    categories = {c["name"] for c in notes.get("columns", ()) if c["pandas_type"] == "categorical"}
    return frame, categories | {f.name for f in schema if pyarrow.types.is_dictionary(f.type)}
