"""What old pickles need: the modules that held their classes, and the fields that those had."""

import sys
from collections.abc import Mapping
from dataclasses import Field, fields
from importlib import import_module
from typing import Any, ClassVar


def keep_importable(new_by_old: Mapping[str, str]) -> None:
    """Make each old module name, which a release used, lead to the module that replaced it."""
    for old, new in new_by_old.items():
        sys.modules[old] = import_module(new)


class GrownRecord:
    """A base for a dataclass that a release pickled with slots, and that has since gained fields.

    Such a pickle is a list of the first fields' values; the later ones keep their defaults.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __setstate__(self, state: list[Any] | dict[str, Any]) -> None:
        names = (field.name for field in fields(self))
        vars(self).update(state if isinstance(state, dict) else zip(names, state, strict=False))
