"""What `compare` returns."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from uvdro._compare import plots
from uvdro._compare.decision import Verdict, format_change, format_loss
from uvdro._compare.judging import Source
from uvdro._compare.scores import TITLES, AlongMix, MethodScores
from uvdro._held_out import format_measure, measure_title
from uvdro._results import Estimate, Figure, Result, Section, Summary, TextTable

_FOOTNOTE = "* It needs the annotation at prediction time, as no other method does."
_ADVICE = {
    "robust": "The robust model is recommended.",
    "plain": "The plain model is recommended. It can still adapt to new rows.",
}
_LIMITS = [
    "The verdict is about these groups. It says nothing of a kind of row that is absent here, or "
    "of a change within a group.",
    "A lower worst group usually costs some average loss. That pays only if the mix of groups "
    "moves, or if the worst group matters in itself.",
    "The intervals allow for which rows were held out, and not for which were trained on.",
]


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Comparison(Result):
    """Whether robust training helped, and the evidence. Print it to read both.

    A change is relative to plain training, so -0.2 is a fifth lower. It has a `value`, and the
    `low` and `high` ends of a 95% interval. `to_frame` gives the tables "groups", "methods" and
    "mixes", and `plot` draws "groups" or "mix".

    Attributes
    ----------
    verdict : {"helps", "unclear", "harms"}
        The robust model's worst group against tuned plain training's.
    summary : list of str
        The sentences that explain the verdict, its price, and what would settle an unclear one.
    judged_on : {"groups", "labels", "subpopulations", "all rows"}
    group_sizes : dict
        The number of held-out rows that each group was judged on.
    loss : str
        The name of the loss.
    models : dict
        Both the "plain" and the "robust" model, refitted on all rows. The plain one is the robust
        one set to the training mix, so it can still `adapt`.
    """

    verdict: Verdict
    summary: list[str]
    judged_on: Source
    group_sizes: dict[str, int]
    loss: str
    models: dict[str, Any]
    _scores: dict[str, MethodScores]
    _mix: AlongMix | None

    @property
    def recommended(self) -> str:
        """The key in `models`: "robust" if the verdict is "helps", and else "plain"."""
        return "robust" if self.verdict == "helps" else "plain"

    @property
    def model(self) -> Any:
        """The recommended model, refitted on all rows."""
        return self.models[self.recommended]

    @property
    def worst_group_change(self) -> Estimate:
        """The relative change in the worst group's loss: its `value`, `low` and `high`."""
        return self._scores["robust"].worst_group_change

    @property
    def average_change(self) -> Estimate:
        """The same for the average loss."""
        return self._scores["robust"].average_change

    @property
    def break_even_share(self) -> float | None:
        """The share of plain training's worst group above which the robust model wins, if any."""
        return self._mix and self._mix.break_even

    def _summarize(self) -> Summary:
        names = ["verdict", "recommended", "summary", "judged_on", "loss"]
        names += ["worst_group_change", "average_change", "break_even_share"]
        by_group, by_mix = self._by_group(), self._by_mix()
        return Summary(
            "Does robust training help?",
            [f"Verdict: {self.verdict}.", *self.summary, _ADVICE[self.recommended]],
            [
                self._method_section(),
                self._group_section(by_group),
                self._mix_section(by_mix),
                Section("What this does not mean", [_LIMITS], is_detail=True),
            ],
            {name: getattr(self, name) for name in names},
            {"groups": by_group, "methods": self._by_method(), "mixes": by_mix},
        )

    def _by_group(self) -> list[dict[str, Any]]:
        return [
            {"group": group, "method": name, "size": size}
            | scores.group_losses[k].columns("loss")
            | scores.group_metrics[k]
            for k, (group, size) in enumerate(self.group_sizes.items())
            for name, scores in self._scores.items()
        ]

    def _by_method(self) -> list[dict[str, Any]]:
        return [
            {"method": name, "worst_group_loss": scores.worst_group_loss}
            | scores.worst_group_change.columns("worst_group_change")
            | {"average_loss": scores.average_loss}
            | scores.average_change.columns("average_change")
            | scores.metrics
            | {"needs_annotation_to_predict": name == "feature"}
            for name, scores in self._scores.items()
        ]

    def _by_mix(self) -> list[dict[str, Any]]:
        if (mix := self._mix) is None:
            return []
        return [
            {"group": mix.group, "share": share}
            | {k: float(np.interp(share, (0, 1), mix.ends[k])) for k in ("plain", "robust")}
            | {"set_to_mix": loss}
            for share, loss in mix.curve
        ]

    def _method_section(self) -> Section:
        rows = [["Method", "worst group", "change [95%]", "average", "change [95%]"]]
        for name, found in self._scores.items():
            changes = map(format_change, (found.worst_group_change, found.average_change))
            worst, average = ("", "") if name == "plain" else changes
            losses = self._format(found.worst_group_loss), self._format(found.average_loss)
            rows.append([TITLES[name], losses[0], worst, losses[1], average])
        if len(self.group_sizes) == 1:
            rows = [[row[0], *row[3:]] for row in rows]
        footnote = _FOOTNOTE * ("feature" in self._scores)
        return Section(f"Held-out {self.loss}, by method", [TextTable(rows), footnote])

    def _group_section(self, records: list[dict[str, Any]]) -> Section:
        metrics = self._scores["plain"].metrics
        titles = (measure_title(name).replace(" ", "\n") for name in metrics)
        rows = [["Group", "rows", "Method", "loss", *titles]]
        for record in records:
            if (name := record["method"]) in ("plain", "robust"):
                group = [record["group"], f"{record['size']:,}"] if name == "plain" else ["", ""]
                values = (format_measure(metric, record[metric]) for metric in metrics)
                rows.append([*group, TITLES[name], self._format(record["loss"]), *values])
        figure = Figure(
            "groups",
            partial(plots.group_losses, self._scores, list(self.group_sizes), self.loss),
            "The methods share their rows, so two of them can differ reliably although these "
            "intervals overlap.",
            plots.groups_height(len(self.group_sizes), len(self._scores)),
        )
        return Section("By group", [figure, TextTable(rows, words=(0, 2))])

    def _mix_section(self, records: list[dict[str, Any]]) -> Section:
        if (mix := self._mix) is None:
            return Section("", [])
        rows = [["Share", *(f"{record['share']:.0%}" for record in records)]]
        for name, title in plots.MIX_TITLES.items():
            rows.append([title, *(self._format(record[name]) for record in records)])
        caption = (
            "The lowest line is the best model at that share. for_mix sets a model to a share that "
            "you know, and adapt estimates the share from new rows."
        )
        figure = Figure("mix", partial(plots.mix_losses, mix, self.loss), caption)
        heading = f"The average loss as the share of {mix.group!r} changes"
        return Section(heading, [figure, *[TextTable(rows)] * bool(records)])

    def _format(self, loss: float) -> str:
        return format_loss(loss, self._scores)
