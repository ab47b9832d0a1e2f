"""The estimators' parameters as options, and the fits that use them."""

import argparse
import re
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold

from uvdro import UVDROClassifier, UVDROClassifierCV, UVDRORegressor, UVDRORegressorCV
from uvdro._cli.parser import given_options, option_name, whole_number
from uvdro._cli.problem import TableProblem
from uvdro._estimators.settings import read_settings
from uvdro._utils.messages import RobustnessWarning
from uvdro._utils.typing import FloatArray, IndexArray

_PARAMETERS: dict[str, dict[str, Any]] = {
    "alpha": {"type": float, "help": "smaller guards smaller subpopulations (default: 0.2)"},
    "lipschitz": {"type": float, "help": "how robust to be; 0 is ERM (default: 3)"},
    "feature_weight": {"type": float, "help": "of features in the distance (default: 0.03)"},
    "l2": {"type": float, "help": "the penalty (default: 0.01 for classes, 0 for numbers)"},
    "normalize_distances": {
        "action": argparse.BooleanOptionalAction,
        "help": "divide each distance by its mean (default: yes)",
    },
    "fit_intercept": {"action": argparse.BooleanOptionalAction, "help": "(default: yes)"},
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
_FOLDS = 5


def add_model_options(parser: argparse.ArgumentParser) -> None:
    model, tuning = parser.add_argument_group("model"), parser.add_argument_group("tuning")
    tuning.add_argument(
        "--tune", action="store_true", help="choose lipschitz and l2 by the held-out worst case"
    )
    for group, declarations in [(model, _PARAMETERS), (tuning, _TUNING)]:
        for name, declaration in declarations.items():
            placeholder: dict[str, Any] = {"metavar": "N"} if "type" in declaration else {}
            group.add_argument(option_name(name), **declaration, **placeholder)


class Trainer:
    """Fits UV-DRO, or its ERM twin under the same tuning, on some of a problem's rows."""

    def __init__(self, problem: TableProblem, args: argparse.Namespace, *, verbose: bool) -> None:
        self._problem, self.tunes = problem, args.tune
        parameters, tuning = given_options(args, _PARAMETERS), given_options(args, _TUNING)
        if len(parameters.get("eta", ())) == 1:
            (parameters["eta"],) = parameters["eta"]
        if tuning and not args.tune:
            raise ValueError(f"{option_name(next(iter(tuning)))} is for tuning. Add --tune.")
        classes = problem.task == "classification"
        single = (UVDROClassifier if classes else UVDRORegressor)(**parameters, verbose=verbose)
        self.settings = read_settings(single)  # refuses bad values before any fit
        exact = {"solver": "exact", "learning_rate": None, "eta": "exact", "max_iter": None}
        self._robust = single
        self._erm = clone(single).set_params(lipschitz=0, **exact)
        self._fits_each = [1, 1]
        if args.tune:
            self._prepare_search(parameters, tuning, args, verbose=verbose)

    def _prepare_search(
        self,
        parameters: dict[str, Any],
        tuning: dict[str, Any],
        args: argparse.Namespace,
        *,
        verbose: bool,
    ) -> None:
        if parameters.pop("solver", "exact") != "exact":
            raise ValueError("--tune uses the exact solver. Drop --tune or --solver adagrad.")
        for name in sorted({"lipschitz", "l2"} & set(parameters)):  # a given value stays fixed
            if f"{name}_grid" in tuning:
                raise ValueError(f"--{name} and --{name}-grid contradict each other. Give one.")
            tuning[f"{name}_grid"] = [parameters.pop(name)]
        classes = self._problem.task == "classification"
        n_folds = tuning.pop("folds", _FOLDS)
        y = self._problem.y
        n_rows = np.unique(y, return_counts=True)[1].max() if classes else len(y)
        if n_folds > (1 - args.holdout) * n_rows:
            raise ValueError(f"There are too few rows for {n_folds} folds. Lower --folds.")
        splitter = StratifiedKFold if classes else KFold
        folds = splitter(n_folds, shuffle=True, random_state=args.seed)
        search = UVDROClassifierCV if classes else UVDRORegressorCV
        self._robust = search(**parameters, **tuning, cv=folds, verbose=10 * verbose)
        self._erm = clone(self._robust).set_params(lipschitz_grid=[0])
        self._fits_each = [
            n_folds * len(model.lipschitz_grid) * len(model.l2_grid) + 1
            for model in (self._erm, self._robust)
        ]

    def n_fits(self, *, with_holdout: bool) -> int:
        erm, robust = self._fits_each
        return robust + with_holdout * (erm + robust)

    def fit(self, X: FloatArray, rows: IndexArray, *, erm: bool = False) -> Any:
        """`X` holds the inputs of `rows`, which are positions in the problem."""
        problem = self._problem
        with warnings.catch_warnings(record=True) as caught:
            model = clone(self._erm if erm else self._robust).fit(
                X,
                problem.y[rows],
                annotations=None if problem.annotations is None else problem.annotations[rows],
                sample_weight=None if problem.weights is None else problem.weights[rows],
            )
        file_rows = problem.table.rows[problem.rows[rows]]
        for warning in caught:  # the estimator counts its own rows, and the user the file's
            text = re.sub(
                r"^Row (\d+)", lambda m: f"Row {file_rows[int(m[1])]}", str(warning.message)
            )
            if len(rows) < len(problem.rows):
                if warning.category is RobustnessWarning:  # the final fit gives its own
                    continue
                text = f"For {'ERM' if erm else 'UV-DRO'} in the comparison: {text}"
            warnings.warn(text, warning.category, stacklevel=1)
        return model
