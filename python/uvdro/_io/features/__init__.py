"""A table's columns as a model's inputs: learnt from training rows, and applied to later files."""

from uvdro._io.features.kinds import (
    KINDS,
    CategoryFeature,
    DateFeature,
    Feature,
    FlagFeature,
    NumberFeature,
    TicksFeature,
)
from uvdro._io.features.matrix import InputMatrix, encode_features, named_frame

__all__ = [
    "KINDS",
    "CategoryFeature",
    "DateFeature",
    "Feature",
    "FlagFeature",
    "InputMatrix",
    "NumberFeature",
    "TicksFeature",
    "encode_features",
    "named_frame",
]
