"""What a fitted model keeps in order to predict. It has no value for any row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from uvdro._held_out.linear import PlainFit
from uvdro._inputs import is_pandas
from uvdro._inputs.groups import spell
from uvdro._shift.adapt import Change, Correction, Reference
from uvdro._shift.mixture import Mixture, Parts, is_same_mix
from uvdro._utils.messages import InputError, arg
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import check_share

_ROUNDING = 0.005  # by which each share may be off, so that 0.33 three times will do


@dataclass(frozen=True, eq=False)
class State:
    mixture: Mixture
    worst_mix: FloatArray
    worst_linear: PlainFit | None
    reference: Reference
    mix: FloatArray  # in force
    floor: float | None  # of the predictions, where the plain model keeps them above 0
    correction: Correction | None = None
    change: Change | None = None

    @property
    def is_plain(self) -> bool:
        return self.correction is None and is_same_mix(self.mix, self.mixture.shares)

    @property
    def linear(self) -> PlainFit | None:
        """The one linear model that makes the predictions, if there is one."""
        if self.is_plain:
            return self.mixture.linear
        is_worst = self.correction is None and is_same_mix(self.mix, self.worst_mix)
        return self.worst_linear if is_worst else None

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """The training range of each feature that is a number."""
        columns, names = self.reference.columns, self.mixture.features.view.names
        ends = zip(names, columns.lows.tolist(), columns.highs.tolist(), strict=True)
        return {name: (low, high) for name, low, high in ends if np.isfinite(low)}

    def outputs(self, parts: Parts) -> FloatArray:
        if self.linear is not None:
            return self.linear.outputs(parts.matrix)
        outputs = parts.at(self.mix)
        outputs = outputs if self.correction is None else self.correction(parts.features, outputs)
        return outputs if self.floor is None else np.maximum(outputs, self.floor)

    def read_mix(self, mix: Any) -> FloatArray:
        names = list(self.mixture.names)
        named = {"training": self.mixture.shares, "worst": self.worst_mix}
        if isinstance(mix, str) and mix in named:
            return named[mix]
        if not isinstance(mix, Mapping) and not (is_pandas(mix) and mix.ndim == 1):
            raise InputError(
                f'{arg.mix} must be "training", "worst", or a share for each of {names}; got '
                f"{mix!r}."
            )
        shares = np.zeros(len(names))
        for label, share in mix.items():
            if (name := spell(label)) not in names:
                raise InputError(
                    f"{arg.mix} names {name!r}, but the model's subpopulations are {names}."
                )
            check_share(share, f"The share of {name!r} in {arg.mix}")
            shares[names.index(name)] += share
        if abs(shares.sum() - 1) > min(_ROUNDING * len(mix), 0.02):
            raise InputError(
                f"The shares in {arg.mix} sum to {shares.sum():g}, not 1. Give one for each of "
                f"{names}; any that is left out counts as 0."
            )
        return np.asarray(shares / shares.sum())
