"""The table of a fit's subpopulations."""

from dataclasses import dataclass
from typing import Any

from uvdro._results import Figure, Result, Section, Summary, TextTable
from uvdro._results.formatting import format_number, format_share
from uvdro._utils.typing import FloatArray

_COLUMNS = ("subpopulation", "size", "share", "weight", "plain_loss", "loss", "words")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Subpopulations(Result):
    """The subpopulations that a ShiftRobust fit used or, on the "plain" route, suggests.

    Print it, or call `to_frame`, `plot`, `to_json` or `to_html`.

    Attributes
    ----------
    route : {"labels", "words", "notes", "plain"}
        Where the subpopulations came from. On "plain" none was used, and those listed are
        candidates, which may overlap: name one as `shift`, or label some rows.
    reason : str
        Why that route was taken, and what the held-out rows made of it.
    readings : tuple of str
        How each column of annotations was read.
    names : tuple of str
    words : tuple of tuple of str
        Words that are typical of each one's notes. A word is listed only if five rows use it.
    sizes, shares : ndarray
        Each one's expected number of rows, and its share of the sample weight.
    weights : ndarray
        Each one's share of the worst mix, over its share in training.
        Plain training gives all of them 1.
    plain_losses, losses : ndarray
        Each one's held-out loss under plain training, and under the model for the worst mix.
        These rows also chose that mix, so ask `uvdro.compare` for a fair verdict.
    """

    route: str
    reason: str
    readings: tuple[str, ...]
    names: tuple[str, ...]
    words: tuple[tuple[str, ...], ...]
    sizes: FloatArray
    shares: FloatArray
    weights: FloatArray
    plain_losses: FloatArray
    losses: FloatArray

    def to_frame(self, table: str | None = None) -> Any:
        """Give a pandas DataFrame with a row for each subpopulation."""
        frame = super().to_frame(table).reindex(columns=_COLUMNS)
        return frame.set_index(_COLUMNS[0])

    def _summarize(self) -> Summary:
        words = [", ".join(each) for each in self.words]
        figures = self.sizes, self.shares, self.weights, self.plain_losses, self.losses
        rows = zip(self.names, *figures, words, strict=True)
        bars = {"Plain training": self.plain_losses, "For the worst mix": self.losses}
        bars = {"": self.losses} if self.route == "plain" else bars
        labels = [f"{n} ({format_share(s)})" for n, s in zip(self.names, self.shares, strict=True)]
        plot = Figure.of_bars(
            "losses", "Each with its share of the rows.", "Held-out loss", labels, bars
        )
        return Summary(
            title="Subpopulations",
            findings=[" ".join([*self.readings, f"Route: {self.route}.", self.reason])],
            sections=[Section("", [self._table(words), plot])] if self.names else [],
            values={"route": self.route, "reason": self.reason, "readings": self.readings},
            frames={"subpopulations": [dict(zip(_COLUMNS, row, strict=True)) for row in rows]},
        )

    def _table(self, words: list[str]) -> TextTable:
        is_used = self.route != "plain"
        columns = {
            "subpopulation" if is_used else "candidate": list(self.names),
            "rows": [f"{size:,.0f}" for size in self.sizes],
            "share": [f"{share:.1%}" for share in self.shares],
            "plain loss": list(map(format_number, self.plain_losses)),
        }
        if is_used:
            columns["worst mix"] = [f"{share:.1%}" for share in self.shares * self.weights]
            columns["loss for it"] = list(map(format_number, self.losses))
        text_columns = (0, len(columns))
        if any(words):
            columns["typical words"] = words
        return TextTable([list(columns), *zip(*columns.values(), strict=True)], text_columns)
