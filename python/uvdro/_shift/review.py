"""Warnings about a fit that ran, but may not guard against what the user hoped."""

import numpy as np

from uvdro._annotations.guards import warn_if_only_hard_rows
from uvdro._shift.evidence import Evidence
from uvdro._shift.learner import Learner
from uvdro._shift.summary import Subpopulations
from uvdro._utils.messages import Message, RobustnessWarning, warn

_ECHO = 0.02  # errors in guessing the class from the label, as a share of those without it


class PlainTrainingWarning(RobustnessWarning):
    """The annotations gave no subpopulations that could be trusted, so none was used."""


def review(table: Subpopulations, evidence: Evidence, learner: Learner) -> None:
    if table.route == "plain":
        _warn_plain(table, has_shift=bool(evidence.shifts))
    if table.route == "labels" and learner.classes is not None:
        _warn_if_labels_echo(evidence, learner)
    if evidence.shifts and (evidence.labels >= 0).all():
        warn(
            RobustnessWarning(
                "{arg.shift} is not used, because every row has a label, and the labels are the "
                "subpopulations. To guard against the shift instead, pass the notes alone."
            )
        )
    warn_if_only_hard_rows(
        evidence.labels >= 0 if table.route == "labels" else evidence.is_described,
        learner.X,
        learner.y,
        learner.weights,
        is_classifier=learner.classes is not None,
        plain_losses=learner.plain_losses,
    )


def _warn_if_labels_echo(evidence: Evidence, learner: Learner) -> None:
    known = evidence.labels >= 0
    counts = np.zeros((len(evidence.label_names), learner.y.max() + 1))
    np.add.at(counts, (evidence.labels[known], learner.y[known]), 1)
    missed = 1 - counts.max(axis=1).sum() / counts.sum()
    if missed < _ECHO * (1 - counts.sum(axis=0).max() / counts.sum()):
        warn(
            RobustnessWarning(
                "The labels give the outcome away: they repeat the class in {share:.0%} of rows, "
                "so the fit only reweights the classes. Label a circumstance that may shift.",
                share=1 - missed,
            )
        )


def _warn_plain(table: Subpopulations, *, has_shift: bool) -> None:
    advice = Message("Pass {arg.annotations}: labels on about 200 rows are usually enough.")
    if has_shift:
        advice = Message("Try other words, or label about 200 rows.")
    elif table.readings:
        advice = Message("Name the shift in words ({arg.shift}), or label about 200 rows.")
    candidates = [
        f"{name} ({share:.0%} of rows, held-out loss {loss:.3g})"
        for name, share, loss in zip(table.names, table.shares, table.plain_losses, strict=True)
    ]
    warn(
        PlainTrainingWarning(
            "Trained plainly, with no robustness. {reason} {advice} {candidates}",
            reason=table.reason,
            advice=advice,
            candidates=f"Candidates: {'; '.join(candidates)}." if candidates else "",
        )
    )
