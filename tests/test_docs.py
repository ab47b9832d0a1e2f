"""The manual, run as a reader would run it.

A page's `python` and `sh` blocks run in order, in one namespace and one empty folder, without the
real data. A `text` block must be what the block before it printed, with ``...`` for anything;
`text example` is not checked. `python download` and `sh download` need a pretrained model, so they
run in a test of their own, and no plain block may depend on them.

`console` is for commands that install, need real data or take minutes. Those run in a copy of the
repository, with options that shorten them. One that starts with ``UVDRO_DATA=`` needs real data.
"""

import doctest
import importlib
import importlib.util
import io
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from contextlib import contextmanager, redirect_stdout
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import NamedTuple

import pytest
import sklearn

import uvdro

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGE = Path(uvdro.__file__).parent
MODULES_WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in PACKAGE.rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)
RUN = {"python", "sh", "python download", "sh download"}
SHOWN = {
    "console",
    "text",
    "text example",
    "json",
    "toml",
    "csv",
    "xml",
    "math",
    "bibtex",
    "mermaid",
}
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
FENCED = re.compile(r"^ *(`{3,})(.*)\n((?:.*\n)*?) *\1 *$", re.MULTILINE)
SETS_UP = re.compile(r"\bpip install\b|\bpytest\b|\.ci/run")  # a test must not install, or recurse
NEEDS_DATA = re.compile(r"^UVDRO_DATA=|notes_mnist|reproduce (digits|police)")
SHORTENED = {  # by the first pattern that matches the start of a command
    r"python -m bench\.tables": "--rows 300",
    r"python bench/bound_looseness\.py": "--draws 1 --rows 100",
    r"python bench/notes_mnist\.py": "--draws 1 --rows 100 --methods erm notes shuffled oracle",
    r"python -m bench\.natural_shifts": "--quick --rivals refits",
    r"python -m bench --compare": "--threshold 1e9",  # no test judges a time
    r"python -m bench$": "--quick --no-peers distances-2",  # tests/test_bench.py runs every row
    r"(\S+ )?python -m bench --manual": "--list",
    r"python -m bench\b": "--quick",
    r"python examples/rotated_digits_network\.py": "--seeds 1 --steps 2",
    r"uvdro reproduce (medical|noise)": "--help",  # tests/reproduce runs these on the same data
    r"uvdro reproduce": "--quick",
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Block(NamedTuple):
    language: str
    line: int  # of the opening fence
    code: str


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(found[2].strip(), text.count("\n", 0, found.start()) + 1, textwrap.dedent(found[3]))
        for found in FENCED.finditer(text)
    ]


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def run_shell(block, page):
    if not shutil.which("bash"):
        pytest.skip("the page has shell commands, and there is no bash")
    assert not SETS_UP.search(block.code), (
        f"{page.name}:{block.line} installs or tests, so it belongs in a console block"
    )
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", block.code],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, f"{page.name}:{block.line}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def long_commands(page):
    """The commands of the page's `console` blocks, apart from the set-up."""
    return [
        Block("sh", block.line, line.removeprefix("$ ").partition("#")[0].strip())
        for block in blocks(page)
        if block.language == "console"
        for line in block.code.replace("\\\n", " ").splitlines()
        if not SETS_UP.search(line)
    ]


def shortened(command):
    command = re.sub(r"^UVDRO_DATA=\S+ +| --full\b", "", command)
    options = (options for start, options in SHORTENED.items() if re.match(start, command))
    return f"{command} {next(options, '')}"


def run_block(block, page, namespace):
    """Run a `python` or `sh` block, and return what it printed."""
    if block.language.startswith("sh"):
        return run_shell(block, page)
    padded = "\n" * block.line + block.code  # so that a traceback shows the page's own lines
    with redirect_stdout(io.StringIO()) as output:
        exec(compile(padded, str(page), "exec"), namespace)
    return output.getvalue()


def run_page(page, *, download=False):
    namespace, found = {"__name__": "__main__"}, blocks(page)
    if download:  # the plain test has run the rest
        found = found[: 2 + max(k for k, b in enumerate(found) if "download" in b.language)]
    for block, following in zip_longest(found, found[1:]):
        if block.language not in RUN or ("download" in block.language and not download):
            continue
        output = run_block(block, page, namespace)
        if following and following.language == "text":
            assert doctest.OutputChecker().check_output(following.code, output, LOOSELY), (
                f"{page.name}:{following.line} is not what the block before it printed:\n{output}"
            )


