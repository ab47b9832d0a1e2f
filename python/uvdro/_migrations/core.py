"""The solver, the paper's estimators, their scorers and the PyTorch losses."""

from dataclasses import replace
from hashlib import blake2b
from pkgutil import resolve_name
from typing import Any

State = dict[str, Any]


def _row_finder(state: State) -> State:
    """A key was a digest for each of X, y and the index, against which an id could be tried."""
    if "_positions" in state:
        digests = state.pop("_positions").items()
        state["_rows"] = {blake2b(key, digest_size=16).digest(): row for key, row in digests}
    return state


def _risk_scorer(state: State) -> State:
    if (stored := state["_stored"]) is not None:  # it held the notes, though it never read them
        variables = (replace(variable, values=None) for variable in stored.variables)
        state["_stored"] = stored._from_variables(variables, stored._weights)
    return state


def _streaming_loss(state: State) -> State:
    """Its tensors were buffers, which DistributedDataParallel overwrites."""
    if buffers := dict(state["_buffers"]):
        rates, _ = buffers.pop("_draw_rates"), buffers.pop("_draw_weights")
        state |= {"_of_rows": buffers.pop("_cells"), "_buffers": {}, "_recent": [], **buffers}
        state["_draws"] = resolve_name("uvdro.torch._draws:Draws")()
        state["_untallied"] = [(i, losses, 1 / rates[i], i) for i, losses in state["_untallied"]]
    return state


MOVED: dict[str, str] = {
    "uvdro._annotations.encoded": "uvdro._annotations.encode",
    "uvdro._backend.structures": "uvdro._solver.backend.structures",
    "uvdro._distances.rows": "uvdro._solver.distances.rows",
    "uvdro._risk.objective": "uvdro._solver.risk.objective",
    "uvdro._risk.solver": "uvdro._solver.risk.solver",
}
UPGRADES: dict[str, Any] = {
    "EncodedAnnotations": {"_weights": None}.__or__,
    "RobustRiskScorer": _risk_scorer,
    "RowFinder": _row_finder,
    "StreamingUVDROLoss": _streaming_loss,
    "UVDROClassifier": {"class_weight": None}.__or__,
    "UVDRORegressor": {"loss": "squared_error"}.__or__,
    "WorstGroupScorer": {"metric": None}.__or__,
}
