"""The whole document: its header, and the checks that it is ours."""

import json
import os
from pathlib import Path
from typing import Any

from uvdro._io.model_file.estimator import estimator_from_json, estimator_to_json
from uvdro._io.model_file.table import table_from_json, table_to_json
from uvdro._io.table_model import TableModel
from uvdro._io.tables.formats import read_bytes
from uvdro._utils.atomic import write_atomically
from uvdro._utils.messages import InputError
from uvdro._version import __version__

FORMAT = "uvdro-model"
VERSION = 3
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as JSON, atomically.

    The file holds the settings, the coefficients or trees, and any encoding of columns. It holds
    no training rows, notes or row weights, so explain a model before saving it.

    Parameters
    ----------
    model : fitted uvdro estimator or TableModel
        A ShiftRobust estimator must use the linear model or LightGBM.
    path : str or path-like

    Warns
    -----
    UserWarning
        If a parameter is an object, such as an embedder, and is left out. It plays no part in
        predictions.
    """
    estimator = model.estimator if isinstance(model, TableModel) else model
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"uvdro {__version__}",
        **estimator_to_json(estimator),
        "table": table_to_json(model) if isinstance(model, TableModel) else None,
    }
    write_atomically(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save` or by a command. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator or TableModel
        Whichever was saved. It predicts exactly as the original did.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, not a model, or of a newer format.
    """
    document = _read_document(Path(path))
    try:
        estimator = estimator_from_json(document)
        table = document["table"]
        return estimator if table is None else table_from_json(table, estimator)
    except _DAMAGE as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is a damaged model: {cause}. Save the model again.") from error


def _read_document(path: Path) -> dict[str, Any]:
    content = read_bytes(path)
    foreign = f"{path} is not a uvdro model. Give a file written by uvdro compare or uvdro.save."
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        start = "".join(content[:100].decode(errors="replace").split())
        opening = f'{{"format":"{FORMAT}"'
        if start.startswith(opening) or opening.startswith(start):
            raise InputError(
                f"{path} is a cut-off or damaged model ({error}). Copy or save it again."
            ) from error
        raise InputError(foreign) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(foreign)
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} has the newer format {version}, and this uvdro reads up to {VERSION}. "
            "Upgrade uvdro."
        )
    if version not in range(1, VERSION + 1):
        raise InputError(f"{path} is a damaged model: its version is {version!r}. Save it again.")
    return document
