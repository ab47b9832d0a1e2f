"""Finding a data set's files: in the folder the user names, or else in a cache of downloads."""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias, TypeVar

from uvdro._utils.messages import InputError, warn
from uvdro._utils.optional import require

DataHome: TypeAlias = str | os.PathLike[str] | None
T = TypeVar("T")

TIMEOUT_SECONDS = 30.0
_DAMAGED = (EOFError, LookupError, OSError, ValueError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, slots=True)
class RemoteFile:
    """A file of a data set and where its publisher keeps it."""

    path: str  # relative to the data folder
    url: str
    checksum: str | None = None  # of the file at `path`, as "algorithm:digest"
    zipped: bool = False  # the address gives a zip archive that holds the file

    @property
    def origin(self) -> str:
        name = PurePosixPath(self.path).name
        return f"{name} from the archive {self.url}" if self.zipped else self.url

    def differs_from(self, copy: Path) -> bool:
        """False if there is no checksum to go by."""
        if self.checksum is None:
            return False
        algorithm, _, digest = self.checksum.partition(":")
        found = hashlib.new(algorithm, copy.read_bytes(), usedforsecurity=False)
        return found.hexdigest() != digest


class DataFolder:
    """The folder that a loader reads. Only the cache is ever downloaded into."""

    def __init__(self, data_home: DataHome) -> None:
        named = data_home if data_home is not None else os.environ.get("UVDRO_DATA") or None
        self.is_cache = named is None
        self.root = Path(_pooch().os_cache("uvdro") if named is None else named).expanduser()

    def has(self, path: str) -> bool:
        return (self.root / path).is_file()

    def read(self, file: RemoteFile, parse: Callable[[Path], T]) -> T:
        """Parse a file, after downloading it if the cache lacks it or holds a spoilt copy."""
        path = self.root / file.path
        if self.is_cache and (not path.is_file() or file.differs_from(path)):
            self._download(file, parse)
        if not path.is_file():
            raise FileNotFoundError(
                f"{path} does not exist. Put {file.origin} there, or drop data_home and unset "
                "UVDRO_DATA to have it downloaded into the cache."
            )
        content = self.read_local(file.path, parse)
        if not self.is_cache and file.differs_from(path):  # the user's own may differ on purpose
            warn(
                f"{path} is not the publisher's file: its checksum differs. If it was cut short or "
                f"edited, so are the data. Replace it with {file.origin}."
            )
        return content

    def read_local(self, path: str, parse: Callable[[Path], T]) -> T:
        """Parse a file that exists, and name it if it is damaged."""
        try:
            return parse(self.root / path)
        except PermissionError:
            raise
        except _DAMAGED as error:
            raise InputError(
                f"{self.root / path} is damaged or is not the expected file ({error}). "
                "Replace it with a fresh copy."
            ) from error

    def _download(self, file: RemoteFile, parse: Callable[[Path], object]) -> None:
        pooch = _pooch()
        target = self.root / file.path

        # Pooch hands over a temporary file, checks its hash and only then moves it into place.
        def download(url: str, temporary: str, registry: object) -> None:
            with ExitStack() as responses:  # Pooch leaves the socket of a failed request open
                hooks = {"response": lambda response, **_: responses.enter_context(response)}
                pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, hooks=hooks)(url, temporary, registry)
            if file.zipped:
                Path(temporary).write_bytes(read_member(Path(temporary), target.name))
            if file.checksum is None:
                parse(Path(temporary))  # so that a proxy's error page is never cached

        try:
            pooch.retrieve(
                file.url, file.checksum, fname=target.name, path=target.parent, downloader=download
            )
        except _DAMAGED as error:
            raise OSError(
                f"Could not download {file.url} ({error}). Get {file.origin} another way and save "
                f"it as {target}, or as {file.path} in a folder that data_home or UVDRO_DATA names."
            ) from error


def read_member(archive: Path, suffix: str) -> bytes:
    """Return the first file of a zip archive whose name ends in `suffix`."""
    with zipfile.ZipFile(archive) as opened:
        for name in opened.namelist():
            if name.lower().endswith(suffix) and not name.startswith("__MACOSX"):
                return opened.read(name)
    raise ValueError(f"the archive holds no {suffix} file")


def import_pandas() -> Any:
    return require("pandas", extra="datasets", purpose="Reading this data set")


def _pooch() -> Any:
    return require("pooch", extra="datasets", purpose="Loading data without data_home")
