"""Writes that leave either the old file or the new one, never a part of either."""

import os
import secrets
import shutil
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], text: str, *, encoding: str = "utf-8") -> None:
    """Write `text` beside `path`, flush it to the disk, and only then move it into place."""
    content = text.encode(encoding)
    if Path(path).is_char_device() or Path(path).is_fifo():  # a rename would replace the device
        Path(path).write_bytes(content)
        return
    target = Path(path).resolve()  # write through a link, rather than replace it
    draft = target.with_name(f".uvdro-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)
