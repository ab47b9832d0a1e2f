import json
import subprocess
import sys

import pytest

WITHOUT_EXTRAS = """
import runpy, sys

class Absent:
    def find_spec(self, name, *_):
        if name in ("pandas", "matplotlib", "pyarrow", "openpyxl", "pooch", "torch"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
runpy.run_module("uvdro", run_name="__main__")
"""


def without_extras(line):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *line.split()]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_demo_needs_no_extra_and_its_data_can_be_fitted(uvdro):
    demo = without_extras("demo --json --write-data digits.csv")
    assert (demo.returncode, demo.stderr) == (0, "")
    result = json.loads(demo.stdout)
    models, compared = result["models"], result["compared_models"]
    assert result["verdict"] == "helps"
    assert compared["robust"]["accuracy"] > compared["plain"]["accuracy"] + 0.04
    assert compared["plain"]["accuracy"] > models["erm"]["accuracy"] + 0.1
    assert models["uvdro"]["accuracy"] > models["erm"]["accuracy"] + 0.2
    assert models["uvdro_notes"]["accuracy"] > models["erm"]["accuracy"] + 0.1
    assert max(model["duality_gap"] for model in models.values()) <= 1e-4

    fit = "fit digits.csv --target digit --text note_* --holdout 0 --output model.json"
    assert uvdro.json(fit)["classes"] == list(range(10))
    refusal = without_extras(fit)
    assert refusal.returncode == 2
    assert 'pip install "uvdro[cli]"' in refusal.stderr


@pytest.mark.parametrize(
    "command",
    [
        "",
        "demo",
        "compare",
        "fit",
        "predict",
        "audit",
        "annotate",
        "annotate export",
        "annotate import",
    ],
)
def test_help_has_an_example(uvdro, command):
    assert f"example: uvdro {command}" in uvdro.text(f"{command} --help")


@pytest.mark.parametrize("line", ["", "fitt", "annotate", "demo --seed -1", "demo --se 1"])
def test_usage_error(uvdro, line):
    assert "--help" in uvdro.error(line)


def test_cells_cannot_steer_the_terminal(uvdro, patients):
    patients["severity"] = ["\x1b[2Jill" if y > 0 else "well" for y in patients.severity]
    patients.to_csv("data.csv", index=False)
    out = uvdro.text("fit data.csv --target severity --text note --holdout 0 --output model.json")
    assert "\\x1b[2Jill" in out


INTERRUPT = """
import signal, sys

class Interrupt:
    def find_spec(self, name, *_):
        if name == "numpy":
            signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupt())
from uvdro._cli import main

main() if sys.argv[0].endswith("uvdro") else __import__("uvdro").compare
"""


@pytest.mark.parametrize("program", ["uvdro", "analysis.py"])
def test_ctrl_c_during_start_up_is_quiet_in_the_command_only(tmp_path, program):
    (tmp_path / program).write_text(INTERRUPT)
    result = subprocess.run([sys.executable, tmp_path / program, "demo"], capture_output=True)
    if program == "uvdro":
        assert (result.returncode, result.stderr) == (130, b"uvdro: error: interrupted\n")
    else:
        assert b"KeyboardInterrupt" in result.stderr


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_import_nothing_heavy(flag):
    command = [sys.executable, "-X", "importtime", "-m", "uvdro", flag]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "uvdro._cli" in imported
    assert not imported & {"numpy", "pandas", "scipy", "sklearn"}


def test_help_keeps_rare_options_for_help_all(uvdro):
    assert "--separator" not in uvdro.text("fit --help")
    assert {"--target", "--separator", "--eta"} <= set(uvdro.text("fit --help-all").split())