@contextmanager
def skipping_without_heavy_extras():
    try:
        yield
    except ImportError as error:
        for name in ("torch", "sentence_transformers"):
            if name in str(error) and importlib.util.find_spec(name) is None:
                pytest.skip(f"could not import {name!r}")
        raise


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("UVDRO_DATA", raising=False)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.setenv("PYTHONWARNINGS", "error")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    with sklearn.config_context():  # undoes any set_config
        yield tmp_path
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@each_page
def test_every_block_is_run_or_marked(page):
    # A block marked "py" or "bash", say, would never be run.
    assert [block for block in blocks(page) if block.language not in RUN | SHOWN] == []
    pairs = pairwise([Block("", 0, ""), *blocks(page)])
    unchecked = [b.line for a, b in pairs if b.language == "text" and a.language not in RUN]
    if page.name != "api.md":  # which has a test of its own
        assert unchecked == [], "Nothing printed these lines' blocks. Fence them as `text example`."


@each_page
def test_page_runs(page, empty_folder):
    with skipping_without_heavy_extras():
        run_page(page)


@pytest.mark.download
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any("download" in block.language for block in blocks(page))],
    ids=lambda page: page.name,
)
def test_page_runs_with_a_pretrained_model(page, empty_folder):
    pytest.importorskip("sentence_transformers")
    run_page(page, download=True)


@pytest.mark.long_command
@pytest.mark.parametrize(
    ("page", "needs_data"),
    [
        pytest.param(page, needs_data, id=page.name, marks=[pytest.mark.real_data] * needs_data)
        for page in PAGES
        for needs_data in {bool(NEEDS_DATA.search(block.code)) for block in long_commands(page)}
    ],
)
def test_long_commands_run(page, needs_data, request, monkeypatch):
    data_home = request.getfixturevalue("data_home").resolve() if needs_data else ""
    folder = request.getfixturevalue("empty_folder")
    monkeypatch.setenv("UVDRO_DATA", str(data_home))
    for name in ("bench", "docs", "examples"):
        shutil.copytree(ROOT / name, folder / name)
    for block in long_commands(page):
        if bool(NEEDS_DATA.search(block.code)) == needs_data:
            if re.search(r"examples/|make_api|bench.network", block.code):
                pytest.importorskip("torch")
            run_shell(block._replace(code=shortened(block.code)), page)


@each_page
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists():
            broken.append(link)
        elif anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            if anchor not in {
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            }:
                broken.append(link)
    assert broken == []


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_docstring_examples(name, empty_folder):
    with skipping_without_heavy_extras():
        module = importlib.import_module(name)
    result = doctest.testmod(module, optionflags=LOOSELY)
    assert result.attempted > 0
    assert result.failed == 0


def test_blocks_share_a_namespace_and_a_folder_and_can_fail(empty_folder):
    page = empty_folder / "page.md"
    page.write_text(
        "```python\nx = 2\n```\n```console\n$ false\n```\n1. A list.\n"
        "   ```python\n   with open('x', 'w') as file:\n       print(x + 1, file=file)\n   ```\n"
        "```sh\ngrep 3 x\n```\n```sh\ngrep 4 x\necho unreached\n```\n"
    )
    with pytest.raises(AssertionError, match=r"page\.md:15"):
        run_page(page)


@pytest.mark.parametrize("source", ["python\nprint('gap', 0.25)", "sh\necho gap 0.25"])
def test_shown_output_is_checked_unless_it_is_an_example(empty_folder, source):
    page = empty_folder / "page.md"
    for shown in ("text\ngap  0.25", "text\ngap 0.2...", "text example\ngap 0.5"):
        page.write_text(f"```{source}\n```\n```{shown}\n```\n")
        run_page(page)
    page.write_text(f"```{source}\n```\n```text\ngap 0.5\n```\n")
    with pytest.raises(AssertionError, match=r"page\.md:4 is not what"):
        run_page(page)


def test_a_block_that_downloads_runs_only_when_asked(empty_folder):
    page = empty_folder / "page.md"
    page.write_text("```python\nx = 0\n```\n```python download\n1 / x\n```\n```text\n1\n```\n")
    run_page(page)
    with pytest.raises(ZeroDivisionError):
        run_page(page, download=True)
