"""Measure `adapt`: on shifts that happened, and on batches whose mix alone is changed.

A gain is the percentage by which the average loss falls below plain training's, on later rows whose
outcomes no method saw. Every rival has a grid of settings, and is given the one that did best on
the very tasks reported. `adapt` has no settings.
"""

import argparse
import logging
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict

import uvdro
from bench import natural_tasks, real_tasks
from bench.natural_tasks import Move
from uvdro._results.formatting import format_table
from uvdro.sheets import choose_rows

MOVES = {
    "moves": natural_tasks.REPORTING,
    "other-tables": natural_tasks.OTHER_TABLES,
    "tuning": natural_tasks.TUNING,
}
N_OUTCOMES, N_LABELS, N_BATCH = 100, 200, 1000
WEIGHTS = (1, 5, 25, 125, 625)  # of a new row, against an old one
PENALTIES = (3, 60, 1200)  # of a linear model, in rows

Outputs = Iterator[tuple[str, Any, np.ndarray]]  # a method, its setting and its predictions
Record = dict[str, Any]


def make_estimator(model: str, is_regression: bool, penalty: float | None = None) -> Any:
    """LightGBM's defaults overfit so few rows, and mending that would count as a gain."""
    if model == "lightgbm":
        kind = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier
        return kind(num_leaves=15, learning_rate=0.07, n_estimators=70, verbose=-1, n_jobs=1)
    if penalty is None:
        return None
    return (
        Ridge(penalty)
        if is_regression
        else LogisticRegression(C=1 / penalty, solver="newton-cholesky")
    )


def fit(task: Any, annotations: Any, model: str, seed: int, **options: Any) -> Any:
    kind = uvdro.ShiftRobustRegressor if task.is_regression else uvdro.ShiftRobustClassifier
    return kind(make_estimator(model, task.is_regression), random_state=seed, **options).fit(
        task.X, task.y, annotations=annotations
    )


