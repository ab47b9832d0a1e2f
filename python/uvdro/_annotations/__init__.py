"""From whatever a user passes as `annotations` to distances between rows."""

from uvdro._annotations.encode import encode_annotations
from uvdro._annotations.encoded import EncodedAnnotations
from uvdro._annotations.variable import Variable

__all__ = ["EncodedAnnotations", "Variable", "encode_annotations"]
