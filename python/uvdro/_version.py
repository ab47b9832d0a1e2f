"""The version, in the lowest layer, since files and reports record it."""

__version__ = "0.2.0"