def predict(model: Any, X: np.ndarray) -> np.ndarray:
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def losses(y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    if outputs.ndim == 1:
        return (outputs - y) ** 2
    return -np.log(np.maximum(outputs[np.arange(len(y)), y], 1e-15))


def with_outcomes(y: np.ndarray) -> np.ndarray:
    """The rows are in random order, and the first have an outcome."""
    return np.where(np.arange(len(y)) < N_OUTCOMES, y.astype(object), None)


def describe_mix(model: Any, name: str, truth: float) -> Record:
    share = next((share for share in model.change_.mix if share.name == name), None)
    if share is None:
        return {}
    covers, width = share.low <= truth <= share.high, share.high - share.low
    return {"covers": 100 * covers, "width": 100 * width, "error": 100 * abs(share.new - truth)}


def new_intercepts(plain: np.ndarray, y: np.ndarray) -> Outputs:
    for penalty in (0, 1, 3, 10):
        if plain.ndim == 1:
            yield "New intercept", penalty, plain + np.sum(y - plain[: len(y)]) / (len(y) + penalty)
            continue

        def objective(levels: np.ndarray, penalty: float = penalty) -> float:
            moved = softmax(np.log(plain[: len(y)]) + levels, axis=1)
            return losses(y, moved).sum() + penalty * levels @ levels / 2

        levels = minimize(objective, np.zeros(plain.shape[1])).x
        yield "New intercept", penalty, softmax(np.log(plain) + levels, axis=1)


def refits(task: Move, model: str) -> Outputs:
    X = np.vstack([task.X, task.X_later])
    y, is_new = np.append(task.y, task.y_later[:N_OUTCOMES]), np.arange(len(X)) >= len(task.y)
    flagged = np.column_stack([X, 10 * is_new])  # so large that the penalty barely touches it
    for weight, penalty in product(WEIGHTS, PENALTIES if model == "linear" else [None]):
        for method, inputs in (("Weighted refit", X), ("Pooled with a flag", flagged)):
            refit = make_estimator(model, task.is_regression, penalty)
            refit.fit(inputs[: len(y)], y, sample_weight=np.where(is_new, weight, 1)[: len(y)])
            yield method, (weight, penalty), predict(refit, inputs[is_new])


def mcgrad(task: Move, plain: np.ndarray) -> Outputs:
    """Multicalibration, which takes numbers or two classes."""
    from mcgrad.methods import MCGrad, RegressionMCGrad

    if plain.ndim == 2 and plain.shape[1] > 2:
        return
    frame = pd.DataFrame(task.X_later).add_prefix("x")
    columns = {"numerical_feature_column_names": list(frame)}
    frame = frame.assign(score=plain if task.is_regression else plain[:, 1], y=task.y_later)
    # Its default leaves need 160 rows, so with them it would only rescale the score.
    for rounds, leaf in ((1, 160), (1, 40), (1, 15), (2, 30)):
        trees = {"min_child_samples": leaf, "n_jobs": 1}
        kind = RegressionMCGrad if task.is_regression else MCGrad
        peer = kind(num_rounds=rounds, early_stopping=False, lightgbm_params=trees)
        peer.fit(frame[:N_OUTCOMES], "score", "y", **columns)
        new = peer.predict(frame, "score", **columns)
        yield "MCGrad", (rounds, leaf), new if plain.ndim == 1 else np.column_stack([1 - new, new])


def quapy(task: Move, fitted: Any, plain: np.ndarray) -> Outputs:
    """Quantifiers: of the classes, to adjust their chances, and of the groups, for `for_mix`."""
    from quapy.method.aggregative import EMQ, PACC

    if not task.is_regression:
        before = np.bincount(task.y) / len(task.y)
        peer = PACC(LogisticRegression(C=0.1)).fit(task.X, task.y)
        found = {"EMQ": EMQ.EM(before, plain)[0], "PACC": peer.predict(task.X_later)}
        for (name, after), trust in product(found.items(), (0.25, 0.5, 1)):
            chances = plain * (1 - trust + trust * after / before)
            yield "QuaPy, classes", (name, trust), chances / chances.sum(axis=1, keepdims=True)
    for kind in (EMQ, PACC):
        peer = kind(LogisticRegression(C=0.1)).fit(task.X, task.group.astype(int))
        mix = dict(zip((False, True), np.clip(peer.predict(task.X_later), 0, 1), strict=True))
        yield "QuaPy, groups", kind.__name__, predict(fitted.for_mix(mix), task.X_later)


def measure_move(task: Move, model: str, seed: int, rivals: list[str]) -> Iterator[Record]:
    X, y, fitted = task.X_later, task.y_later, fit(task, task.group, model, seed)
    plain, unlabelled = predict(fitted.for_mix("training"), X), fitted.adapt(X)
    share = task.group_later.mean()
    found = [
        ("Worst mix", None, predict(fitted, X)),
        ("The true mix", None, predict(fitted.for_mix({True: share, False: 1 - share}), X)),
        ("adapt, no outcomes", None, predict(unlabelled, X)),
        ("adapt, 100 outcomes", None, predict(fitted.adapt(X, with_outcomes(y)), X)),
    ]
    if "refits" in rivals:
        found += [*new_intercepts(plain, y[:N_OUTCOMES]), *refits(task, model)]
        method = "predict" if task.is_regression else "predict_proba"
        for penalty in PENALTIES if model == "linear" else [None]:
            refit = make_estimator(model, task.is_regression, penalty)
            outputs = cross_val_predict(refit, X, y, cv=KFold(3), method=method)
            found.append(("Every later outcome", penalty, outputs))
    if "peers" in rivals:
        found += [*mcgrad(task, plain), *quapy(task, fitted, plain)]
    usual = losses(y, plain)[N_OUTCOMES:].mean()
    for method, setting, outputs in found:
        gain = 100 - 100 * losses(y, outputs)[N_OUTCOMES:].mean() / usual
        yield {"method": method, "setting": str(setting), "gain": gain}
    yield describe_mix(unlabelled, "True", share)


def draw_batch(
    minority: np.ndarray, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows with about this share of the minority, and weights that give the others just that."""
    groups = [rng.permutation(np.flatnonzero(minority == value)) for value in (False, True)]
    shares, weights = np.array([1 - share, share]), np.zeros(len(minority))
    size = min(N_BATCH, int(0.6 * min([len(rows) for rows in groups] / shares)))
    sizes = rng.multinomial(size, shares)
    for rows, n, own in zip(groups, sizes, shares, strict=True):
        weights[rows[n:]] = own / len(rows[n:])
    return rng.permutation(np.append(groups[0][: sizes[0]], groups[1][: sizes[1]])), weights


def measure_mixes(task: real_tasks.Task, model: str, seed: int) -> Iterator[Record]:
    rng, labels = np.random.default_rng(seed), np.where(task.label, "rare", "common").astype(object)
    chosen = choose_rows(task.X, task.y, N_LABELS, random_state=seed)
    some = np.where(np.isin(np.arange(len(labels)), chosen), labels, None)
    some = pd.DataFrame({"label": some, "note": task.notes})
    for labelled, annotations in (("every label", labels), (f"{N_LABELS} labels", some)):
        fitted = fit(task, annotations, model, seed, by_class=task.by_class)
        training = fitted.for_mix("training")
        for share in (real_tasks.MINORITY_SHARE, 0.9):
            rows, weights = draw_batch(task.minority_test, share, rng)
            X, batch = task.X_test[rows], f"{share:.0%} rare, {labelled}"
            models = {
                "Worst mix": fitted,
                "adapt, no outcomes": fitted.adapt(X),
                "adapt, 100 outcomes": fitted.adapt(X, with_outcomes(task.y_test[rows])),
            }
            usual = weights @ task.test_losses(training)
            for method, each in models.items():
                gain = 100 - 100 * weights @ task.test_losses(each) / usual
                yield {"batch": batch, "method": method, "gain": gain}
            truth = task.minority_test[rows].mean()
            yield {"batch": batch} | describe_mix(models["adapt, no outcomes"], "rare", truth)


def mean_and_worst(gains: pd.Series) -> str:
    return f"{gains.mean():z.1f} ({gains.min():z.1f})"


def as_markdown(table: pd.DataFrame) -> str:
    cells = table.map(lambda v: v if isinstance(v, str) else "" if pd.isna(v) else f"{v:z.1f}")
    return format_table([["", *cells.columns], *cells.reset_index().to_numpy()], style="pipe")


def summarise_moves(records: pd.DataFrame) -> list[pd.DataFrame]:
    gains = records.pivot_table("gain", "task", ["method", "setting"], sort=False)
    best = gains[gains.mean().groupby("method", sort=False).idxmax()].droplevel(1, axis=1)
    ours = np.where(best.columns.str.contains("QuaPy|Worst"), "no", "100")
    footers = {
        "Mean (worst)": best.apply(mean_and_worst),
        "adapt on the same tasks": {
            name: best[f"adapt, {n} outcomes"][best[name].notna()].mean()
            for name, n in zip(best, ours, strict=True)
            if best[name].isna().any()
        },
    }
    intervals = records[["covers", "width", "error"]].mean().to_frame("The mix's intervals").T
    return [
        pd.concat(
            [best, *(pd.DataFrame([dict(row)], [k]) for k, row in footers.items() if len(row))]
        ),
        intervals,
    ]


def summarise_mixes(records: pd.DataFrame) -> list[pd.DataFrame]:
    gains = records.pivot_table("gain", ["batch", "task"], "method", sort=False)
    intervals = records.groupby("batch", sort=False)[["covers", "width", "error"]].mean()
    return [gains.groupby("batch", sort=False).agg(mean_and_worst).join(intervals)]


def report(
    tasks: dict[str, Callable[[int], Any]],
    measure: Callable[[Any, str, int], Iterator[Record]],
    summarise: Callable[[pd.DataFrame], list[pd.DataFrame]],
    options: argparse.Namespace,
) -> None:
    limit = 1 if options.quick else None
    for model in options.models[:limit]:
        records = [
            {"task": name} | record
            for (name, draw), seed in product(list(tasks.items())[:limit], options.seeds[:limit])
            for record in measure(draw(seed), model, seed)
        ]
        tables = map(as_markdown, summarise(pd.DataFrame(records)))
        print(model, *tables, sep="\n\n", end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=[*MOVES, "mixes"])
    parser.add_argument("--models", nargs="+", choices=["linear", "lightgbm"])
    parser.add_argument("--rivals", nargs="*", choices=["refits", "peers"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(100, 105))
    parser.add_argument("--quick", action="store_true", help="one draw of one task")
    parser.set_defaults(models=["linear", "lightgbm"], rivals=["refits", "peers"])
    options = parser.parse_args()
    warnings.simplefilter("ignore", uvdro.RobustnessWarning)
    logging.getLogger("mcgrad").setLevel(logging.ERROR)
    if options.suite == "mixes":
        report(real_tasks.UNSEEN, measure_mixes, summarise_mixes, options)
    else:
        measure = partial(measure_move, rivals=options.rivals)
        report(MOVES[options.suite], measure, summarise_moves, options)


if __name__ == "__main__":
    main()
