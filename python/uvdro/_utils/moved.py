"""Old names of modules. A pickle finds a class by the module that held it when it was written."""

import sys
from collections.abc import Mapping
from importlib import import_module


def keep_importable(new_by_old: Mapping[str, str]) -> None:
    """Make each old module name, which a release used, lead to the module that replaced it."""
    for old, new in new_by_old.items():
        sys.modules[old] = import_module(new)
