"""Warnings about a fit that ran, but does not guard against what the user hoped."""

from uvdro._results.formatting import format_number
from uvdro._shift.evidence import Evidence
from uvdro._shift.summary import Subpopulations
from uvdro._utils.messages import Message, RobustnessWarning, warn


class PlainTrainingWarning(RobustnessWarning):
    """The annotations gave no subpopulations that could be trusted, so none was used."""


def review(table: Subpopulations, evidence: Evidence) -> None:
    if table.route == "plain":
        _warn_plain(table, evidence)
    elif evidence.shifts and (evidence.labels >= 0).all():
        warn(
            RobustnessWarning(
                "{arg.shift} is not used, because every row has a label, and the labels are the "
                "subpopulations. To guard against the shift instead, pass the notes alone."
            )
        )


def _warn_plain(table: Subpopulations, evidence: Evidence) -> None:
    advice = Message("Name the shift in words ({arg.shift}), or label about 200 rows.")
    if evidence.label_names:
        advice = Message("Label a circumstance that may shift, on about 200 rows.")
    elif evidence.shifts:
        advice = Message("Try other words, or label about 200 rows.")
    candidates = [
        f"{name} ({share:.0%} of rows, held-out loss {format_number(loss)})"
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
