"""The rules of naming that import-linter's contracts in pyproject.toml cannot state."""

import ast
from collections import defaultdict
from pathlib import Path

import uvdro

PACKAGE = Path(uvdro.__file__).parent
MODULES = {
    path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text(encoding="utf-8"))
    for path in sorted(PACKAGE.rglob("*.py"))
}


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def imported_paths(tree):
    """The path under uvdro of each module or name that a module imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = (f"{prefix}{alias.name}".split(".") for alias in node.names)
            yield from (path[1:] for path in paths if path[0] == "uvdro" and path[1:])


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path, tree in MODULES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append("/".join(path))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_only_the_first_private_part_of_a_path_has_an_underscore():
    assert [path for path in MODULES if sum(map(is_private, path)) > 1] == []


def test_a_public_package_offers_its_names_through_its_init_alone():
    nested = [path for path in MODULES if len(path) > 1 and path[1] != "__init__"]
    assert [path for path in nested if not any(map(is_private, path))] == []


def test_no_package_reaches_into_the_private_parts_of_another():
    assert [
        f"{'/'.join(path)} imports {'.'.join(imported)}"
        for path, tree in MODULES.items()
        for imported in imported_paths(tree)
        if imported[0] != path[0] and any(map(is_private, imported[1:]))
    ] == []
