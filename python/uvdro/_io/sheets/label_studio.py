"""Label Studio's tasks and labelling configuration, and its JSON exports."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from uvdro._io.sheets.ids import DISPLAY_PREFIX
from uvdro._io.tables import Table
from uvdro._io.tables.column import Origin
from uvdro._io.tables.read import table_from_records
from uvdro._utils.atomic import write_atomically
from uvdro._utils.messages import InputError

_UNFIT = re.compile(r"[\0-\x1f\ud800-\udfff\ufffe\uffff]|\$\S")  # for a choice in its XML


def configuration_path(path: Path) -> Path | None:
    """Where the labelling configuration goes, if `path` is for tasks and not for a CSV sheet."""
    return path.with_suffix(".xml") if path.suffix.lower() == ".json" else None


def write_tasks(
    path: Path, configuration: Path, columns: Mapping[str, Sequence[Any]], choices: Sequence[str]
) -> None:
    """Write a task for each line of a sheet, and the form that shows it."""
    if odd := list(filter(_UNFIT.search, choices)):
        raise InputError(
            f"The choice {odd[0]!r} holds a control character, or a $ that Label Studio would take "
            "for a variable. Reword it, or put a space after the $."
        )
    if "image" in columns:
        columns = {**columns, "image": [_image_url(cell) for cell in columns["image"]]}
    # Under one fixed name, since a column's name may not be fit for a variable.
    shown = {n: n.removeprefix(DISPLAY_PREFIX) for n in columns if n.startswith(DISPLAY_PREFIX)}
    tasks = []
    for cells in zip(*columns.values(), strict=True):
        data = dict(zip(columns, map(str, cells), strict=True))
        context = "\n".join(f"{title}: {data[name]}" for name, title in shown.items())
        tasks.append({"data": data | {"context": context} if shown else data})

    view = ElementTree.Element("View")
    if "image" in columns:
        ElementTree.SubElement(view, "Image", name="image", value="$image")
    for name in ("features", "context", "label", "question"):
        if name in tasks[0]["data"]:
            ElementTree.SubElement(view, "Header", value=name.capitalize(), size="5")
            ElementTree.SubElement(view, "Text", name=name, value=f"${name}")
    field = {"name": "note", "toName": "question", "required": "true"}
    if choices:
        group = ElementTree.SubElement(view, "Choices", field, choice="single-radio")
        for choice in choices:
            ElementTree.SubElement(group, "Choice", value=choice)
    else:
        field |= {"rows": "3", "maxSubmissions": "1", "editable": "true"}
        ElementTree.SubElement(view, "TextArea", field)
    ElementTree.indent(view)
    write_atomically(configuration, ElementTree.tostring(view, encoding="unicode") + "\n")
    write_atomically(path, json.dumps(tasks, indent=1, ensure_ascii=False) + "\n")


def _image_url(place: str) -> str:
    """Label Studio shows a URL. It serves a file by its path below the folder that it is given."""
    if not place or re.match(r"(?!file:)[a-z][\w+.-]+:|/data/(local-files|upload)/", place):
        return place
    path = PureWindowsPath(place)  # which takes either kind of slash
    if path.anchor or ".." in path.parts or place.startswith("file:"):
        raise InputError(
            f"Label Studio cannot show the image {place!r}. Give a URL, or a path below the folder "
            "that it serves as local-files."
        )
    return "/data/local-files/?d=" + quote(path.as_posix())


def read_export(content: bytes, source: str) -> Table:
    """The JSON or JSON-MIN export, with a line for each annotation."""
    try:
        tasks = json.loads(content)
        lines = [line for task in ([tasks] if "data" in tasks else tasks) for line in _lines(task)]
    except (ValueError, RecursionError, TypeError, KeyError, AttributeError) as error:
        fault = "cut-off or damaged JSON" if isinstance(error, ValueError) else "other JSON"
        raise InputError(
            f"{source} is {fault}, not a Label Studio export. Export it as JSON, JSON-MIN or CSV."
        ) from error
    if not lines:
        raise InputError(f"{source} holds no tasks. Export it again once some are annotated.")
    return table_from_records(lines, Origin(source))


def _lines(task: dict[str, Any]) -> list[dict[str, Any]]:
    if not isinstance(task.get("data"), dict):  # JSON-MIN is flat already
        return [task]
    lines = []
    for annotation in task.get("annotations") or task.get("completions") or ():
        if not annotation.get("was_cancelled"):  # the annotator skipped it
            line = task["data"] | {"annotation_id": annotation.get("id")}
            line |= {name: annotation.get(name) for name in ("created_at", "updated_at")}
            for result in annotation["result"] or ():
                if "from_name" in result:
                    line.setdefault(f"Answer.{result['from_name']}", []).append(result["value"])
            lines.append(line)
    return lines or [task["data"]]
