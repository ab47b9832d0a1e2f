"""The methods under comparison. Each has one knob, and three values of it to try."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from uvdro._estimators import UVDROClassifier
from uvdro._reproduce.run import Size

_AROUND = (1, 1 / 5, 5)
_UPWARD = (1, 10, 100)  # the paper's learning rates err on the small side

_PAPER = {"alpha": 0.2, "lipschitz": 1.0, "feature_weight": 1.0, "normalize_distances": False}
ADAGRAD_STEPS: dict[Size, int] = {"quick": 20, "default": 500, "full": 3000}


@dataclass(frozen=True, slots=True, eq=False)
class Method:
    name: str
    parameters: Mapping[str, Any]
    knob: str | None = None
    annotation: str | None = None
    shuffled: float = 0.0

    @property
    def candidates(self) -> list[dict[str, Any]]:
        """The estimator's parameters for each value of the knob, the stated one first."""
        if self.knob is None:
            return [dict(self.parameters)]
        factors = _UPWARD if self.knob == "learning_rate" else _AROUND
        values = [float(f"{self.parameters[self.knob] * factor:.12g}") for factor in factors]
        return [{**self.parameters, self.knob: value} for value in values]

    def given(self, annotation: str, title: str, *, shuffled: float = 0.0) -> Self:
        return replace(self, name=f"{title}, {self.name}", annotation=annotation, shuffled=shuffled)


def erm(l2: float) -> Method:
    return Method("ERM", {"lipschitz": 0.0, "l2": l2})


def penalised_erm(l2: float) -> Method:
    return Method("ERM with L2", {"lipschitz": 0.0, "l2": l2}, "l2")


def baselines(l2: float) -> list[Method]:
    """The four classifiers that see no annotation."""
    return [
        erm(1e-5),  # with no penalty at all, separable classes have no optimum
        penalised_erm(l2),
        Method("Baseline DRO", {"alpha": 0.2, "lipschitz": math.inf, "l2": l2}, "l2"),
        Method("Covariate-shift DRO", {**_PAPER, "l2": l2}, "lipschitz"),
    ]


def defaults() -> Method:
    return Method("defaults", {"lipschitz": UVDROClassifier().lipschitz}, "lipschitz")


def three_ways(*, l2: float, learning_rate: float, size: Size) -> list[Method]:
    """UV-DRO as the paper states it, solved exactly with those settings, and with our defaults."""
    paper = {**_PAPER, "l2": l2, "replicate_distance": "mean_distance"}
    adagrad = {"solver": "adagrad", "learning_rate": learning_rate, "max_iter": ADAGRAD_STEPS[size]}
    return [
        Method("AdaGrad", paper | adagrad, "learning_rate"),
        Method("exact", paper, "lipschitz"),
        defaults(),
    ]
