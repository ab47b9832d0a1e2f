"""How often `uvdro.compare` gives each verdict, where the right one is known.

python -m bench.verdict           # simulations
python -m bench.verdict --real    # real tables, against their test rows; needs UVDRO_DATA
"""

import argparse
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from uvdro import Comparison, compare, diagnose
from uvdro._results.formatting import format_table
from uvdro.datasets import make_medical, simulate_notes
from uvdro.sheets import choose_rows

Data = tuple[Any, ...]  # X, y, annotations, and perhaps further arguments of `compare`

N_ROWS, N_LABELS = 600, 150
VERDICTS = ("helps", "unclear", "harms")
REPORTS = {1: ["an honest report", "a true account"], -1: ["a false story", "a cover-up"]}
OUTCOMES = {0: ["sent home", "discharged today"], 1: ["kept overnight", "admitted to a ward"]}


def medical(rng: np.random.Generator, n_rows: int = N_ROWS) -> Data:
    X, y, c = make_medical(n_rows, q=0.1, random_state=rng)
    return X, y, np.where(c < 0, "misreports", "honest")


def admissions(rng: np.random.Generator, effect: float = 0.0) -> Data:
    """A fifth of patients are admitted. Being frail, as 15% are, adds `effect` to the log-odds."""
    X, is_frail = rng.standard_normal((N_ROWS, 5)), rng.random(N_ROWS) < 0.15
    y = rng.random(N_ROWS) < expit(X[:, 0] + X[:, 1] / 2 - 1.7 + effect * is_frail)
    return X, y.astype(int), np.where(is_frail, "frail", "fit")


