"""Losses and metrics, each defined once. A new loss is a new module in `catalogue`."""

from uvdro._losses.definition import LossDefinition
from uvdro._losses.lookup import LOSS_NAMES, find_loss, find_regression_loss, regression_losses
from uvdro._losses.metrics import MEASURES, METRICS
from uvdro._losses.predictors import (
    RowLoss,
    check_loss,
    default_loss,
    model_outputs,
    predict,
    prediction_losses,
    residuals,
    resolve_loss,
    row_losses,
)
from uvdro._losses.protocols import Expansion, Loss, Model

__all__ = [
    "LOSS_NAMES",
    "MEASURES",
    "METRICS",
    "Expansion",
    "Loss",
    "LossDefinition",
    "Model",
    "RowLoss",
    "check_loss",
    "default_loss",
    "find_loss",
    "find_regression_loss",
    "model_outputs",
    "predict",
    "prediction_losses",
    "regression_losses",
    "residuals",
    "resolve_loss",
    "row_losses",
]
