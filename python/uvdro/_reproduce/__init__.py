"""The two papers' experiments, behind ``uvdro reproduce``.

Each experiment is a module whose ``reproduce(run)`` returns a `Report`. For UV-DRO, `run_sweep`
fits every `Method` on every draw of a `DrawSource`, one checkpointed `fit_and_score` at a time.
"""

from uvdro._reproduce import digits, medical, noise, police
from uvdro._reproduce.report import Report
from uvdro._reproduce.run import Run, Size

__all__ = ["EXPERIMENTS", "Report", "Run", "Size"]

EXPERIMENTS = {
    "medical": medical.reproduce,
    "digits": digits.reproduce,
    "police": police.reproduce,
    "noise": noise.reproduce,
}
