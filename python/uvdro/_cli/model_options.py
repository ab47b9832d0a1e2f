"""The models that the options ask for."""

import argparse
from typing import Any

from uvdro import UVDROClassifier, UVDROClassifierCV, UVDRORegressor, UVDRORegressorCV
from uvdro._cli.parser import Parser, given_options, option_name, whole_number
from uvdro._estimators.settings import read_settings
from uvdro._losses import regression_losses
from uvdro._utils.messages import InputError
from uvdro._utils.optional import require

_SWITCH = argparse.BooleanOptionalAction
_PARAMETERS: dict[str, dict[str, Any]] = {
    "alpha": {"type": float, "help": "smaller guards smaller subpopulations (default: 0.2)"},
    "lipschitz": {"type": float, "help": "how robust to be; 0 is ERM (default: 3)"},
    "feature_weight": {"type": float, "help": "of features in the distance (default: 0.03)"},
    "l2": {"type": float, "help": "the penalty (default: 0.01 for classes, 0 for numbers)"},
    "loss": {"metavar": "NAME", "help": f"for numbers: {' or '.join(regression_losses())}"},
    "normalize_distances": {"action": _SWITCH, "help": "divide each by its mean (default: yes)"},
    "fit_intercept": {"action": _SWITCH, "help": "(default: yes)"},
    "solver": {"choices": ["exact", "adagrad"], "help": "adagrad is the paper's (default: exact)"},
    "tol": {"type": float, "help": "the relative gap to certify (default: 1e-4)"},
    "max_iter": {"type": whole_number(1), "help": "the most steps"},
    "learning_rate": {"type": float, "help": "for adagrad"},
    "eta": {"type": float, "nargs": "+", "help": "for adagrad: a fixed threshold, or a grid"},
    "backend": {"choices": ["auto", "cpp", "numba"]},
    "n_threads": {"type": whole_number(1), "help": "(default: all cores)"},
}
_TUNING: dict[str, dict[str, Any]] = {
    "lipschitz_grid": {"type": float, "nargs": "+", "help": "(default: 0 0.3 1 3 10)"},
    "l2_grid": {"type": float, "nargs": "+", "help": "(default: three values up to 0.1)"},
    "folds": {"type": whole_number(2), "help": "(default: 5)"},
    "n_jobs": {"type": whole_number(1), "help": "folds to run at once (default: 1)"},
}
_LEAVES = (4, 12, 31)  # the trees' counterpart of a penalty


def add_model_options(parser: Parser) -> None:
    model, tuning = parser.add_advanced_group("the model"), parser.add_advanced_group("tuning")
    tuning.add_argument("--tune", action="store_true", help="choose lipschitz and l2 in folds")
    for group, declarations in [(model, _PARAMETERS), (tuning, _TUNING)]:
        for name, declaration in declarations.items():
            placeholder: dict[str, Any] = {"metavar": "N"} if "type" in declaration else {}
            group.add_argument(option_name(name), **declaration, **placeholder)


def make_estimator(task: str, args: argparse.Namespace, *, verbose: bool) -> Any:
    """The unfitted estimator that the options ask for, which is a search under --tune."""
    parameters, tuning = given_options(args, _PARAMETERS), given_options(args, _TUNING)
    if len(parameters.get("eta", ())) == 1:
        (parameters["eta"],) = parameters["eta"]
    if tuning and not args.tune:
        raise InputError(f"{option_name(next(iter(tuning)))} is for tuning. Add --tune.")
    classes = task == "classification"
    if classes and "loss" in parameters:
        raise InputError("--loss is for numbers, but the target holds classes. Drop it.")
    single = (UVDROClassifier if classes else UVDRORegressor)(**parameters, verbose=verbose)
    read_settings(single)  # refuses bad values before any fit
    if not args.tune:
        return single

    if parameters.pop("solver", "exact") != "exact":
        raise InputError("--tune uses the exact solver. Drop --tune or --solver adagrad.")
    for name in sorted({"lipschitz", "l2"} & set(parameters)):  # a given value stays fixed
        if f"{name}_grid" in tuning:
            raise InputError(f"--{name} and --{name}-grid contradict each other. Give one.")
        tuning[f"{name}_grid"] = [parameters.pop(name)]
    search = UVDROClassifierCV if classes else UVDRORegressorCV
    return search(cv=tuning.pop("folds", 5), **parameters, **tuning, verbose=10 * verbose)


def make_trees(task: str) -> list[Any]:
    lightgbm = require("lightgbm", extra="lightgbm", purpose="--model trees")
    kind = lightgbm.LGBMClassifier if task == "classification" else lightgbm.LGBMRegressor
    # n_jobs=0 follows OpenMP's limit, which joblib sets so that its workers share the cores. At the
    # default of 100 rows to a group of categories, a small table would get no split on any.
    options = {"min_data_per_group": 20, "deterministic": True, "n_jobs": 0, "verbose": -1}
    return [kind(num_leaves=n, **options) for n in _LEAVES]
