"""The three shifts of Srivastava, Hashimoto and Liang (2020), as sources of draws."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from uvdro._reproduce.trial import Draw
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro.datasets import make_confounded_digits, make_location_shift, make_medical, simulate_notes


@dataclass(frozen=True, eq=False)
class MedicalShift:
    n_samples: int
    n_test: int = 10_000
    test_share: float = 0.8

    def draw(self, share: float, seed: int) -> Draw:
        rng = np.random.default_rng(seed)
        X, y, c = make_medical(self.n_samples, q=share, random_state=rng)
        X_test, y_test, _ = make_medical(self.n_test, q=self.test_share, random_state=rng)
        from_x = np.where(rng.random(len(X)) < misreport_probability(X, share), -1, 1)
        annotations = {"oracle": c, "from_x": from_x}
        return Draw(X=X, y=y, annotations=annotations, X_test=X_test, y_test=y_test)


def misreport_probability(X: FloatArray, q: float) -> FloatArray:
    """P(c = -1 | x), by Bayes' rule from x2 ~ N(c * x1, 4)."""
    return np.asarray(expit(logit(q) - X[:, 0] * X[:, 1] / 2))


@dataclass(frozen=True, eq=False)
class DigitsShift:
    images: FloatArray
    labels: IndexArray
    rotated_test_images: FloatArray
    test_labels: IndexArray
    n_samples: int
    erased: float = 0.0  # the setting with notes

    def draw(self, share: float, seed: int) -> Draw:
        rng = np.random.default_rng(seed)
        X, y, c = make_confounded_digits(
            self.images,
            self.labels,
            n_samples=self.n_samples,
            rotated=share,
            erased=self.erased,
            random_state=rng,
        )
        annotations: dict[str, NDArray[Any]] = {"oracle": c}
        if self.erased:
            annotations["notes"] = np.array(simulate_notes(c, random_state=rng))
        X_test, y_test = self.rotated_test_images, self.test_labels
        return Draw(X=X, y=y, annotations=annotations, X_test=X_test, y_test=y_test)


@dataclass(frozen=True, eq=False)
class PoliceShift:
    """Stops in Manhattan and Brooklyn."""

    flags: FloatArray
    arrested: IndexArray
    in_brooklyn: BoolArray
    suspected_crime: NDArray[np.str_]
    n_samples: int

    def draw(self, share: float, seed: int) -> Draw:
        split = make_location_shift(
            self.flags,
            self.arrested,
            self.in_brooklyn,
            source=False,
            target=True,
            n_samples=self.n_samples,
            target_share=share,
            random_state=seed,
        )
        return Draw(
            X=split.X_train,
            y=split.y_train,
            annotations={"oracle": split.c_train, "notes": self.suspected_crime[split.train_index]},
            X_test=split.X_test,
            y_test=split.y_test,
        )
