"""What an install holds and needs, and how it behaves when parts of it are missing."""

import ast
import inspect
import os
import re
import shutil
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest

import uvdro
from uvdro import _core
from uvdro._solver.backend import fallback

ROOT = Path(__file__).parents[1]
PACKAGE = Path(uvdro.__file__).parent
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
BUILD, EXTRAS = PYPROJECT["tool"]["scikit-build"], PYPROJECT["project"]["optional-dependencies"]
SOURCE = "\n".join(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
STUB = ast.parse((PACKAGE / "_core.pyi").read_text(encoding="utf-8")).body


def packages_of(extra):
    names = set()
    for requirement in EXTRAS[extra]:
        name, nested = re.match(r"([\w-]+)(?:\[(.*)\])?", requirement).groups()
        if name == "uvdro":
            names.update(*map(packages_of, nested.split(",")))
        else:
            names.add(name.replace("-", "_"))
    return names


def run_python(script, folder, **environment):
    """Run in a fresh interpreter that finds any copy of the package in `folder` first."""
    result = subprocess.run(
        [sys.executable, "-W", "error", "-c", textwrap.dedent(script)],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def without_extension(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "uvdro", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    return tmp_path


def test_the_stub_is_the_contract_of_both_back_ends():
    assert (PACKAGE / "py.typed").exists()
    declared = {n.name: n for n in STUB if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    assert set(declared) == {name for name in dir(_core) if not name.startswith("_")}
    assert set(fallback.__all__) == {name for name in declared if "target" not in name}
    for name in fallback.__all__:
        node, actual = declared[name], getattr(fallback, name)
        is_class = isinstance(node, ast.ClassDef)
        for stub in node.body if is_class else [node]:
            if stub.name in ("relax", "survey"):
                assert hasattr(getattr(_core, name), stub.name)
                continue
            function = getattr(actual, stub.name) if is_class else actual
            assert list(inspect.signature(function).parameters) == [a.arg for a in stub.args.args]


def test_a_build_without_the_extension_adds_only_numba():
    (override,) = BUILD["overrides"]
    usual = BUILD["metadata"]["dependencies"]["result"]
    assert override["metadata"]["dependencies"]["result"] == usual + EXTRAS["numba"]


def test_each_advised_extra_brings_the_missing_package():
    advice = set(re.findall(r'require\(\s*"(\w+)[\w.]*",\s*extra="(\w+)"', SOURCE))
    assert ("numba", "numba") in advice
    assert {(name, extra) for name, extra in advice if name not in packages_of(extra)} == set()


def test_the_manual_lists_every_extra_and_environment_variable():
    page = (ROOT / "docs" / "getting-started.md").read_text(encoding="utf-8")
    names = {*EXTRAS, *re.findall(r"\bUVDRO_[A-Z_]+", SOURCE)}
    assert {name for name in names if f"`{name}`" not in page} == set()


def test_the_package_imports_and_the_demo_runs_with_no_extra(tmp_path):
    absent = set().union(*map(packages_of, EXTRAS))
    output = run_python(
        f"""
        import importlib, pkgutil, runpy, sys

        class Absent:
            def find_spec(name, path, target=None):
                if name in {absent}:
                    raise ModuleNotFoundError(f"No module named {{name!r}}", name=name)

        sys.meta_path.insert(0, Absent)
        import uvdro
        for module in pkgutil.iter_modules(uvdro.__path__):
            if not module.name.startswith("_") and module.name != "torch":
                importlib.import_module(f"uvdro.{{module.name}}")
        sys.argv = ["uvdro", "demo"]
        runpy.run_module("uvdro", run_name="__main__")
        """,
        tmp_path,
    )
    assert "C++" in output


def test_everything_works_without_the_extension_after_one_warning(without_extension):
    script = """
        import warnings
        import numpy as np
        from scipy import sparse

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            import uvdro

            rng = np.random.default_rng(0)
            X, c = rng.normal(size=(60, 3)), rng.random(60) < 0.3
            y = X[:, 0] + c * X[:, 1] + rng.normal(size=60) / 4
            rows, D = uvdro.RowDistances(sparse.csr_array(X)), uvdro.pairwise_distances(X)
            options = {"alpha": 0.2, "lipschitz": 1}
            risk = uvdro.robust_risk(y * y, D, **options)
            notes = [f"{'rain' if wet else 'sun'} on day {k}" for k, wet in enumerate(c)]
            print(
                rows.mean(),
                risk.value,
                uvdro.RiskSolver(rows, **options).solve(y * y).value,
                uvdro.dual_objective(y * y, risk.plan, rows, **options).value,
                abs(uvdro.dual_objective(y * y, D / 100, D, **options).grad_plan).sum(),
                uvdro.UVDRORegressor(tol=1e-8).fit(X, y, annotations=c).objective_,
                uvdro.UVDROClassifier(tol=1e-8).fit(X, y > 0, annotations=notes).objective_,
            )
        for warning in caught:
            print(warning.category.__name__, warning.filename, warning.message)
        uvdro.show_config()
    """
    numbers, warning, version, backend, *_ = run_python(script, without_extension).splitlines()
    assert warning.startswith("RuntimeWarning <string> ")
    assert "No module named 'uvdro._core'" in warning
    assert version.split() == ["uvdro", uvdro.__version__]
    assert backend.split() == ["backend", "numba"]

    (without_extension / "elsewhere").mkdir()
    expected = run_python(script, without_extension / "elsewhere").splitlines()[0]
    assert [*map(float, numbers.split())] == pytest.approx([*map(float, expected.split())])


def test_a_broken_extension_and_no_numba_give_the_cause_and_the_fix(without_extension):
    (without_extension / "uvdro" / Path(_core.__file__).name).write_text("not a library")
    script = """
        import sys, uvdro
        sys.modules["numba"] = None
        for backend in ("auto", "cpp"):
            try:
                uvdro.pairwise_distances([[0.0]], backend=backend)
            except ImportError as error:
                print(error)
    """
    automatic, forced = run_python(script, without_extension).splitlines()
    assert "_core" in automatic
    assert 'pip install "uvdro[numba]"' in automatic
    assert "_core" in forced
    assert "backend='numba'" in forced


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache as Linux does")
@pytest.mark.parametrize("has_user_cache", [True, False])
def test_the_fallback_works_where_it_cannot_write(without_extension, has_user_cache):
    # A file in a folder's place stops even root, which permissions would not.
    in_package = without_extension / "uvdro" / "_solver" / "backend" / "fallback" / "__pycache__"
    shutil.rmtree(in_package, ignore_errors=True)
    in_package.touch()
    cache = without_extension / "cache" if has_user_cache else in_package / "cache"
    script = """
        import uvdro
        print(uvdro.RowDistances(["a", "b"], metric="categorical").toarray(backend="numba").sum())
    """
    output = run_python(script, without_extension, XDG_CACHE_HOME=str(cache), NUMBA_CACHE_DIR="")
    assert float(output) == 2
    assert any(cache.rglob("*.nbc")) == has_user_cache


def test_submodules_load_on_first_use():
    script = (
        "import sys, uvdro; assert 'uvdro.noise' not in sys.modules; "
        "assert callable(uvdro.noise.audit); assert not hasattr(uvdro, 'nonsense')"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