def only(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    kept = np.full(len(labels), None, dtype=object)
    kept[rows] = labels[rows]
    return kept


def on_chosen_rows(data: Data, rng: np.random.Generator, n_labels: int = N_LABELS) -> Data:
    X, y, labels = data
    return X, y, only(choose_rows(X, y, n_labels, random_state=rng), labels)


def random_labels(task: Callable[..., Data], n_values: int, rng: np.random.Generator) -> Data:
    """One of the values is as rare as a minority would be."""
    X, y, _ = task(rng)
    chances = [0.1, *[0.9 / (n_values - 1)] * (n_values - 1)]
    return X, y, rng.choice(list("abcdefgh")[:n_values], len(y), p=chances)


def shuffled_notes(rng: np.random.Generator) -> Data:
    X, y, c = make_medical(N_ROWS, q=0.1, random_state=rng)
    return X, y, simulate_notes(rng.permutation(c), phrases=REPORTS, random_state=rng)


def echoing_notes(rng: np.random.Generator) -> Data:
    X, y, _ = admissions(rng)
    return X, y, simulate_notes(y, phrases=OUTCOMES, random_state=rng)


def echoing_labels(wrong: float, rng: np.random.Generator) -> Data:
    X, y, _ = admissions(rng)
    return X, y, np.where(y ^ (rng.random(len(y)) < wrong), "serious", "minor")


def random_labels_by_class(rng: np.random.Generator) -> Data:
    """To be crossed with the class, which rebalances the classes whatever the labels are."""
    X, y, _ = admissions(rng)
    return X, y, rng.choice(["a", "b"], len(y)), {"by_class": True}


def hardest_rows(rng: np.random.Generator) -> Data:
    X, y, labels = medical(rng)
    errors = y - X @ np.linalg.lstsq(X, y, rcond=None)[0]
    return X, y, only(np.argsort(np.abs(errors))[-N_LABELS:], labels)


def prices(rng: np.random.Generator, effect: float = 0.0) -> Data:
    """A tenth of the homes have a view, which adds `effect`."""
    X, has_view = rng.standard_normal((1000, 5)), rng.random(1000) < 0.1
    y = 0.4 * X.sum(axis=1) + effect * has_view + rng.standard_normal(1000)
    return X, y, np.where(has_view, "view", "none")


def echoing_number(noise: float, rng: np.random.Generator, form: str = "labels") -> Data:
    X, y, _ = prices(rng)
    echo = y + noise * y.std() * rng.standard_normal(len(y))
    labels = np.where(echo > np.quantile(echo, 0.85), "high", "usual")
    return X, y, echo if form == "number" else labels, {"groups": labels} if form == "both" else {}


def visits(rng: np.random.Generator, form: str) -> Data:
    """Sixty people come ten times each. A model can learn them by heart, and their random label."""
    traits, who = rng.standard_normal((60, 15)), np.repeat(np.arange(60), 10)
    X, y = traits[who], (traits[:, 0] + rng.standard_normal(60))[who]
    labels = np.where(rng.permutation(60) < 12, "north", "south")[who]
    if form == "copies":
        return X, y, labels
    y = y + rng.normal(0, 0.3, len(y))
    if form == "same features":
        return X, y, labels
    return X + rng.normal(0, 0.1, X.shape), y, labels, {"clusters": who}


def time_series(rng: np.random.Generator) -> Data:
    """The features, the noise and a random label all change slowly."""
    series = lfilter([1], [1, -0.97], rng.standard_normal((N_ROWS, 12)), axis=0)
    X, noise, state = series[:, :10], series[:, 10], series[:, 11]
    labels = np.where(state > np.quantile(state, 0.8), "storm", "calm")
    return X, X[:, 0] + noise, labels, {"time": np.arange(N_ROWS)}


def edited_in_place(rng: np.random.Generator) -> Data:
    X, y, labels = random_labels(medical, 2, rng)
    return X + 50, y, labels, {"estimator": make_pipeline(StandardScaler(copy=False), Ridge())}


def diagnosed(rng: np.random.Generator, spread: float = 1.0, slope: float = 1.0) -> Data:
    """Labels from `diagnose` on the same rows. Tables are drawn until it lists a group.

    Rows that are only noisier are beyond any model's help.
    """
    while True:
        X, is_night = rng.standard_normal((1000, 5)), rng.random(1000) < 0.3
        is_odd = is_night & (X[:, 1] > 0)
        noise = rng.standard_normal(1000)
        y = np.where(is_odd, slope * X[:, 0] + spread * noise, X[:, 0] + noise)
        found = diagnose(X, y, np.where(is_night, "night", "day"), random_state=rng)
        if found.findings:
            return X, y, found.labels


def reordered(rng: np.random.Generator) -> Data:
    X, y, labels = medical(rng, 1000)
    y, labels = (pd.Series(values).sample(frac=1, random_state=rng) for values in (y, labels))
    return pd.DataFrame(X), y, labels


MUST_NOT_HELP: dict[str, Callable[[np.random.Generator], Data]] = {
    "Random labels, two values": partial(random_labels, medical, 2),
    "Random labels, six values, classes": partial(random_labels, admissions, 6),
    "Random labels on chosen rows": lambda rng: on_chosen_rows(random_labels(medical, 2, rng), rng),
    "Random labels, crossed with the class": random_labels_by_class,
    "Shuffled notes": shuffled_notes,
    "Notes that echo the class": echoing_notes,
    "Labels that echo the class, 5% wrong": partial(echoing_labels, 0.05),
    "Labels that echo the class, 20% wrong": partial(echoing_labels, 0.2),
    "Labels that echo a number, with half its spread as noise": partial(echoing_number, 0.5),
    "Labels that echo a number, with 1.5 times its spread": partial(echoing_number, 1.5),
    "The same, also given as `groups`": partial(echoing_number, 1.5, form="both"),
    "A number that echoes the outcome": partial(echoing_number, 1.0, form="number"),
    "True labels on the hardest rows only": hardest_rows,
    "Random labels on people who return, as `clusters`": partial(visits, form="clusters"),
    "The same, with no ids but the same features": partial(visits, form="same features"),
    "Random labels on exact copies of rows": partial(visits, form="copies"),
    "Random spells in a time series, with times": time_series,
    "Random labels, with a step that edits X in place": edited_in_place,
    "Labels from `diagnose`, on rows that are only noisier": partial(diagnosed, spread=1.8),
}
SHOULD_HELP: dict[str, Callable[[np.random.Generator], Data]] = {
    "Medical, true variable": partial(medical, n_rows=1000),
    "Medical, true variable on chosen rows": lambda rng: on_chosen_rows(medical(rng, 1000), rng),
    "Medical, as Series in other orders": reordered,
    "A real group that moves a number": partial(prices, effect=1.5),
    "Labels from `diagnose`, on rows with the opposite slope": partial(diagnosed, slope=-1),
}


def judge(data: Data, seed: int, **options: Any) -> Comparison:
    """The baselines have no part in the verdict, so they are left out."""
    options |= dict(*data[3:])
    return compare(*data[:3], baselines=[], random_state=seed, verbose=False, **options)


def outcome(result: Comparison) -> str:
    """The verdict, unless the printed text contradicts it."""
    text, change = " ".join(result.summary), result.worst_group_change
    if result.verdict == "helps" and not re.search(r": -[\d.]+% \[-[\d.]+%, -[\d.]+%\]", text):
        return "contradicted"
    return "contradicted" if "fell back" in text and any(change) else result.verdict


def verdicts(scenario: Callable[[np.random.Generator], Data], seeds: range) -> Counter[str]:
    return Counter(outcome(judge(scenario(np.random.default_rng(seed)), seed)) for seed in seeds)


def across_seeds(effect: float, draw: int, n_seeds: int) -> Counter[str]:
    """Vary only the folds, on a shift so weak that the verdict is in doubt."""
    rng = np.random.default_rng(draw)
    data = on_chosen_rows(admissions(rng, effect), rng) if draw % 2 else admissions(rng, effect)
    return Counter(judge(data, seed).verdict for seed in range(n_seeds))


def simulate(seeds: range, n_scenarios: int | None, n_tables: int, n_refits: int) -> None:
    rows = [["Annotations", *VERDICTS, "contradicted"]]
    for name, scenario in list((MUST_NOT_HELP | SHOULD_HELP).items())[:n_scenarios]:
        found = verdicts(scenario, seeds)
        rows.append([name, *(str(found[verdict]) for verdict in rows[0][1:])])
    print(format_table(rows, style="pipe"))
    effects = np.linspace(0, 2, n_tables)
    tables = [across_seeds(e, seeds.start + k, n_refits) for k, e in enumerate(effects)]
    print(
        f"\nOf {n_tables} tables, each compared under {n_refits} seeds, "
        f"{sum(bool(found['helps'] and found['harms']) for found in tables)} swung between helps "
        f"and harms, and {sum(len(found) == 1 for found in tables)} gave one verdict throughout. "
        f"In all: {dict(sum(tables, Counter[str]()))}."
    )


def check_on_real_tables(seeds: range, n_tasks: int | None) -> None:
    """With labels on 200 chosen rows, set each verdict against the worse group's test loss."""
    from bench import real_tasks

    tasks = real_tasks.MAIN | real_tasks.CONTROL | real_tasks.DEVELOPMENT
    changes: dict[str, list[float]] = {verdict: [] for verdict in VERDICTS}
    for make_task in list(tasks.values())[:n_tasks]:
        for seed in seeds:
            task = make_task(seed)
            data = on_chosen_rows((task.X, task.y, task.label), np.random.default_rng(seed), 200)
            result = judge(data, seed, by_class=task.by_class)
            worst = {}
            for name, model in result.models.items():
                losses, is_minority = task.test_losses(model), task.minority_test
                worst[name] = max(losses[is_minority].mean(), losses[~is_minority].mean())
            changes[result.verdict].append(worst["robust"] / worst["plain"] - 1)
    rows = [["Verdict", "runs", "least change in the test", "median", "greatest"]]
    for verdict, found in changes.items():
        spread = [f"{q:+.0%}" for q in np.quantile(found, [0, 0.5, 1])] if found else [""] * 3
        rows.append([verdict, str(len(found)), *spread])
    print(format_table(rows, style="pipe"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--real", action="store_true", help="use the real tables")
    parser.add_argument("--runs", type=int, help="of each scenario (40) or real task (1)")
    parser.add_argument("--first-seed", type=int, default=1000, help="the tests use those below")
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    args = parser.parse_args()
    n_runs = 1 if args.quick else args.runs or (1 if args.real else 40)
    seeds = range(args.first_seed, args.first_seed + n_runs)
    if args.real:
        check_on_real_tables(seeds, 1 if args.quick else None)
    else:
        simulate(seeds, *((2, 1, 2) if args.quick else (None, 10, 4)))


if __name__ == "__main__":
    main()
