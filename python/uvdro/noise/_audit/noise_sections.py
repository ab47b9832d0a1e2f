"""The last part of an audit: how much of a gap is due to noisy features, and what to do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uvdro._results import Estimate, Figure, Section, TextTable, format_number
from uvdro.noise._audit.rows import CurvePoint, FeatureEffect, Gap, SensitivityPoint
from uvdro.noise._gaps.layout import cell, plot_intervals

_MOST_FEATURES = 8
_PARTS = ("observed", "at_zero_noise", "due_to_noise")


@dataclass(frozen=True)
class NoiseSplit:
    """The rows for one pair of groups. The first gap is that in mean residual."""

    names: Sequence[str]
    gaps: Sequence[Gap]
    features: Sequence[FeatureEffect]  # the noisy ones, the largest first
    sensitivity: Sequence[SensitivityPoint]
    curve: Sequence[CurvePoint]

    def findings(self) -> Iterator[str]:
        observed, due = self.gaps[0].observed, self.gaps[0].due_to_noise
        if due is None or _covers_zero(observed):
            return
        sign = np.sign(observed.value)
        lower, higher = self.names[:: int(sign)]
        lead = f"Predictions run {format_number(abs(observed.value))} too high for {lower}"
        lead += f", relative to {higher}."
        if np.isinf(due.high):
            yield f"{lead} How much of that is due to noise cannot be told: see the notes."
            return
        part = Estimate(sign * due.value, *sorted((sign * due.low, sign * due.high)))
        yield f"{lead} Noisy features account for {part} of that."
        clear = [e for e in self.features if e.change_if_two and not _covers_zero(e.change_if_two)]
        best = min(clear, key=lambda e: abs(observed.value + e.change_if_exact.value), default=None)
        two, four, exact = (abs(v) for v in self._after(best)) if best else [np.inf] * 3
        if best and two < abs(observed.value):
            yield (
                f"Measure {best.feature!r} again: the mean of two measurements leaves a gap of "
                f"{format_number(two)}, that of four {format_number(four)}, and an exact value "
                f"{format_number(exact)}."
            )
        elif self.features and self.features[0].change_if_two:
            yield "Measuring any one feature again would not clearly narrow that gap."

    def _after(self, effect: FeatureEffect) -> list[float]:
        changes = effect.change_if_two, effect.change_if_four, effect.change_if_exact
        return [self.gaps[0].observed.value + (c.value if c else np.nan) for c in changes]

    def sections(self) -> list[Section]:
        both_models = any(gap.use_group for gap in self.gaps)
        shown = [gap for gap in self.gaps if any(gap.observed)]
        titles = [
            g.title + f", with{'' if g.use_group else 'out'} group" * both_models for g in shown
        ]
        parts = _PARTS if self.gaps[0].due_to_noise else _PARTS[:1]
        series = {part.replace("_", " "): [getattr(g, part) for g in shown] for part in parts}
        rows = [["Gap in", *map(str.capitalize, series)]]
        rows += [
            [title, *map(_cell, row)] for title, *row in zip(titles, *series.values(), strict=True)
        ]
        text = f"Each gap is {self.names[1]} minus {self.names[0]}. A residual is the outcome less "
        text += "the predicted number or chance. SLD compares the groups' mean errors."
        text += " CLD compares one person's errors as a member of each group." * both_models
        blocks: list[Any] = [text, TextTable(rows)]
        plots = [self._dots("gaps", titles, series, "Each gap. One that crosses 0 may be chance.")]
        if self.features:
            shown_features = self.features[:_MOST_FEATURES]
            rows = [
                ["Feature", "Due to its noise", "Gap if measured twice", "Four times", "Exactly"]
            ]
            for effect in shown_features:
                after = map(format_number, self._after(effect))
                rows.append([effect.feature, _cell(effect.by_noise_source), *after])
            blocks += [
                "The gap in mean residual by feature, if the stated noise is right:",
                TextTable(rows),
            ]
            terms = {"": [effect.by_noise_source for effect in shown_features]}
            names = [effect.feature for effect in shown_features]
            plots.append(
                self._dots("features", names, terms, "The part due to each feature's noise.")
            )
        if self.sensitivity:
            rows = [["Reliability", "At zero noise", "Due to noise"]]
            for point in self.sensitivity[::2]:
                values = point.at_zero_noise, round(point.due_to_noise, 12)
                rows.append([f"{point.reliability:.3f}", *map(format_number, values)])
            text = "No noise was stated, and the data cannot reveal it. If this share of each "
            blocks += [
                text + "feature's variance were signal, the gap in mean residual would split so:",
                TextTable(rows),
            ]
            plots.append(
                Figure("sensitivity", self._plot_sensitivity, "The gap with exact features.")
            )
        if self.curve:
            caption = "The model was refitted with more noise, and the trend followed back to none."
            plots.append(Figure("curve", self._plot_curve, caption))
        return [Section("How much is due to noisy features", blocks), Section("", plots, True)]

    def _dots(self, kind: str, labels: list[str], series: Any, caption: str) -> Figure:
        def draw(ax: Any) -> None:
            plot_intervals(ax, labels, series).set_xlabel(self._label, parse_math=False)

        return Figure(kind, draw, caption, 1.3 + 0.5 * len(labels))

    @property
    def _label(self) -> str:
        first, second = (
            name if len(name) < 30 else f"{name[:13]}...{name[-13:]}" for name in self.names
        )
        return f"gap, {second} minus {first}"

    def _plot_sensitivity(self, ax: Any) -> None:
        ax.plot(*np.transpose([(p.reliability, p.at_zero_noise) for p in self.sensitivity]), "o-")
        ax.xaxis.set_inverted(True)
        self._finish(ax, "assumed reliability of the features (1 gives the observed gap)")

    def _plot_curve(self, ax: Any) -> None:
        added, fitted, measured = np.array(
            [(p.added_noise, p.fitted, p.measured) for p in self.curve], float
        ).T
        ax.plot(added, measured, "o", color="C0", label="refitted")
        ax.plot(added[added >= 0], fitted[added >= 0], color="C0", linewidth=1)
        ax.plot(added[added <= 0], fitted[added <= 0], "--", color="C1", label="extrapolated")
        if (end := self.gaps[0].at_zero_noise) and np.isfinite(end).all():
            ax.plot([-1, -1], end[1:], "_-", color="C1", label="interval at zero noise")
        ax.legend()
        self._finish(
            ax, "added noise, in multiples of the stated noise (0 is the data as they are)"
        )

    def _finish(self, ax: Any, x_label: str) -> None:
        ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
        ax.set(xlabel=x_label, ylabel="gap in mean residual")
        ax.set_title(self._label, parse_math=False, fontsize="medium")


def _covers_zero(estimate: Estimate) -> bool:
    return not (estimate.low > 0 or estimate.high < 0)


def _cell(estimate: Estimate) -> str:
    return "declined" if np.isinf(estimate.high) else cell(estimate)
