"""A table's columns as a model's inputs: learnt from training rows, and applied to later files."""

from uvdro._io.features.kinds import KINDS, Feature
from uvdro._io.features.matrix import InputMatrix, encode_features, named_frame

__all__ = ["KINDS", "Feature", "InputMatrix", "encode_features", "named_frame"]
