"""What `compare` returns."""

import json
import textwrap
from dataclasses import dataclass
from typing import Any

from uvdro._compare import plots
from uvdro._compare.grounds import Source
from uvdro._compare.intervals import Interval
from uvdro._compare.scores import TITLES, MethodScores
from uvdro._compare.verdict import Mix, Verdict, format_change
from uvdro._held_out import format_measure, measure_title
from uvdro._results.formatting import format_table, jsonable
from uvdro._utils.optional import require
from uvdro._utils.validation import check_choice

_MAX_GROUPS_IN_FULL = 4


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """Whether robust training helped, and the evidence. Print it to read both.

    A change is relative to plain training, so -0.2 is a fifth lower. It has a `value`, and the
    `low` and `high` ends of a 95% interval.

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
        Both the "plain" and the "robust" model, refitted on all rows.
    """

    verdict: Verdict
    summary: list[str]
    judged_on: Source
    group_sizes: dict[str, int]
    loss: str
    models: dict[str, Any]
    _scores: dict[str, MethodScores]
    _mix: Mix | None

    @property
    def recommended(self) -> str:
        """The key in `models`: "robust" if the verdict is "helps", and else "plain"."""
        return "robust" if self.verdict == "helps" else "plain"

    @property
    def model(self) -> Any:
        """The recommended model, refitted on all rows."""
        return self.models[self.recommended]

    @property
    def worst_group_change(self) -> Interval:
        """The relative change in the worst group's loss: its `value`, `low` and `high`."""
        return self._scores["robust"].worst_group_change

    @property
    def average_change(self) -> Interval:
        """The same for the average loss."""
        return self._scores["robust"].average_change

    @property
    def break_even_share(self) -> float | None:
        """The share of plain training's worst group above which the robust model wins, if any."""
        return self._mix and self._mix.break_even

    def to_frame(self, table: str = "groups") -> Any:
        """Give a pandas DataFrame.

        Parameters
        ----------
        table : {"groups", "methods"}, default="groups"
            A row for each group and method, or a row for each method with its changes.
        """
        check_choice(table, "table", ["groups", "methods"])
        pandas = require("pandas", extra="pandas", purpose="to_frame")
        return pandas.DataFrame(_by_group(self) if table == "groups" else _by_method(self))

    def to_dict(self) -> dict[str, Any]:
        """Give the verdict and both tables as values that strict JSON can hold."""
        names = ["verdict", "recommended", "summary", "judged_on", "loss"]
        names += ["worst_group_change", "average_change", "break_even_share"]
        content = {name: getattr(self, name) for name in names}
        return dict(jsonable(content | {"methods": _by_method(self), "groups": _by_group(self)}))

    def to_json(self) -> str:
        """Give `to_dict` as text."""
        return json.dumps(self.to_dict(), indent=2)

    def plot(self, kind: str = "groups", *, ax: Any = None) -> Any:
        """Draw on `ax`, or on a new figure, and return the axes. It needs the ``plot`` extra.

        Parameters
        ----------
        kind : {"groups", "mix"}, default="groups"
            Each group's loss with its interval, or each method's average loss as plain
            training's worst group grows.
        ax : matplotlib Axes, optional
        """
        check_choice(kind, "kind", ["groups", "mix"])
        if kind == "groups":
            return plots.group_losses(self._scores, list(self.group_sizes), self.loss, ax)
        if self._mix is None:
            raise ValueError("The rows were judged as one group, so there is no mix to shift.")
        return plots.shifting_mix(self._mix, self.loss, ax)

    def __repr__(self) -> str:
        lines = [f"Verdict: {self.verdict}.", *self.summary]
        blocks = ["\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)]
        blocks.append(format_table(method_table(self)))
        is_brief = len(self.group_sizes) > _MAX_GROUPS_IN_FULL
        blocks.append(format_table(group_table(self, brief=is_brief), words=(0, 2)))
        return "\n\n".join(blocks)


def method_table(comparison: Comparison) -> list[list[str]]:
    rows = [["Method", "worst group", "change [95%]", "average", "change [95%]"]]
    for name, scores in comparison._scores.items():
        worst, average = (
            "" if name == "plain" else format_change(change)
            for change in (scores.worst_group_change, scores.average_change)
        )
        losses = f"{scores.worst_group_loss:#.4g}", f"{scores.average_loss:#.4g}"
        rows.append([TITLES[name], losses[0], worst, losses[1], average])
    return rows if len(comparison.group_sizes) > 1 else [[row[0], *row[3:]] for row in rows]


def group_table(comparison: Comparison, *, brief: bool = False) -> list[list[str]]:
    """The `brief` table leaves out the baselines."""
    measures = ["loss", *comparison._scores["plain"].metrics]
    rows = [["Group", "rows", "Method", *(measure_title(k).replace(" ", "\n") for k in measures)]]
    for record in _by_group(comparison):
        if not brief or record["method"] in ("plain", "robust"):
            is_first = record["method"] == "plain"
            group = [record["group"], f"{record['size']:,}"] if is_first else ["", ""]
            values = [format_measure(name, record[name]) for name in measures]
            rows.append([*group, TITLES[record["method"]], *values])
    return rows


def _by_group(comparison: Comparison) -> list[dict[str, Any]]:
    return [
        {"group": group, "method": name, "size": size}
        | _columns("loss", scores.group_losses[k])
        | scores.group_metrics[k]
        for k, (group, size) in enumerate(comparison.group_sizes.items())
        for name, scores in comparison._scores.items()
    ]


def _by_method(comparison: Comparison) -> list[dict[str, Any]]:
    return [
        {"method": name, "worst_group_loss": scores.worst_group_loss}
        | _columns("worst_group_change", scores.worst_group_change)
        | {"average_loss": scores.average_loss}
        | _columns("average_change", scores.average_change)
        | scores.metrics
        for name, scores in comparison._scores.items()
    ]


def _columns(name: str, interval: Interval) -> dict[str, Any]:
    return dict(zip([name, f"{name}_low", f"{name}_high"], interval, strict=True))
