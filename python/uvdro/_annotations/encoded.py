"""Annotations encoded ahead of fitting."""

from collections.abc import Iterable
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from uvdro._annotations.combined import training_distances
from uvdro._annotations.encode import Encoded, Metric, encode_annotations
from uvdro._annotations.variable import Variable, unannotated
from uvdro._inputs import align
from uvdro._inputs.frames import first_index
from uvdro._migrations import Upgraded
from uvdro._solver.distances import RowDistances
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import check_sample_weight, row_shares


class EncodedAnnotations(Upgraded, Encoded):
    """Annotations that are read and embedded once, for use in many fits.

    Pass one as `annotations=` wherever raw annotations go. Cross-validation slices it by row,
    and the workers of a parallel search receive the vectors, so none of them loads the embedder.

    Parameters
    ----------
    annotations : array-like, DataFrame, mapping of columns or RowDistances
        For each row a note, a list of replicate notes, a label, a number or a vector.
    annotation_metric, embedder, text_columns, replicate_distance
        As for `UVDRORegressor`.
    sample_weight : array-like of shape (n_rows,), optional
        The weights that the fits will use. Rows of weight 0 then teach the embedder nothing, and
        `distances` normalises under them.

    Attributes
    ----------
    variables : tuple
        One entry a variable, with its `name`, `kind`, `distances`, `missing` and `values`.

    Examples
    --------
    >>> notes = EncodedAnnotations(["upside down", "Upside down", None])
    >>> notes.n_unannotated
    1
    >>> notes[:2].distances(normalize=False).toarray()
    array([[0., 0.],
           [0., 0.]])
    """

    def __init__(
        self,
        annotations: Any,
        *,
        annotation_metric: Metric = "auto",
        embedder: Any = None,
        text_columns: str = "replicates",
        replicate_distance: str = "mean_embedding",
        sample_weight: ArrayLike | None = None,
    ) -> None:
        if annotations is None:
            raise InputError("annotations is None. Give one entry for each row.")
        weights = align(sample_weight, "sample_weight", first_index(annotations))
        self.variables = tuple(
            encode_annotations(
                annotations,
                metric=annotation_metric,
                embedder=embedder,
                text_columns=text_columns,
                replicate_distance=replicate_distance,
                weights=weights,
            )
        )
        self._weights = None if weights is None else check_sample_weight(weights, len(self))

    @classmethod
    def _from_variables(
        cls, variables: Iterable[Variable], weights: FloatArray | None = None
    ) -> Self:
        self = cls.__new__(cls)
        self.variables, self._weights = tuple(variables), weights
        return self

    @property
    def shape(self) -> tuple[int]:
        """The number of rows, as scikit-learn looks for it."""
        return (len(self),)

    @property
    def n_unannotated(self) -> int:
        """The number of rows that have no annotation in any variable."""
        return int(unannotated(self.variables, len(self)).sum())

    def distances(self, *, normalize: bool = True) -> RowDistances:
        """Return the sum of the variables' distances, for `robust_risk` or a PyTorch loss.

        Parameters
        ----------
        normalize : bool, default=True
            Divide each variable's distances by their weighted mean first, as the estimators do.
        """
        shares = row_shares(self._weights, len(self))
        return training_distances(self.variables, shares, normalize=normalize).total

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("EncodedAnnotations is not an array; its distances() method gives those")

    def __len__(self) -> int:
        return len(self.variables[0].missing)

    def __getitem__(self, rows: Any) -> Self:
        """Select rows by a slice, a mask or an array of positions."""
        selected = np.atleast_1d(np.arange(len(self))[rows])
        weights = None if self._weights is None else self._weights[selected]
        return self._from_variables((v.take(selected) for v in self.variables), weights)

    def __repr__(self) -> str:
        kinds = ", ".join(f"{variable.name} ({variable.kind})" for variable in self.variables)
        return f"<EncodedAnnotations of {len(self)} rows: {kinds}>"
