"""Whether `uvdro.diagnose` is right, and how fast, beside sliceline and pysubgroup.

python -m bench.diagnose null planted digits    # simulations
python -m bench.diagnose real                   # needs UVDRO_DATA and LightGBM
python -m bench.diagnose speed scale            # CPU seconds and memory

--peers adds sliceline and pysubgroup, which must be installed. `speed` always needs sliceline.
pysubgroup asks for an old NumPy but runs on ours: install it with --no-deps, beside statsmodels.
"""

import argparse
import os
import time
import tracemalloc
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import CountVectorizer

from uvdro import diagnose
from uvdro._results.formatting import format_table
from uvdro.datasets import make_confounded_digits, simulate_notes

N_ROWS = 6000
Rng = np.random.Generator
Table = Iterator[list[str]]


@dataclass
class Case:
    X: pd.DataFrame
    y: np.ndarray
    notes: Any = None
    predictions: np.ndarray | None = None  # or else the model is cross-fitted
    planted: np.ndarray | None = None
    options: dict[str, Any] | None = None

    def diagnose(self, seed: int) -> Any:
        options = {"predictions": self.predictions, "random_state": seed, **(self.options or {})}
        return diagnose(self.X, self.y, self.notes, **options)

    @property
    def losses(self) -> np.ndarray:
        if self.y.dtype.kind == "f":
            return (self.y - self.predictions) ** 2
        return -np.log(np.where(self.y, self.predictions, 1 - self.predictions))


def table(rng: Rng, n: int = N_ROWS) -> tuple[pd.DataFrame, pd.Series]:
    """Six numbers, one with blanks; four categories; and notes from 300 words."""
    X = pd.DataFrame(rng.standard_normal((n, 6)), columns=[f"x{j}" for j in range(6)])
    X.loc[rng.random(n) < 0.1, "x5"] = np.nan
    for j, levels in enumerate((3, 5, 7, 12)):
        X[f"c{j}"] = pd.Categorical(rng.choice(list("abcdefghijkl")[:levels], n))
    rates = 1 / np.arange(5, 305)
    words = rng.choice([f"w{k}" for k in range(300)], (n, 4), p=rates / rates.sum())
    return X, pd.Series(list(map(" ".join, words.tolist())), name="note")


def quantity(rng: Rng, noise: Callable[..., np.ndarray] = Rng.standard_normal) -> Case:
    X, notes = table(rng)
    truth = (X.x0 + X.x1 / 2).to_numpy()
    return Case(X, truth + noise(rng, size=N_ROWS), notes, truth)


def rare_class(rng: Rng, rate: float) -> Case:
    X, notes = table(rng)
    return Case(X, (rng.random(N_ROWS) < rate).astype(int), notes, np.full(N_ROWS, rate))


