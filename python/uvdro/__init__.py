"""Training against shifts in unmeasured variables, with a certificate on every answer."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from uvdro._utils import startup as _startup  # noqa: F401 (before the slow imports)

# isort: split
from uvdro._annotations import EncodedAnnotations
from uvdro._backend import show_config
from uvdro._compare import Comparison, compare
from uvdro._distances import RowDistances, pairwise_distances
from uvdro._estimators import UVDROClassifier, UVDRORegressor
from uvdro._io.model_file import load, save
from uvdro._io.table_model import TableModel
from uvdro._risk import DualObjective, RiskSolver, RobustRisk, dual_objective, robust_risk
from uvdro._shift import ShiftRobustClassifier, ShiftRobustRegressor, Subpopulations
from uvdro._utils.messages import RobustnessWarning
from uvdro._version import __version__ as __version__
from uvdro.model_selection import UVDROClassifierCV, UVDRORegressorCV

__all__ = [
    "Comparison",
    "DualObjective",
    "EncodedAnnotations",
    "RiskSolver",
    "RobustRisk",
    "RobustnessWarning",
    "RowDistances",
    "ShiftRobustClassifier",
    "ShiftRobustRegressor",
    "Subpopulations",
    "TableModel",
    "UVDROClassifier",
    "UVDROClassifierCV",
    "UVDRORegressor",
    "UVDRORegressorCV",
    "compare",
    "dual_objective",
    "load",
    "pairwise_distances",
    "robust_risk",
    "save",
    "show_config",
]

_SUBMODULES = ("datasets", "explain", "noise", "plot", "sheets", "theory", "torch")

if not _TYPE_CHECKING:  # a type checker should still catch a misspelt name

    def __getattr__(name: str) -> object:
        """Import a submodule on first use, so that ``import uvdro`` is enough and stays quick."""
        if name in _SUBMODULES:
            return _import_module(f"uvdro.{name}")
        raise AttributeError(f"module 'uvdro' has no attribute {name!r}")
