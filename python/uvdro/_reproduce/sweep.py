"""Every method on every draw, tuned on the validation rows alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from uvdro._reproduce.methods import Method
from uvdro._reproduce.run import Record, Run
from uvdro._reproduce.trial import DrawSource, fit_and_score
from uvdro._utils.typing import FloatArray


@dataclass(frozen=True, slots=True, eq=False)
class Sweep:
    methods: Sequence[Method]
    shares: Sequence[float]
    n_seeds: int
    trials: dict[tuple[str, float, int], list[Record]]  # one for each candidate, the stated first

    @property
    def names(self) -> list[str]:
        return [method.name for method in self.methods]

    def fits_of(self, name: str) -> list[Record]:
        return [fit for key, fits in self.trials.items() if key[0] == name for fit in fits]

    def scores(self, name: str, share: float, metric: str, *, tuned: bool) -> FloatArray:
        """One score a seed: of the chosen fit, or of the stated one."""
        seeds = (self.trials[name, share, seed] for seed in range(self.n_seeds))
        kept = (next(fit for fit in fits if fit["chosen"] or not tuned) for fits in seeds)
        return np.array([fit[metric] for fit in kept])


def run_sweep(
    run: Run, title: str, shift: DrawSource, shares: Sequence[float], methods: Sequence[Method]
) -> Sweep:
    """Fit each method's candidates at each share and seed. All methods see the same draws."""
    keys, tasks = [], []
    for seed, share, method in product(range(run.n_seeds), shares, methods):
        for parameters in method.candidates:
            keys.append((method.name, share, seed))
            tasks.append(
                {
                    "share": share,
                    "seed": seed,
                    "annotation": method.annotation,
                    "shuffled": method.shuffled,
                    "parameters": parameters,
                }
            )
    trials: dict[tuple[str, float, int], list[Record]] = defaultdict(list)
    records = run.sweep(title, fit_and_score, shift, tasks)
    for key, task, record in zip(keys, tasks, records, strict=True):
        trials[key].append(task | record)
    for fits in trials.values():
        best = min(fits, key=lambda fit: fit["validation_loss"])
        for fit in fits:
            fit["chosen"] = fit is best
    return Sweep(methods, shares, run.n_seeds, dict(trials))
