"""Models as JSON. docs/files.md is the specification."""

from uvdro._io.model_file.document import load, save

__all__ = ["load", "save"]
