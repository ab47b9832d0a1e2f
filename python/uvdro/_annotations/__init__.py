"""From whatever a user passes as `annotations` to distances between rows."""

from uvdro._annotations.encode import ENCODING_DEFAULTS, EncodedAnnotations, encode_annotations
from uvdro._annotations.variable import Variable, unannotated

__all__ = [
    "ENCODING_DEFAULTS",
    "EncodedAnnotations",
    "Variable",
    "encode_annotations",
    "unannotated",
]
