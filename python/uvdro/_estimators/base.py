"""What the regressor and the classifier share: everything but the loss."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from uvdro._annotations import encode_annotations, unannotated
from uvdro._annotations.combined import training_distances
from uvdro._estimators import diagnostics
from uvdro._estimators.annotated import AnnotatedEstimator
from uvdro._estimators.data import TrainingData
from uvdro._estimators.forecast import announce_slow_fit
from uvdro._estimators.outliers import find_outliers
from uvdro._estimators.screening import is_screened, losses_lack_order, screen_annotations
from uvdro._estimators.settings import read_settings
from uvdro._inputs import read_rows
from uvdro._inputs.features import read_features
from uvdro._losses import Loss, Model
from uvdro._solver.backend import Backend, resolve_backend
from uvdro._solver.distances import RowDistances
from uvdro._solver.distances.rows import tabulate_costly
from uvdro._solver.training.exact import Solution
from uvdro._solver.training.problem import Problem
from uvdro._solver.training.progress import Progress
from uvdro._solver.training.rows import TrainingRows
from uvdro._solver.training.settings import Settings, solving_threads
from uvdro._utils.memory import require_memory
from uvdro._utils.messages import OutlierWarning, arg, warn
from uvdro._utils.typing import FloatArray, IndexArray, Matrix


def _require_room_for_plan(n_rows: int, item_size: int) -> None:
    require_memory(
        3 * item_size * n_rows**2,  # the distances, the plan and its squared gradients
        purpose=f"{arg.solver:'adagrad'} on {n_rows:,} rows",
        fix=f"Use {arg.solver:'exact'}, which needs O(n) memory.",
    )


class BaseUVDRO(AnnotatedEstimator, metaclass=ABCMeta):
    """A linear model that minimises the robust risk of its losses."""

    @abstractmethod
    def _note_targets(self, data: TrainingData) -> None:
        """Keep what the loss and the predictions need to know of the targets."""

    @abstractmethod
    def _make_loss(self, targets: NDArray[Any]) -> Loss: ...

    @abstractmethod
    def _store_model(self, model: Model) -> None: ...

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(
        self, X: Any, y: ArrayLike, annotations: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        annotations : array-like, DataFrame or RowDistances, optional
            What is known about the unmeasured variable, for each row: a note, a list of notes, a
            label, a number or a vector. Predicting does not need it.
        sample_weight : array-like of shape (n_rows,), optional
            An integer weight acts as that many copies of the row.

        Returns
        -------
        self
        """
        with self._unchanged_on_failure() as before:
            settings, data = read_settings(self), self._read_data(X, y, annotations, sample_weight)
            if annotations is None:
                diagnostics.warn_if_nearly_erm(settings)
            self._fit(screen_annotations(data) if is_screened(data, settings) else data, before)
        return self

    def drop_annotations(self) -> Self:
        """Forget the annotations now, as a pickle does, and return the estimator."""
        check_is_fitted(self)
        self.annotation_variables_ = []
        return self

    def _fit(self, data: TrainingData, previous: dict[str, Any]) -> None:
        settings = read_settings(self)
        _, solution, has_collapsed = self._solve_without_outliers(data, settings, previous)
        if not self.converged_:
            diagnostics.warn_unconverged(solution, settings)
        elif has_collapsed:
            diagnostics.warn_collapsed(settings)
        self._note_rows(data.rows, data.variables)
        self.n_unannotated_ = int(unannotated(data.variables, len(data.rows)).sum())

    def _solve_without_outliers(
        self, data: TrainingData, settings: Settings, previous: dict[str, Any]
    ) -> tuple[TrainingData, Solution, bool]:
        """As `_solve`, and give the data first, with no weight on any rows that were left out."""
        outcome = self._solve(data, settings, previous)
        while self.converged_ and is_screened(data, settings):
            rows = find_outliers(self, data.rows, partial(self._fit_without, data))
            if not rows.size:
                break
            for row in rows.tolist():
                warn(
                    f"Row {row} is left out: the worst case counted it "
                    f"{self.worst_case_weights_[row]:.2g} times over, which spoilt the fit of "
                    "the other rows. Check its outcome and annotation.",
                    OutlierWarning,
                )
            outcome = self._solve(data := data.without(rows, data.rows.weights), settings, {})
        return data, *outcome

    def _fit_without(self, data: TrainingData, rows: IndexArray, weights: FloatArray) -> Self:
        trial = copy(self)
        trial.__dict__.pop("feature_names_in_", None)  # it is asked about the matrix
        plain = Settings(l2=float(self.l2), fit_intercept=bool(self.fit_intercept), tol=0.01)
        trial._solve(data.without(rows, weights)._replace(variables=[]), plain, {})
        return trial

    def _fit_path(
        self,
        X: Any,
        y: Any,
        annotations: Any,
        sample_weight: Any,
        path: Iterable[tuple[float, float]],
    ) -> Iterator[Solution]:
        """Fit each (l2, lipschitz) in turn from the last, and be ready to predict at each yield.

        Unlike repeated calls to `fit`, this builds the distances once, and does not warn of a
        collapse: finding where that happens is what a path is for.
        """
        settings, backend = read_settings(self), resolve_backend(self.backend, self.n_threads)
        steps = [replace(settings, l2=l2, lipschitz=lipschitz) for l2, lipschitz in path]
        neediest = max(steps, key=lambda step: step.uses_distances)
        data = self._read_data(X, y, annotations, sample_weight)
        with self._prepare(data, neediest, backend) as (rows, X, loss, distances):
            if neediest.uses_distances:
                distances = tabulate_costly(distances, backend)
            start, start_weights = None, None
            for step in steps:
                problem = Problem(X, loss, rows.shares, distances, step, backend)
                solution = problem.solve(Progress(verbose=False), start, start_weights)
                start, start_weights = problem.model(solution), problem.row_weights(solution)
                self._store_model(start)
                self.l2, self.lipschitz = step.l2, step.lipschitz
                yield solution

    def _read_data(
        self, X: Any, y: Any, annotations: Any, sample_weight: Any, **labels: Any
    ) -> TrainingData:
        rows = read_rows(
            X,
            y,
            annotations=annotations,
            sample_weight=sample_weight,
            estimator=self,
            class_weight=getattr(self, "class_weight", None),
            numeric_for=self,
            **labels,
        )
        variables = encode_annotations(
            rows.annotations,
            n_rows=len(rows),
            metric=self.annotation_metric,
            embedder=self.embedder,
            text_columns=self.text_columns,
            replicate_distance=self.replicate_distance,
            weights=rows.weights,
            lack_order=partial(losses_lack_order, rows),
        )
        self._note_targets(data := TrainingData(rows, variables))
        return data

    @contextmanager
    def _prepare(
        self, data: TrainingData, settings: Settings, backend: Backend
    ) -> Iterator[tuple[TrainingRows, Matrix, Loss, RowDistances]]:
        """Give the rows that the solver sees, with BLAS's threads set for solving."""
        X, targets, weights, variables = data.rows.X, data.rows.y, data.weights, data.variables
        if settings.solver == "exact":
            rows = TrainingRows.merged(X, targets, [v.distances for v in variables], weights)
        else:  # merging would change AdaGrad's path
            rows = TrainingRows.unmerged(weights)
            if settings.uses_distances:  # now, since normalising alone takes O(n^2) time
                _require_room_for_plan(len(rows.kept), X.dtype.itemsize)
        with solving_threads(X, backend):
            X, loss = X[rows.kept], self._make_loss(targets[rows.kept])
            variables = [variable.take(rows.kept) for variable in variables]
            announce_slow_fit(X, variables, settings, backend)
            distances, self.feature_scale_, self.annotation_scales_ = training_distances(
                variables,
                rows.shares,
                X=X,
                feature_weight=settings.feature_weight * settings.uses_distances,
                normalize=settings.normalize_distances and settings.uses_distances,
                backend=backend,
            )
            yield rows, X, loss, distances

    def _warm_start(
        self, previous: dict[str, Any], rows: TrainingRows
    ) -> tuple[Model | None, FloatArray | None]:
        """The last fit's model and weights, as far as they suit the new data."""
        if not (
            self.warm_start
            and "coef_" in previous
            and previous["n_features_in_"] == self.n_features_in_
            and np.array_equal(previous.get("classes_", []), getattr(self, "classes_", []))
        ):
            return None, None
        intercept = np.atleast_1d(previous["intercept_"]) * self.fit_intercept
        weights = previous.get("worst_case_weights_", ())
        same_rows = len(weights) == len(rows.is_present)
        return Model(np.atleast_2d(previous["coef_"]), intercept), (
            weights[rows.kept] if same_rows else None
        )

    def _solve(
        self, data: TrainingData, settings: Settings, previous: dict[str, Any]
    ) -> tuple[Solution, bool]:
        """Set the attributes of a fit. Give its solution, and whether that is the constant one."""
        backend = resolve_backend(self.backend, self.n_threads)
        total = settings.max_iter * len(settings.etas) if settings.solver == "adagrad" else None
        with self._prepare(data, settings, backend) as (rows, X, loss, distances):
            problem = Problem(X, loss, rows.shares, distances, settings, backend)
            with closing(Progress(verbose=settings.verbose, total=total)) as progress:
                solution = problem.solve(progress, *self._warm_start(previous, rows))
            self.converged_ = solution.gap <= settings.tol
            has_collapsed = self.converged_ and problem.has_collapsed(solution)
            self.training_losses_ = rows.expand(problem.row_losses(solution.parameters))
        self._store_model(problem.model(solution))
        self.objective_, self.duality_gap_ = solution.objective, solution.gap
        self.worst_case_weights_ = rows.expand(problem.row_weights(solution))
        self.training_weights_ = data.weights / data.weights.sum()
        self.eta_, self.n_iter_ = solution.risk.eta, solution.n_iter
        self.history_ = progress.history()
        return solution, has_collapsed

    def _linear_scores(self, X: Any) -> FloatArray:
        check_is_fitted(self)
        return np.asarray(read_features(X, self, reset=False) @ self.coef_.T + self.intercept_)
