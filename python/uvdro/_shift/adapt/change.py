"""What a new batch showed, and what `adapt` did about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uvdro._results import Estimate, Figure, Result, Section, Summary, TextTable, format_number
from uvdro._results.axes import BLUE, GREY
from uvdro._results.formatting import format_share
from uvdro._shift.adapt.drift import SMALL_EFFECT, FeatureShift
from uvdro._shift.adapt.mix import NOTABLE, WIDE
from uvdro._utils.messages import count, listing

MIN_ROWS = 10  # or outcomes, to say anything
_MAX_SHOWN = 10


class Share(NamedTuple):
    name: str
    training: float
    new: float
    low: float
    high: float

    @property
    def has_moved(self) -> bool:
        return not self.low <= self.training <= self.high

    def describe(self) -> str:
        return f"{format_share(self.new)} [{format_share(self.low)}, {format_share(self.high)}]"


class LossChange(NamedTuple):
    name: str
    before: float
    after: float  # cross-validated
    gain: Estimate  # 1 - after / before


@dataclass(frozen=True, kw_only=True, repr=False)
class Change(Result):
    """How a batch differs from the training rows: the `change_` of an adapted model.

    Print it, or plot its "mix", "features" or "loss". `to_frame` has "features" and "mix".

    Attributes
    ----------
    n_rows, n_outcomes : int
        In the batch. Where uneven weights are worth fewer than 10, it is that worth.
    mix : tuple of (name, training, new, low, high)
        Each subpopulation's share, with a 95% interval for the new one. It is empty if the model
        has no subpopulations.
    features : tuple of (name, training, new, effect, moved, low, high, outside)
        The 20 that moved most, and up to 20 more that left their training range: the two means,
        their difference in standard deviations, whether that counts as a move, the training range,
        and the share of the batch outside it, or 0 if that is about as in training.
    n_features, n_moved : int
        A category or a word counts as one feature.
    loss : (name, before, after, gain) or None
        On the rows with an outcome, if they corrected the model: its loss as it was, its
        cross-validated loss now, and the share by which it fell, with a 95% interval.
    was_corrected : bool
        Whether the model already had a correction, which it keeps.
    has_one_class : bool
        Whether the outcomes went unused, because the other classes seem to have been left blank.
    """

    n_rows: int
    n_outcomes: int
    mix: tuple[Share, ...] = ()
    features: tuple[FeatureShift, ...] = ()
    n_features: int = 0
    n_moved: int = 0
    loss: LossChange | None = None
    was_corrected: bool = False
    has_one_class: bool = False

    @property
    def shows_mix(self) -> bool:
        """Whether the features narrow the mix down. If not, `mix` is only the best guess."""
        return any(share.has_moved or share.high - share.low < WIDE for share in self.mix)

    def _summarize(self) -> Summary:
        frames = {name: [row._asdict() for row in vars(self)[name]] for name in ("features", "mix")}
        values = vars(self) | {"shows_mix": self.shows_mix}
        if self.n_rows < MIN_ROWS:
            why = f"With {count(self.n_rows, 'row')}, nothing can be said of the batch"
            findings = [f"{why}, so the model is unchanged. It needs {MIN_ROWS}."]
        else:
            loss, inputs = self._loss_findings(), self._mix_findings() + self._feature_findings()
            findings = loss + inputs if self.loss else inputs + loss
        sections = [*self._mix_sections(), *self._feature_sections()]
        if self.loss is not None:
            caption, (name, *losses, _) = "On the rows with an outcome, each held out.", self.loss
            bars = name.capitalize(), ["Before", "After"], {"": losses}
            figure = Figure.of_bars("loss", caption, *bars, colours=[GREY, BLUE])
            sections.append(Section("The loss", [figure]))
        return Summary("What changed in the new rows", findings, sections, values, frames)

    def _mix_findings(self) -> list[str]:
        if not self.mix:
            return []
        grown = max(self.mix, key=lambda s: (s.low > s.training, s.new - s.training))
        is_clear, rows = any(share.has_moved for share in self.mix), count(self.n_rows, "row")
        if is_clear or sum(abs(s.new - s.training) for s in self.mix) / 2 > NOTABLE:
            return [
                f"{grown.name!r} {'went' if is_clear else 'may have gone'} from "
                f"{format_share(grown.training)} of the training rows to {grown.describe()} of "
                "these "
                f"{self.n_rows:,}{'' if self.shows_mix else ', whose features barely show it'}. "
                "The model is set to that mix."
            ]
        if self.shows_mix:
            return [f"The mix of these {rows} does not clearly differ from training's."]
        return [f"The features of these {rows} do not show the mix, so it is set to training's."]

    def _feature_findings(self) -> list[str]:
        findings = [f"No feature's mean clearly moved by {SMALL_EFFECT} deviations or more."]
        if moved := [shift.name for shift in self.features if shift.moved][:3]:
            most = ", most of all" if self.n_moved > len(moved) else ":"
            features = count(self.n_features, "feature")
            findings = [f"{self.n_moved:,} of {features} moved{most} {listing(moved)}."]
        if outside := [shift.name for shift in self.features if shift.outside > 0.5]:
            findings.append(f"Most new values of {listing(outside)} are outside training's range.")
        return findings

    def _loss_findings(self) -> list[str]:
        outcomes = count(self.n_outcomes, "outcome")
        if self.loss is not None:
            name, before, after, gain = self.loss
            return [
                f"On {outcomes}, adapting takes the cross-validated {name} from "
                f"{format_number(before)} to {format_number(after)}, a gain of {gain:z.0%}."
            ]
        if self.has_one_class:
            why = (
                f"All {outcomes} are of one class, where the model expects others, so they were "
                "not used. If a blank means another class, fill it in."
            )
        elif self.n_outcomes:
            why = f"A correction takes {MIN_ROWS} outcomes, and the batch has {self.n_outcomes}."
        else:
            why = "Only outcomes can show whether the model is still right, and the batch has none."
        if self.was_corrected:
            return [why, "The correction from earlier outcomes is kept."]
        return [why] if self.mix else [why, "With no subpopulations, the model is unchanged."]

    def _mix_sections(self) -> Iterator[Section]:
        largest = sorted(self.mix, key=lambda share: -abs(share.new - share.training))[:_MAX_SHOWN]
        if shown := [s for s in self.mix if s in largest and s[2:] != (s.training, 0, 1)]:
            rows = [[share.name, format_share(share.training), share.describe()] for share in shown]
            table = TextTable([["subpopulation", "training", "new [95% interval]"], *rows])
            heading = "The mix" if len(shown) == len(self.mix) else "The shares that changed most"
            caption = "Each subpopulation's share, with a 95% interval for the new rows."
            shares = {"Training": [s.training for s in shown], "New": [s[2:] for s in shown]}
            bars = "Share of rows", [share.name for share in shown], shares, format_share
            yield Section(heading, [table, Figure.of_bars("mix", caption, *bars)])

    def _feature_sections(self) -> Iterator[Section]:
        if shown := self.features[:_MAX_SHOWN]:
            header = ["feature", "training mean", "new mean", "standard deviations"]
            rows = [
                [s.name, format_number(s.training), format_number(s.new), f"{s.effect:+.2f}"]
                for s in shown
                if s.moved
            ]
            tables = [TextTable([header, *rows])] if rows else []
            yield Section("The features that moved most", [*tables, _plot_features(shown)])
        if rows := [
            [shift.name, f"{shift.low:,.10g} to {shift.high:,.10g}", format_share(shift.outside)]
            for shift in sorted(self.features, key=lambda shift: -shift.outside)[:_MAX_SHOWN]
            if shift.outside
        ]:
            table = TextTable([["feature", "training range", "new rows outside"], *rows])
            yield Section("Values outside the training range", [table])


def _plot_features(shifts: Sequence[FeatureShift]) -> Figure:
    effects = np.clip([shift.effect for shift in shifts], -100, 100)  # a constant's is infinite
    caption = f"A grey bar is under {SMALL_EFFECT} deviations, or within chance."
    axis, names = "Change in the mean (standard deviations)", [shift.name for shift in shifts]
    colours = [BLUE if shift.moved else GREY for shift in shifts]
    return Figure.of_bars(
        "features", caption, axis, names, {"": effects}, "{:+z.2f}".format, colours
    )
