"""All that it takes to open what earlier releases saved."""

import sys
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from uvdro._migrations import compare, core, noise, shift, tables

_PARTS = (core, shift, compare, noise, tables)

# From a module or a class, as a release pickled it, to where it is now.
MOVED: dict[str, str] = {old: new for part in _PARTS for old, new in part.MOVED.items()}
# From a class's name to a function that brings any release's pickled attributes up to date.
UPGRADES: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    name: upgrade for part in _PARTS for name, upgrade in part.UPGRADES.items()
}


class Upgraded:
    """A base for a class whose attributes have changed since a release pickled them."""

    def __setstate__(self, state: list[Any] | dict[str, Any]) -> None:
        if isinstance(state, list):  # a dataclass with slots, to whose end fields may be added
            names = (field.name for field in fields(self))  # type: ignore[arg-type]
            state = dict(zip(names, state, strict=False))
        for kind in type(self).__mro__:
            state = UPGRADES.get(kind.__name__, dict)(state)
        getattr(super(), "__setstate__", vars(self).update)(state)


class _OldModules:
    """Stands in for the modules that are gone, when pickle asks for one."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_old = any(f"{old}.".startswith(f"{name}.") for old in MOVED)
        return ModuleSpec(name, self, is_package=True) if is_old else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_find, module.__name__)


def _find(module: str, name: str) -> Any:
    if f"{module}.{name}" in MOVED:
        return resolve_name(MOVED[f"{module}.{name}"])
    if module in MOVED and not name.startswith("__"):
        return resolve_name(f"{MOVED[module]}:{name}")
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def keep_old_pickles_loading() -> None:
    sys.meta_path.append(_OldModules())
