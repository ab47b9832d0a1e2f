"""The one source of held-out scores: `HeldOut` makes the folds and keeps each row's prediction."""

from uvdro._held_out.predictions import Predictions, format_measure, measure_title
from uvdro._held_out.scores import HeldOut

__all__ = ["HeldOut", "Predictions", "format_measure", "measure_title"]
