"""Later code may add to a release's names, parameters and flags, but not change them."""

import json
from pathlib import Path

import pytest

REWORDED_DEFAULTS = {
    ("export_sheet", "question"),
    ("uvdro annotate export", "--question"),
    ("Comparison.plot", "kind"),  # None means the main one, which is still "groups"
    ("Comparison.to_frame", "table"),
}
SUBMODULES = ["datasets", "explain", "model_selection", "noise", "plot", "sheets", "theory"]


def read(name):
    return json.loads(Path(name).read_text(encoding="utf-8"))


def parameter_breaks(owner, released, current):
    """Yield each way in which a call written for `released` could fail or mean something else."""
    now = {name: (place, kind, default) for place, (name, kind, *default) in enumerate(current)}
    for place, (name, kind, *default) in enumerate(released):
        if name not in now:
            yield f"{owner} lost {name}"
            continue
        new_place, new_kind, new_default = now.pop(name)
        if new_kind != kind or (kind.startswith("POSITIONAL") and new_place != place):
            yield f"{owner} moved {name}"
        if default and new_default != default and (owner, name) not in REWORDED_DEFAULTS:
            yield f"{owner} changed the default of {name} from {default} to {new_default}"
    for name, (_, kind, default) in now.items():
        if not default and not kind.startswith("VAR"):
            yield f"{owner} now requires {name}"


def flag_breaks(command, released, current):
    for flag, old in released.items():
        if (new := current.get(flag)) is None:
            yield f"{command} lost {flag}"
            continue
        if new["nargs"] != old["nargs"]:
            yield f"{command} changed how many values {flag} takes"
        if new["default"] != old["default"] and (command, flag) not in REWORDED_DEFAULTS:
            yield f"{command} changed the default of {flag} to {new['default']}"
        if new["choices"] and not set(old["choices"] or [None]) <= set(new["choices"]):
            yield f"{command} narrowed the choices of {flag}"
    for flag, new in current.items():
        if new["required"] and not released.get(flag, {}).get("required"):
            yield f"{command} now requires {flag}"


@pytest.mark.parametrize("module", ["", *SUBMODULES, "torch"])
def test_names_and_parameters_are_kept(record, module):
    if module == "torch":
        pytest.importorskip("torch")
    path = f"uvdro.{module}".rstrip(".")
    released, current = read("names.json")[path], record.describe_module(path)
    # A release may have had, on a class too, an argument that each instance stores.
    stored = {f"{name}.{each[0]}" for name, found in current.items() for each in found or ()}
    assert released.keys() - current.keys() - stored == set()
    assert [
        fault
        for name, parameters in released.items()
        if parameters is not None
        for fault in parameter_breaks(name, parameters, current[name])
    ] == []


def test_commands_and_flags_are_kept(record):
    faults = [
        flag_breaks(name, flags, record.describe_command(name, deep=False)[name])
        for name, flags in read("flags.json").items()
    ]
    assert [fault for group in faults for fault in group] == []


def test_json_keys_are_kept(record):
    for name, keys in read("expected.json")["keys"].items():
        assert set(keys) - set(record.json_keys(record.COMMANDS[name])) == set(), name


@pytest.mark.parametrize(
    ("changed", "n_breaks"),
    [
        (lambda a, b=1, *, new=0, c=2: None, 0),
        (lambda a, b=1: None, 1),
        (lambda a, new=0, b=1, *, c=2: None, 1),
        (lambda a, *, b=1, c=2: None, 1),
        (lambda a, b=3, *, c=2: None, 1),
        (lambda a, b=1, *, c=2, new: None, 1),
    ],
)
def test_the_comparison_sees_a_break(record, changed, n_breaks):
    released = record.parameters(lambda a, b=1, *, c=2: None)
    assert len(list(parameter_breaks("f", released, record.parameters(changed)))) == n_breaks
