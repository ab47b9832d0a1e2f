"""Measure the ShiftRobust estimators on tables whose notes people wrote.

A gain is the percentage by which the worse group's test loss falls below plain training's. The
yardstick is balanced weights, given every row's true group. Linear baselines get the same scaling
of columns and the same search for their penalty as the robust model.
"""

import argparse
import pickle
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import uvdro
from bench import real_tasks
from bench.real_tasks import Task
from uvdro._results.formatting import format_table
from uvdro._shift.evidence import DEFAULT_EMBEDDER
from uvdro.sheets import choose_rows

SUITES = {
    "main": real_tasks.MAIN | real_tasks.CONTROL,
    "unseen": real_tasks.UNSEEN,
    "validation": real_tasks.VALIDATION,
    "development": real_tasks.DEVELOPMENT,
    "medical": {"medical": real_tasks.medical},
}
METHODS = ("balanced", "every label", "200 labels", "words", "notes alone")
WORTH_REWEIGHTING = 2.0  # a share is taken over the tasks on which balanced weights gain this much


class StoredEmbedder:
    """The default embedder, remembering its vectors in a file, since tasks share their notes."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __call__(self, notes: list[str]) -> np.ndarray:
        vectors = _stored(self.path)
        if new := sorted(set(notes) - vectors.keys()):
            vectors |= zip(new, _sentence_model().encode(new), strict=True)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_bytes(pickle.dumps(vectors))
        return np.array([vectors[note] for note in notes])


@cache
def _stored(path: Path) -> dict[str, np.ndarray]:
    return pickle.loads(path.read_bytes()) if path.exists() else {}


@cache
def _sentence_model() -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(DEFAULT_EMBEDDER)


def balanced_weights(groups: np.ndarray) -> np.ndarray:
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return len(groups) / len(sizes) / sizes[codes]


def make_estimator(model: str, is_regression: bool, seed: int) -> Any:
    """Both libraries' trees keep their default settings, whatever the weights."""
    if model == "linear":
        return None
    if model == "lightgbm":
        kind = lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier
        return make_pipeline(StandardScaler(), kind(random_state=seed, verbose=-1, n_jobs=1))
    kind = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    return kind(random_state=seed)


def fitters(task: Task, seed: int, model: str, embedder: Any) -> dict[str, Callable[[], Any]]:
    robust = uvdro.ShiftRobustRegressor if task.is_regression else uvdro.ShiftRobustClassifier
    estimator = make_estimator(model, task.is_regression, seed)
    plain = robust(random_state=seed) if estimator is None else estimator
    keyword = f"{plain.steps[-1][0]}__sample_weight" if model == "lightgbm" else "sample_weight"

    def fit(annotations: Any, **options: Any) -> Any:
        wrapper = robust(estimator, by_class=task.by_class, random_state=seed, **options)
        return wrapper.fit(task.X, task.y, annotations=annotations)

    def some_labels() -> pd.DataFrame:
        rows, labels = (
            choose_rows(task.X, task.y, 200, random_state=seed),
            np.full(len(task.y), None),
        )
        labels[rows] = np.where(task.label[rows], "yes", "no")
        return pd.DataFrame({"label": labels, "note": task.notes})

    return {
        "plain": lambda: plain.fit(task.X, task.y),
        "balanced": lambda: plain.fit(task.X, task.y, **{keyword: balanced_weights(task.groups)}),
        "every label": lambda: fit(task.label),
        "200 labels": lambda: fit(some_labels()),
        "words": lambda: fit(
            task.notes, shift=task.shift, shift_share=task.shift_share, embedder=embedder
        ),
        "notes alone": lambda: fit(task.notes),
    }


def measure(name: str, task: Task, seed: int, options: argparse.Namespace) -> list[dict[str, Any]]:
    fits = fitters(task, seed, options.model, StoredEmbedder(options.embeddings))
    records = []
    for method in ("plain", *options.methods):
        start = time.process_time()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", uvdro.RobustnessWarning)
            model = fits[method]()
        seconds = time.process_time() - start
        unshifted = model.for_mix("training") if hasattr(model, "for_mix") else model
        scores = {
            "worst": max(task.test_loss(model, share) for share in (0, 1)),
            "usual": task.test_loss(model, real_tasks.MINORITY_SHARE),
            "training": task.test_loss(unshifted, real_tasks.MINORITY_SHARE),
            "shifted": task.test_loss(model, 0.8),
        }
        records.append({"task": name, "seed": seed, "method": method, "seconds": seconds, **scores})
    return records


def summarise(records: pd.DataFrame) -> str:
    def table(column: str) -> pd.DataFrame:
        return records.pivot_table(column, ["task", "seed"], "method", sort=False)

    def gains(column: str) -> pd.DataFrame:
        ratios = table(column).div(table(column).plain, axis=0).drop(columns="plain")
        return (100 - 100 * ratios).groupby("task", sort=False).mean()

    by_task = gains("worst")
    plain = table("worst").plain.groupby("task", sort=False).mean()
    rows = [["Task", "Plain loss", *by_task.columns]]
    rows += [[n, f"{plain[n]:.3f}", *(f"{g:z.1f}" for g in r)] for n, r in by_task.iterrows()]
    shifted = by_task.index[by_task.balanced > WORTH_REWEIGHTING]
    mean, cost = by_task.loc[shifted].mean(), table("seconds").sum() / table("seconds").plain.sum()
    footers = {
        f"Mean of the {len(shifted)} where balanced gains": mean.map("{:z.1f}".format),
        "Share of balanced": (mean / mean.balanced).map("{:z.0%}".format),
        "Their average loss, unshifted": (-gains("usual").loc[shifted].mean()).map(
            "{:+z.0f}%".format
        ),
        "The same, set to the training mix": (-gains("training").loc[shifted].mean()).map(
            "{:+z.1f}%".format
        ),
        "Loss if the minority is 80%": table("shifted")
        .mean()[by_task.columns]
        .map("{:.2f}".format),
        "Worst task": by_task.min().map("{:z.1f}".format),
        "CPU time, in plain fits": cost[by_task.columns].map("{:.1f}".format),
    }
    rows += [[title, "", *cells] for title, cells in footers.items()]
    return format_table(rows, style="pipe")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=["main", "unseen"])
    parser.add_argument("--methods", nargs="+", choices=METHODS[1:])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(7, 12))
    parser.add_argument("--model", choices=["linear", "lightgbm", "histogram"], default="linear")
    parser.add_argument("--embeddings", type=Path, default=Path("build", "embeddings.pickle"))
    parser.add_argument("--quick", action="store_true", help="one draw of one task, with labels")
    options = parser.parse_args()
    usual = METHODS[1:3] if options.model != "linear" or options.quick else METHODS[1:]
    options.methods = ["balanced", *(options.methods or usual)]
    for suite in options.suites[: 1 if options.quick else None]:
        tasks = list(SUITES[suite].items())[: 1 if options.quick else None]
        records = [
            record
            for name, draw in tasks
            for seed in options.seeds[: 1 if options.quick else None]
            for record in measure(name, draw(seed), seed, options)
        ]
        print(f"\n{suite}\n\n{summarise(pd.DataFrame(records))}", flush=True)


if __name__ == "__main__":
    main()
