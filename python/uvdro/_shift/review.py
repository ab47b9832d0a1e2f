"""Warnings about a fit that ran, but may not guard against what the user hoped."""

import numpy as np

from uvdro._annotations.guards import warn_if_only_hard_rows
from uvdro._held_out import Predictions
from uvdro._held_out.echoes import echoes_outcome
from uvdro._shift.evidence import Evidence
from uvdro._shift.folds import MAX_FOLD_ROWS
from uvdro._shift.learner import Learner
from uvdro._shift.study import StudyResult
from uvdro._shift.summary import Subpopulations
from uvdro._utils.messages import Message, RobustnessWarning, warn
from uvdro._utils.typing import IndexArray


class PlainTrainingWarning(RobustnessWarning):
    """The annotations gave no subpopulations that could be trusted, so none was used."""


def review(found: StudyResult, evidence: Evidence, learner: Learner) -> None:
    table = found.table
    if table.route == "plain":
        _warn_plain(table, has_shift=bool(evidence.shifts))
    if table.route in ("labels", "words"):
        _warn_if_echo(found.codes, learner)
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


def _warn_if_echo(codes: IndexArray, learner: Learner) -> None:
    rows = np.flatnonzero(codes >= 0)
    rows = rows[:: -(-len(rows) // MAX_FOLD_ROWS)]
    classes = None if learner.classes is None else np.arange(len(learner.classes))
    if echoes_outcome(Predictions(learner.y, learner.plain, classes).take(rows), codes[rows]):
        warn(
            RobustnessWarning(
                "The subpopulations give the outcome away, and say little else, so the fit only "
                "leans towards the rarer outcome. Annotate a circumstance that may shift."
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
