"""What `diagnose` returns, and how it reads."""

import math
import textwrap
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._diagnose.findings import Finding
from uvdro._diagnose.plot import draw_groups
from uvdro._inputs.groups import spell
from uvdro._results import Figure, Result, Section, Summary, TextTable, format_number
from uvdro._results.formatting import format_share
from uvdro._results.summary import Block
from uvdro._utils.messages import count, listing

GIVEAWAY = "gives the target away"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Diagnosis(Result):
    """The groups on which a model fails. Print it, or call `plot`, `to_frame` or `to_html`.

    Attributes
    ----------
    findings : list of Finding
        The confirmed groups, most important first. At most a third of a group's rows are also in
        the groups above it.
    loss_name : {"squared error", "log loss", "error rate"}
        The loss, for numbers, chances or decisions.
    loss : float
        Its mean on held-out rows.
    n_rows, n_searched, n_confirmed : int
        The rows that were given, that were searched, and that tested what was found.
    n_clusters : int
        How many independent draws the rows of both halves came to.
    n_conditions : int
        The single conditions that the search could combine.
    detectable : dict
        For each of several shares of the rows, about how many times the rest's loss a group of
        two conditions needs, to be listed four times in five. Milder failures may be missed.
    left_out : dict
        The columns that were not searched, each with the reason.
    remarks : list of str
        Anything else about the data that bears on the figures.
    """

    findings: list[Finding]
    loss_name: str
    loss: float
    n_rows: int
    n_searched: int
    n_confirmed: int
    n_clusters: int
    n_conditions: int
    detectable: dict[float, float]
    left_out: dict[str, str]
    remarks: list[str]

    @property
    def labels(self) -> NDArray[np.object_]:
        """The name of each row's first group, or "rest": annotations for `compare` or a fit."""
        labels = np.full(self.n_rows, "rest", dtype=object)
        for finding in reversed(self.findings):
            labels[finding.rows] = finding.name
        return labels

    def _summarize(self) -> Summary:
        caption = (
            "Each group's size against its loss, with a 95% interval. A failure in the grey region "
            "is too small or too mild to be found reliably."
        )
        draw = partial(draw_groups, self.findings, self.detectable, self.loss_name)
        plots = [Figure("groups", draw, caption, 3.8)] if self.n_conditions else []
        table: list[Block] = [self._table(), self._bias_note()] if self.findings else []
        sections = [
            Section("", [*plots, *table]),
            Section("What to do", [self._advice()]),
            Section("How far to trust this", [self._limits()]),
        ]
        values = {name: value for name, value in vars(self).items() if name != "findings"}
        frames = {"findings": map(_record, self.findings)}
        return Summary("Where the model fails", self._headline(), sections, values, frames)

    def _headline(self) -> list[str]:
        leaks = [name for name, why in self.left_out.items() if why == GIVEAWAY]
        warning = f"Not searched, as it gives the target away: {listing(leaks)}."
        warning += " If that is known only afterwards, keep it from the model."
        return [self._verdict(), *[warning] * bool(leaks), *self.remarks]

    def _verdict(self) -> str:
        if not self.n_conditions:
            return (
                "Nothing could be searched: that takes at least 40 rows in 10 clusters, and a "
                f"column that divides them. There are {self._extent()}."
            )
        if not self.findings:
            return "No group was confirmed on which the model does worse than on the rest."
        first, n = self.findings[0], sum(finding.kind != "unsure" for finding in self.findings)
        how_bad = f"its {self.loss_name} is {_times(first.ratio.value)} times that of the rest"
        worst = f"Where {first.name} ({format_share(first.share)} of the rows), " + (
            how_bad if math.isfinite(first.ratio.value) else "it makes all of its errors"
        )
        if not n:
            return f"The model was not found to fail on any group. {worst}, but it expects that."
        return f"The model fails on {count(n, 'group')}. {worst}."

    def _table(self) -> TextTable:
        header = ["", "group", "rows", "share", self.loss_name, "rest", "times the rest", "bias"]
        rows = [
            [
                str(rank),
                textwrap.fill(finding.name, 34, break_on_hyphens=False, break_long_words=False),
                f"{finding.n_rows:,}",
                format_share(finding.share),
                format_number(finding.loss),
                format_number(finding.rest_loss),
                "{} [{}, {}]".format(*map(_times, finding.ratio)),
                "+" * (finding.bias.value > 0) + format_number(finding.bias.value, 2),
                finding.kind,
            ]
            for rank, finding in enumerate(self.findings, 1)
        ]
        return TextTable([[*header, "kind"], *rows], words=(1, 8))

    def _bias_note(self) -> str:
        classes = {finding.bias_class for finding in self.findings}
        if classes == {None}:
            return "Intervals are 95%. Bias is the mean prediction less the mean outcome."
        which = f'"{spell(classes.pop())}"' if len(classes) == 1 else "the class most amiss"
        return f"Intervals are 95%. Bias is the predicted share of {which} less its true share."

    def _advice(self) -> list[str]:
        """Groups that need the same thing share a line."""
        ranks: dict[str, list[str]] = {}
        for rank, finding in enumerate(self.findings, 1):
            ranks.setdefault(finding.advice, []).append(str(rank))
        return [
            f"Group{'s' * (len(own) > 1)} {', '.join(own)}: {advice}"
            for advice, own in ranks.items()
        ]

    def _limits(self) -> list[str]:
        lines = []
        if self.n_conditions:
            lines.append(
                f"Of {self._extent()}, {self.n_searched:,} were searched with "
                f"{count(self.n_conditions, 'condition')}, alone and combined. The other "
                f"{self.n_confirmed:,} tested what was found, and gave the figures."
            )
            lines.append(self._missable())
        if vague := [str(k) for k, f in enumerate(self.findings, 1) if f.ratio.low < 1]:
            lines.append(
                f"In group {', '.join(vague)} the typical row is worse, but a few large errors "
                "leave the mean uncertain."
            )
        for why in dict.fromkeys(why for why in self.left_out.values() if why != GIVEAWAY):
            names = [name for name, reason in self.left_out.items() if reason == why]
            lines.append(
                f"Not searched, as {'each' if len(names) > 1 else 'it'} {why}: {listing(names)}."
            )
        return lines

    def _missable(self) -> str:
        reach = [(s, r) for s, r in self.detectable.items() if r < math.inf and s >= 0.02]
        if not reach:
            why = "so few rows" if self.loss else "no errors"
            return f"With {why} to go on, a failure of any size could have been missed."
        (share, ratio), *others = reach[:3:2]
        larger = "".join(f", or {format_share(s)} with under {_times(r)} times" for s, r in others)
        return (
            f"It could have missed {format_share(share)} of the rows with under {_times(ratio)} "
            "times "
            f"the rest's {self.loss_name}{larger}, or a group that these columns do not describe."
        )

    def _extent(self) -> str:
        n_judged = self.n_searched + self.n_confirmed
        rows = count(n_judged, "row" if n_judged == self.n_rows else "judged row")
        return rows + f" in {count(self.n_clusters, 'cluster')}" * (self.n_clusters < n_judged)


def _record(finding: Finding) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for name, value in vars(finding).items():
        if name != "rows":
            record |= value.columns(name) if name in ("ratio", "bias") else {name: value}
    return record


def _times(ratio: float) -> str:
    return format_number(ratio, 2)
