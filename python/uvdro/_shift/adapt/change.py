"""What a new batch showed, and what `adapt` did about it."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from uvdro._results import Estimate, Figure, Result, Section, Summary, TextTable, format_number
from uvdro._shift.adapt import plots
from uvdro._shift.adapt.drift import SMALL_EFFECT, FeatureShift
from uvdro._utils.wording import count, listing

MIN_ROWS = 10  # or outcomes, to say anything
_MAX_SHOWN = 10
_NOTABLE = 0.05  # a change in a share


class Share(NamedTuple):
    name: str
    training: float
    new: float
    low: float
    high: float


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
        In the batch.
    mix : tuple of (name, training, new, low, high)
        Each subpopulation's share, with a 95% interval for the new one. It is empty if the model
        has no subpopulations.
    shows_mix : bool
        Whether the features say enough to estimate the mix.
    mix_explains : bool
        Whether some mix accounts for how the features moved.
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
    shows_mix: bool = False
    mix_explains: bool = False
    features: tuple[FeatureShift, ...] = ()
    n_features: int = 0
    n_moved: int = 0
    loss: LossChange | None = None
    was_corrected: bool = False
    has_one_class: bool = False

    def _summarize(self) -> Summary:
        frames = {
            "features": [shift._asdict() for shift in self.features],
            "mix": [share._asdict() for share in self.mix],
        }
        values = {name: value for name, value in vars(self).items() if name not in frames}
        if self.n_rows < MIN_ROWS:
            why = f"With {count(self.n_rows, 'row')}, nothing can be said of the batch"
            findings, sections = [f"{why}, so the model is unchanged. It needs {MIN_ROWS}."], []
        else:
            mix, features = self._mix_findings(), self._feature_findings()
            first, last = (
                ([], self._loss_findings()) if self.loss is None else (self._loss_findings(), [])
            )
            findings = [*first, *mix, *features, *last]
            sections = [self._mix_section(), *self._feature_sections(), self._loss_section()]
        return Summary("What changed in the new rows", findings, sections, values, frames)

    def _mix_findings(self) -> list[str]:
        if not self.mix:
            return []
        rows = count(self.n_rows, "row")
        if not self.shows_mix:
            return [
                f"The features of these {rows} do not show the mix, so it is set to training's."
            ]
        is_clear = any(not share.low <= share.training <= share.high for share in self.mix)
        grown = max(self.mix, key=lambda s: (s.low > s.training, s.new - s.training))
        if is_clear or grown.new - grown.training > _NOTABLE:
            finding = (
                f"{grown.name!r} {'went' if is_clear else 'may have gone'} from "
                f"{_percent(grown.training)} of the training rows to {_interval(grown)} of these "
                f"{self.n_rows:,}. The model is set to that mix."
            )
        else:
            finding = f"The mix of these {rows} does not clearly differ from training's."
        doubt = (
            "No mix explains all that moved, so the estimate is cautious, and its interval wide."
        )
        return [finding] if self.mix_explains else [finding, doubt]

    def _feature_findings(self) -> list[str]:
        moved = [shift.name for shift in self.features if shift.moved]
        if moved:
            most = (
                f", most of all {listing(moved[:3])}" if len(moved) > 3 else f": {listing(moved)}"
            )
            findings = [f"{self.n_moved:,} of {count(self.n_features, 'feature')} moved{most}."]
        else:
            findings = [f"No feature's mean clearly moved by {SMALL_EFFECT} deviations or more."]
        if outside := [shift.name for shift in self.features if shift.outside > 0.5]:
            findings.append(
                f"Most new values of {listing(outside)} lie outside the training range, where the "
                "model has seen nothing."
            )
        return findings

    def _loss_findings(self) -> list[str]:
        outcomes = count(self.n_outcomes, "outcome")
        if self.loss is not None:
            name, before, after, gain = self.loss
            figures = f"{format_number(before)} before, and {format_number(after)} after"
            verdict = "lowers" if gain.low > 0 else "raises" if gain.high < 0 else ""
            verdict = f"{verdict} the" if verdict else "makes no clear difference to the"
            return [
                f"On {outcomes}, adapting {verdict} cross-validated {name}: {figures}, a gain of "
                f"{gain:z.0%}."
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
        return (
            [why] if self.mix else [why, "With no subpopulations either, the model is unchanged."]
        )

    def _mix_section(self) -> Section:
        if not self.shows_mix:
            return Section("The mix", [])
        largest = sorted(self.mix, key=lambda share: -abs(share.new - share.training))[:_MAX_SHOWN]
        shown = [share for share in self.mix if share in largest]
        rows = [[share.name, _percent(share.training), _interval(share)] for share in shown]
        caption = "Each subpopulation's share, with a 95% interval for the new rows."
        draw = partial(plots.mix, shown)
        heading = f"The {len(shown)} of {len(self.mix):,} shares that changed most"
        return Section(
            "The mix" if len(shown) == len(self.mix) else heading,
            [
                TextTable([["subpopulation", "training", "new [95% interval]"], *rows]),
                Figure("mix", draw, caption, plots.height(len(shown))),
            ],
        )

    def _feature_sections(self) -> list[Section]:
        shown = self.features[:_MAX_SHOWN]
        moved = [
            [shift.name, *map(format_number, (shift.training, shift.new)), f"{shift.effect:+.2f}"]
            for shift in shown
            if shift.moved
        ]
        outside = [
            [shift.name, f"{shift.low:,.10g} to {shift.high:,.10g}", _percent(shift.outside)]
            for shift in sorted(self.features, key=lambda shift: -shift.outside)[:_MAX_SHOWN]
            if shift.outside
        ]
        caption = f"A grey bar is under {SMALL_EFFECT} deviations, or within chance."
        figure = Figure(
            "features", partial(plots.features, shown), caption, plots.height(len(shown))
        )
        header = ["feature", "training mean", "new mean", "standard deviations"]
        return [
            Section("The features that moved most", _table(header, moved) + [figure] * bool(shown)),
            Section(
                "Values outside the training range",
                _table(["feature", "training range", "new rows outside"], outside),
            ),
        ]

    def _loss_section(self) -> Section:
        if self.loss is None:
            return Section("The loss", [])
        caption = f"On the {self.n_outcomes:,} rows with an outcome, each held out in turn."
        draw = partial(plots.loss, *self.loss[:3])
        return Section("The loss", [Figure("loss", draw, caption, plots.height(2))])


def _table(header: list[str], rows: list[list[str]]) -> list[TextTable | Figure]:
    return [TextTable([header, *rows])] if rows else []


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.095 or 0.995 <= share < 1 else f"{share:.0%}"


def _interval(share: Share) -> str:
    return f"{_percent(share.new)} [{_percent(share.low)}, {_percent(share.high)}]"
