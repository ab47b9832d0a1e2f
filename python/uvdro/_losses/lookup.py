"""Finding a loss by its name, which is that of its module in `catalogue`."""

import pkgutil
from collections.abc import Sequence
from importlib import import_module
from typing import cast

from uvdro._losses import catalogue
from uvdro._losses.definition import LossDefinition
from uvdro._losses.regression import RegressionLoss
from uvdro._utils.validation import check_choice

LOSS_NAMES = tuple(module.name for module in pkgutil.iter_modules(catalogue.__path__))


def find_loss(loss: str, choices: Sequence[str] = LOSS_NAMES) -> LossDefinition:
    """Give the definition for "name" or "name:parameter"; an error lists the `choices`."""
    name, colon, parameter = loss.partition(":") if isinstance(loss, str) else (loss, "", "")
    check_choice(name, "loss", choices)
    definition: LossDefinition = import_module(f"{catalogue.__name__}.{name}").LOSS
    return definition.with_parameter(parameter) if colon else definition


def regression_losses() -> list[str]:
    """The names that `UVDRORegressor` takes as its `loss`."""
    return [name for name in LOSS_NAMES if isinstance(find_loss(name), RegressionLoss)]


def find_regression_loss(loss: str) -> RegressionLoss:
    return cast(RegressionLoss, find_loss(loss, regression_losses()))
