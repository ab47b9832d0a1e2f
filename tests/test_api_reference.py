"""docs/api.md is generated, so it can fall behind the code."""

import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import uvdro

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "api.md").read_text(encoding="utf-8")
SUBMODULES = [module.name for module in pkgutil.iter_modules(uvdro.__path__)]
PUBLIC_MODULES = ["uvdro", *(f"uvdro.{name}" for name in SUBMODULES if not name.startswith("_"))]


def test_the_page_is_current():
    pytest.importorskip("torch")
    render = runpy.run_path(str(DOCS / "make_api.py"))["render"]
    assert render().splitlines() == PAGE.splitlines(), "Run: python docs/make_api.py"


@pytest.mark.parametrize("path", PUBLIC_MODULES)
def test_every_public_name_has_a_section(path):
    if path == "uvdro.torch":
        pytest.importorskip("torch")
    sections = re.findall(rf"^### (?:class )?`{re.escape(path)}\.(\w+)`$", PAGE, re.MULTILINE)
    assert sections == importlib.import_module(path).__all__
