"""The table of a fit's subpopulations."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from uvdro._results.axes import get_axes, literal
from uvdro._results.formatting import format_table
from uvdro._utils.optional import require
from uvdro._utils.typing import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Subpopulations:
    """The subpopulations that a ShiftRobust fit used or, on the "plain" route, suggests.

    Print it, or call `to_frame` or `plot`.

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
        Each one's worst-case weight. Plain training gives all of them 1.
    plain_losses, losses : ndarray
        Each one's held-out loss under plain training, and an estimate of it after reweighting.
        These rows also chose the weights, so ask `uvdro.compare` for a fair verdict.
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

    def __repr__(self) -> str:
        text = textwrap.fill(" ".join([*self.readings, f"Route: {self.route}.", self.reason]), 100)
        if not self.names:
            return text
        is_used = self.route != "plain"
        columns = {
            "subpopulation" if is_used else "candidate": self.names,
            "rows": [f"{size:,.0f}" for size in self.sizes],
            "share": [f"{share:.1%}" for share in self.shares],
        }
        if is_used:
            columns["weight"] = [f"{weight:.2f}" for weight in self.weights]
        columns["held-out loss"] = [f"{loss:.3g}" for loss in self.plain_losses]
        if is_used:
            columns["reweighted"] = [f"{loss:.3g}" for loss in self.losses]
        text_columns = [0]
        if any(self.words):
            text_columns.append(len(columns))
            columns["typical words"] = [", ".join(words) for words in self.words]
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        return f"{text}\n\n{format_table(rows, words=text_columns)}"

    def to_frame(self) -> Any:
        """Give a pandas DataFrame with a row for each subpopulation."""
        pandas = require("pandas", extra="pandas", purpose="to_frame")
        columns = {
            "size": self.sizes,
            "share": self.shares,
            "weight": self.weights,
            "plain_loss": self.plain_losses,
            "loss": self.losses,
            "words": [", ".join(words) for words in self.words],
        }
        return pandas.DataFrame(columns, index=pandas.Index(self.names, name="subpopulation"))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each subpopulation's held-out loss, before and after reweighting.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        matplotlib Axes
        """
        if not self.names:
            raise ValueError(f"There are no subpopulations to plot. {self.reason}")
        ax = get_axes(ax, size=(7, 1.4 + 0.55 * len(self.names)))
        places = np.arange(len(self.names))
        facts = [f"{share:.0%} of rows" for share in self.shares]
        if self.route == "plain":
            ax.barh(places, self.plain_losses, 0.6, color="0.65")
        else:
            ax.barh(places - 0.2, self.plain_losses, 0.4, color="0.65", label="Plain training")
            ax.barh(places + 0.2, self.losses, 0.4, color="C0", label="Reweighted")
            ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
            facts = [f"{f}, weight {w:.2g}" for f, w in zip(facts, self.weights, strict=True)]
        names = (literal(textwrap.shorten(name, 40, placeholder="...")) for name in self.names)
        ax.set_yticks(places, [f"{name}\n{fact}" for name, fact in zip(names, facts, strict=True)])
        ax.set(xlabel="Held-out loss", ylim=(len(places) - 0.4, -0.6))
        return ax