def repeated(case: Case, rng: Rng, columns: Any = slice(None)) -> Case:
    """A fifth of the rows, each about five times. Nothing says which are copies."""
    rows = rng.integers(N_ROWS // 5, size=N_ROWS)
    X, notes = case.X.loc[rows, columns], case.notes[rows]
    return Case(X, case.y[rows], notes, case.predictions[rows])


def visits(rng: Rng) -> Case:
    """300 patients, each with lasting features and an error of their own."""
    case, patient = quantity(rng), rng.integers(300, size=N_ROWS)
    case.X.iloc[:, 2:] = case.X.iloc[patient, 2:].set_axis(case.X.index)
    case.y += 2 * rng.standard_normal(300)[patient]
    case.options = {"clusters": patient}
    return case


def spells(rng: Rng) -> Case:
    """Features and errors that each last for about 30 rows."""
    case, spell = quantity(rng), np.cumsum(rng.random(N_ROWS) < 1 / 30)
    case.X.iloc[:, 2:] = case.X.iloc[spell, 2:].set_axis(case.X.index)
    case.y += 2 * rng.standard_normal(N_ROWS)[spell]
    case.options = {"time": np.arange(N_ROWS)}
    return case


def weighted(rng: Rng) -> Case:
    case = quantity(rng)
    case.options = {"sample_weight": rng.lognormal(sigma=1.5, size=N_ROWS)}
    return case


def cross_fitted(case: Case) -> Case:
    case.predictions = None
    return case


CATEGORIES = ["c0", "c1", "c2", "c3"]
NULLS: dict[str, Callable[[Rng], Case]] = {
    "Normal errors": quantity,
    "The same, with our linear model": lambda rng: cross_fitted(quantity(rng)),
    "Student's t errors, 2 degrees": partial(quantity, noise=partial(Rng.standard_t, df=2)),
    "Log-normal errors": partial(quantity, noise=partial(Rng.lognormal, sigma=1.5)),
    "A class in 1% of rows": partial(rare_class, rate=0.01),
    "A class in 10% of rows": partial(rare_class, rate=0.1),
    "Repeated rows": lambda rng: repeated(quantity(rng), rng),
    "Repeated rows, categories only": lambda rng: repeated(rare_class(rng, 0.2), rng, CATEGORIES),
    "Visits of 300 patients": visits,
    "Errors that last in time": spells,
    "Uneven weights": weighted,
}


def plant(rng: Rng, how: str, shift: float = 1.25) -> Case:
    """A group of 2% of the rows."""
    case = quantity(rng)
    X = case.X
    if how == "word":
        group = rng.random(N_ROWS) < 0.02
        case.notes[group] += " horse"
    elif how == "categories":
        X["c4"] = pd.Categorical(rng.choice(list("abcdefg"), N_ROWS))
        group = (X.c2 == "b") & (X.c4 == "e")
    else:
        group = (
            (X.x2 > 1.07) & (X.x3 < -1.07) if how == "numbers" else (X.x2 > 1.28) & (X.c1 == "a")
        )
    case.planted = np.asarray(group)
    case.y += shift * case.planted
    return case


def flipped(rng: Rng) -> Case:
    """A calibrated classifier, but for 2% of the rows, whose class is a coin's."""
    case = plant(rng, "mixed")
    case.predictions = expit(3 * case.predictions)
    case.y = (rng.random(N_ROWS) < np.where(case.planted, 0.5, case.predictions)).astype(int)
    return case


PLANTED: dict[str, Callable[[Rng], Case]] = {
    "Two categories": partial(plant, how="categories"),
    "A category and a number": partial(plant, how="mixed"),
    "Two numbers": partial(plant, how="numbers"),
    "Two numbers, with our linear model": lambda rng: cross_fitted(plant(rng, "numbers")),
    "A word": partial(plant, how="word"),
    "Classes: the group's are random": flipped,
}


def for_peers(case: Case) -> pd.DataFrame:
    """Neither peer reads notes, so each gets a column for each of the 100 most common words."""
    X = case.X.reset_index(drop=True)
    if case.notes is None:
        return X
    counter = CountVectorizer(max_features=100, binary=True, stop_words="english")
    words = counter.fit_transform(case.notes.fillna("")).toarray() > 0
    return X.join(
        pd.DataFrame(words, columns=[f"has {w}" for w in counter.get_feature_names_out()])
    )


def by_sliceline(X: pd.DataFrame, losses: np.ndarray, n_known: int) -> list[np.ndarray]:
    """Its five best slices of the first `n_known` rows. It needs numbers cut: seven bins each.

    At its usual alpha of 0.95 the penalty for size rules out any group of 2%.
    """
    from sliceline.slicefinder import Slicefinder

    cut = {k: pd.qcut(v, 7, duplicates="drop") for k, v in X.select_dtypes("number").items()}
    codes = X.assign(**{k: v for k, v in cut.items() if X[k].nunique() > 7})
    codes = np.column_stack([column.factorize()[0] for _, column in codes.items()])
    finder = Slicefinder(alpha=0.99, k=5, max_l=2, min_sup=20, verbose=False)
    slices = finder.fit(codes[:n_known], losses[:n_known]).top_slices_[:5]
    return [
        np.all([codes[:, j] == v for j, v in enumerate(rule) if v is not None], axis=0)
        for rule in slices
    ]


def by_pysubgroup(X: pd.DataFrame, losses: np.ndarray, n_known: int) -> list[np.ndarray]:
    """Its five best subgroups, by the mean loss times the root of the size."""
    import pysubgroup as ps

    X = X.astype(dict.fromkeys(X.select_dtypes("category"), str))
    known = X[:n_known].assign(loss=losses[:n_known])
    space = ps.create_selectors(known, nbins=7, ignore=["loss"])
    task = ps.SubgroupDiscoveryTask(
        known,
        ps.NumericTarget("loss"),
        space,
        ps.StandardQFNumeric(0.5),
        result_set_size=5,
        depth=2,
        constraints=[ps.MinSupportConstraint(20)],
    )
    return [np.asarray(found[1].covers(X)) for found in ps.BeamSearch().execute(task).results]


PEERS = {"sliceline": by_sliceline, "pysubgroup": by_pysubgroup}


def groups_by(name: str, case: Case, seed: int, n_known: int = N_ROWS) -> list[np.ndarray]:
    if name == "uvdro":
        return [finding.rows for finding in case.diagnose(seed).findings]
    with warnings.catch_warnings(action="ignore"):
        return PEERS[name](for_peers(case), case.losses, n_known)


def rates(cases: dict[str, Any], judge: Callable[..., bool], args: argparse.Namespace) -> Table:
    """The peers are slow. They get a twentieth of the runs, and are spared notes that are noise."""
    yield ["", *args.methods]
    for label, make in cases.items():
        row = [label]
        for name in args.methods:
            hits = []
            for seed in args.seeds if name == "uvdro" else args.seeds[::20]:
                case = make(np.random.default_rng(seed))
                if name != "uvdro" and label != "A word":
                    case.notes = None
                if name == "uvdro" or case.predictions is not None:
                    hits.append(judge(groups_by(name, case, seed), case))
            row.append(f"{sum(hits)} of {len(hits)}" if hits else "")
        yield row


def null(args: argparse.Namespace) -> Table:
    """Runs that list a group, with nothing to find."""
    return rates(NULLS, lambda groups, _: bool(groups), args)


def planted(args: argparse.Namespace) -> Table:
    """Runs whose first group is the planted one: they share over half of their union."""

    def is_first(groups: list[np.ndarray], case: Case) -> bool:
        return (
            bool(groups) and (groups[0] & case.planted).sum() > (groups[0] | case.planted).sum() / 2
        )

    return rates(PLANTED, is_first, args)


def digits(args: argparse.Namespace) -> Table:
    """1,257 digits, a tenth upside down, with simulated notes: what the first group is made of."""
    pixels, labels = load_digits(return_X_y=True)
    said = Counter[str]()
    for seed in args.seeds[::5]:
        rows = np.random.default_rng(seed).permutation(len(labels))[:1257]
        X, y, how = make_confounded_digits(
            pixels[rows] / 16, labels[rows], rotated=0.1, random_state=seed
        )
        found = diagnose(X, y, simulate_notes(how, random_state=seed), random_state=seed).findings
        share = np.mean(how[found[0].rows] == "rotated") if found else None
        said["none" if share is None else "upside down" if share >= 0.5 else "other"] += 1
    yield ["Mostly upside down", "another group", "none"]
    yield [str(said[key]) for key in ("upside down", "other", "none")]


# The file, its target, whether to take the target's log, and the columns to drop.
REAL = [
    ("notes/airbnb", "price", True, []),
    ("notes/cebab", "stars", False, ["family"]),
    ("notes/clothing", "recommended", False, ["title", "rating"]),
    ("notes/movies", "vote_average", False, []),
    ("notes/neiss", "admitted", False, []),
    ("notes/salary", "salary", True, []),
    ("notes/wine", "points", False, []),
    ("drift/acs_places", "PINCP", False, ["PINCP_DECILE", "POVPIP"]),
    ("drift/animal_rescues", "pump_hours", False, ["date"]),
    ("drift/bank_marketing", "subscribed", False, []),
    ("drift/hotel_rates", "avg_price_per_room", False, ["arrival_date"]),
    ("drift/wildlife_strikes", "speed", False, ["date"]),
]


def real_case(
    name: str, target: str, is_log: bool, dropped: list[str], rng: Rng
) -> tuple[Case, int]:
    """A third of the rows train LightGBM, a third are diagnosed, and a third are fresh."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    data = pd.read_csv(Path(os.environ["UVDRO_DATA"], f"{name}.csv.gz")).dropna(subset=target)
    data = data.drop_duplicates("family" if "family" in data else None)
    data = data.sample(min(len(data), 3 * N_ROWS), random_state=rng).reset_index(drop=True)
    X = data.drop(columns=[target, "note", *dropped], errors="ignore")
    X = X.astype(dict.fromkeys(X.columns.difference(X.select_dtypes("number").columns), "category"))
    classifies, third = data[target].nunique() == 2, len(data) // 3
    y = data[target].factorize(sort=True)[0] if classifies else data[target].to_numpy(float)
    y = np.log(y) if is_log else y
    model = (LGBMClassifier if classifies else LGBMRegressor)(n_estimators=60, verbose=-1, n_jobs=1)
    model.fit(X[-third:], y[-third:])
    X, y, notes = X[:-third], y[:-third], data.note[:-third] if "note" in data else None
    predictions = model.predict_proba(X)[:, 1] if classifies else model.predict(X)
    options = {"sample_weight": np.arange(len(X)) < third}
    return Case(X, y, notes, predictions, options=options), third


def real(args: argparse.Namespace) -> Table:
    """Listed groups that are also worse than the rest on fresh rows, and how many are distinct."""
    yield ["Table", *args.methods]
    totals = {name: Counter[str]() for name in args.methods}
    for source in REAL:
        counts = {name: Counter[str]() for name in args.methods}
        for seed in args.seeds[::25]:
            case, n_known = real_case(*source, np.random.default_rng(seed))
            fresh = case.losses[n_known:]
            for name in args.methods if seed == args.seeds[0] else ["uvdro"]:
                covered = np.zeros(len(fresh), dtype=bool)
                for rows in (mask[n_known:] for mask in groups_by(name, case, seed, n_known)):
                    is_worse = rows.any() and fresh[rows].mean() > fresh[~rows].mean()
                    is_new = is_worse and covered[rows].mean() <= 0.5
                    counts[name].update(listed=1, worse=int(is_worse), distinct=int(is_new))
                    covered |= rows
        yield [
            source[0].split("/")[1],
            *("{worse} of {listed}".format_map(c) for c in counts.values()),
        ]
        totals = {name: totals[name] + counts[name] for name in totals}
    yield ["All", *("{worse} of {listed}".format_map(total) for total in totals.values())]
    yield [
        "Worse, and mostly new rows",
        *("{distinct} of {listed}".format_map(t) for t in totals.values()),
    ]


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def speed(args: argparse.Namespace) -> Table:
    """CPU seconds, warmed up, for 100,000 rows by 12 categories. Ours is all of `diagnose`."""
    from sliceline.slicefinder import Slicefinder

    yield ["Levels a column", "uvdro", "sliceline", "ratio"]
    for levels in (4, 10):
        rng = np.random.default_rng(args.seeds[0])
        X = rng.integers(levels, size=(100_000, 12))
        y = rng.standard_normal(len(X)) + 1.25 * ((X[:, 0] == 1) & (X[:, 1] == 2))
        frame = pd.DataFrame(X).astype("category")
        ours = partial(diagnose, frame, y, predictions=np.zeros(len(y)), random_state=0)
        finder = Slicefinder(alpha=0.95, k=5, max_l=2, min_sup=20, verbose=False)
        finder.fit(X[:5000], y[:5000] ** 2)
        seconds = (
            min(cpu_seconds(ours) for _ in range(3)),
            cpu_seconds(partial(finder.fit, X, y**2)),
        )
        yield [str(levels), *(f"{s:.2f}" for s in seconds), f"{seconds[1] / seconds[0]:.0f}"]


def scale(args: argparse.Namespace) -> Table:
    """200 columns of numbers and one failing group: CPU seconds, and memory beyond the table."""
    yield ["Rows", "model", "seconds", "GB", "first group"]
    rng = np.random.default_rng(args.seeds[0])
    X = rng.random((args.most_rows, 200))
    y = X[:, 0] + rng.standard_normal(len(X)) + 1.25 * ((X[:, 1] > 0.86) & (X[:, 2] < 0.14))
    for n, is_given in ((len(X) // 10, True), (len(X), True), (len(X), False)):
        tracemalloc.start()
        start = time.process_time()
        found = diagnose(X[:n], y[:n], predictions=X[:n, 0] if is_given else None, random_state=0)
        seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        first = found.findings[0].name if found.findings else ""
        yield [
            f"{n:,}",
            "given" if is_given else "linear",
            f"{seconds:.1f}",
            f"{peak / 1e9:.2f}",
            first,
        ]


def main() -> None:
    parts = {part.__name__: part for part in (null, planted, digits, real, speed, scale)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (the first two)")
    parser.add_argument("--peers", action="store_true", help="run sliceline and pysubgroup too")
    parser.add_argument("--runs", type=int, default=100, help="of each simulation (100)")
    parser.add_argument("--first-seed", type=int, default=1000, help="tuning used those below")
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    args = parser.parse_args()
    args.seeds = range(args.first_seed, args.first_seed + (1 if args.quick else args.runs))
    args.methods = ["uvdro", *(PEERS if args.peers else ())]
    args.most_rows = 10_000 if args.quick else 1_000_000
    for name in args.parts or ["null", "planted"]:
        rows = list(parts[name](args))
        print(
            parts[name].__doc__, format_table(rows, style="pipe"), sep="\n", end="\n\n", flush=True
        )


if __name__ == "__main__":
    main()
