"""One way to show a result: it gives a `Summary`, from which `Result` makes every view."""

from uvdro._results.formatting import format_number
from uvdro._results.intervals import Estimate
from uvdro._results.result import Result
from uvdro._results.summary import Figure, Section, Summary, TextTable

__all__ = ["Estimate", "Figure", "Result", "Section", "Summary", "TextTable", "format_number"]
