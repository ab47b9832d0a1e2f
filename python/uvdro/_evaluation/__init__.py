"""Measuring models on rows that they were not trained on."""

from uvdro._evaluation.predictions import Predictions, format_measure, measure_title

__all__ = ["Predictions", "format_measure", "measure_title"]
