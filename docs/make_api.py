"""Write docs/api.md from the docstrings: ``python docs/make_api.py``. It needs PyTorch."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from uvdro._utils.messages import Message

PAGE = Path(__file__).with_name("api.md")
MODULES = [
    "uvdro",
    "uvdro.model_selection",
    "uvdro.explain",
    "uvdro.plot",
    "uvdro.sheets",
    "uvdro.torch",
    "uvdro.noise",
    "uvdro.theory",
    "uvdro.datasets",
]
PREAMBLE = """\
# API reference

<!-- Written by docs/make_api.py. Edit the docstrings, and run it again. -->

Every public name, from its docstring. The estimators also have scikit-learn's `score`,
`get_params`, `set_params` and metadata routing. "The paper" and its "equation 8" are Srivastava,
Hashimoto and Liang (2020). The commands that add an [extra](getting-started.md#extras) assume that
uvdro is already installed.
"""
LIST_SECTIONS = {"Parameters", "Attributes", "Returns", "Raises", "Warns"}
WIDTH = 100


def inline(text: str) -> str:
    """Keep code spans, and escape what Markdown would read as a tag between them."""
    parts = re.split(r"(`[^`]+`)", text.replace("``", "`"))
    parts[::2] = [re.sub(r"<(?=\w)", "&lt;", part) for part in parts[::2]]
    return "".join(parts)


def fenced(text: str) -> str:
    return f"```text\n{textwrap.dedent(text)}\n```"


def paragraphs(text: str) -> Iterator[str]:
    for paragraph in filter(None, text.split("\n\n")):
        if paragraph.startswith((" ", ">>>")):
            yield fenced(paragraph)
        else:
            yield inline(re.sub(r"::$", ":", paragraph))


def entries(section: str, text: str) -> Iterator[str]:
    """Turn each ``name : type`` line and its indented description into a list item."""
    for entry in re.split(r"\n(?=\S)", text):
        head, _, description = entry.partition("\n")
        name, colon, kind = head.partition(" : ")
        if colon:
            item = f"- `{name}`: {inline(kind)}"
        else:  # names without a type, or a type without a name
            item = f"- `{head}`" if section == "Parameters" else f"- {inline(head)}"
        if description.strip():
            item += ".\n" + textwrap.indent(inline(textwrap.dedent(description).strip()), "  ")
        yield item


def docstring(value: Any) -> Iterator[str]:
    """Convert a NumPy-style docstring."""
    if not value.__doc__:
        raise ValueError(f"{value!r} is public, so it needs a docstring.")
    summary, *sections = re.split(r"\n\n(.+)\n-{3,}\n", inspect.cleandoc(value.__doc__))
    yield from paragraphs(summary)
    for section, body in zip(sections[::2], sections[1::2], strict=True):
        yield f"**{section}**"
        if section in LIST_SECTIONS:
            yield "\n".join(entries(section, body))
        else:
            yield from paragraphs(body)


def signature(name: str, value: Any) -> str:
    """Leave out the annotations, since the docstring gives the types."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    call = f"{name}{inspect.Signature(parameters)}"
    return fenced(textwrap.fill(call, WIDTH, subsequent_indent="    ", break_on_hyphens=False))


def members(kind: type) -> dict[str, Any]:
    """Find the methods and properties that this package defines, inherited ones included."""
    found = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("uvdro") and base is not Message:  # how warnings are worded
            found |= vars(base)
    foreign = {n for b in kind.__mro__ if not b.__module__.startswith("uvdro") for n in vars(b)}
    return {
        name: member
        for name, member in found.items()
        if (not name.startswith("_") or name == "__call__")
        and (inspect.isfunction(member) or isinstance(member, property | cached_property))
        and (member.__doc__ or name not in foreign)  # skips hooks, such as PyTorch's extra_repr
    }


def title(name: str, value: Any) -> str:
    # The prefix also keeps the anchors of `Audit` and `audit` apart.
    return f"class `{name}`" if inspect.isclass(value) else f"`{name}`"


def link(text: str, heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[`{text}`](#{anchor})"


def describe(name: str, value: Any, level: int, seen: dict[Any, str]) -> Iterator[str]:
    """Give an object's section, or a link if `seen` has it under another name."""
    heading = title(name, value)
    yield f"{'#' * level} {heading}"
    if value in seen:
        yield f"See {seen[value]}."
        return
    seen[value] = link(name, heading)
    short_name = name.rpartition(".")[2]
    is_class = inspect.isclass(value)
    if inspect.isfunction(value) or (is_class and shows_signature(value)):
        yield signature(short_name, value)
    yield from docstring(value)
    for member_name, member in members(value).items() if is_class else ():
        yield from describe(f"{short_name}.{member_name}", member, level + 1, seen)


def shows_signature(kind: type) -> bool:
    """Named tuples show their fields. Other results are not for users to construct."""
    return issubclass(kind, tuple) or "\nParameters\n" in inspect.cleandoc(kind.__doc__ or "")


def render() -> str:
    index = ["| Module | Names |", "|---|---|"]
    body: list[str] = []
    seen: dict[Any, str] = {}
    for path in MODULES:
        module = import_module(path)
        body += [f"## `{path}`", *docstring(module)]
        links = []
        for name in module.__all__:
            value = getattr(module, name)
            links.append(link(name, title(f"{path}.{name}", value)))
            body += describe(f"{path}.{name}", value, 3, seen)
        index.append(f"| {link(path, path)} | {', '.join(links)} |")
    return "\n\n".join([PREAMBLE.rstrip(), "\n".join(index), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8", newline="\n")
