"""Shift tasks on public tables whose notes people wrote. docs/reproduction.md credits their makers.

A task draws training rows of which a tenth are a minority, and test rows from both groups. The
tables are read from the folders `notes` and `drift` in UVDRO_DATA.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from uvdro.datasets import make_medical

MINORITY_SHARE = 0.1

Features = pd.DataFrame | Callable[[np.ndarray], pd.DataFrame]


@dataclass(frozen=True)
class Task:
    X: np.ndarray
    y: np.ndarray
    notes: list[str]
    label: np.ndarray  # what a person asked about `shift` would answer for each training row
    X_test: np.ndarray
    y_test: np.ndarray
    minority_test: np.ndarray
    shift: str  # the fear in plain words; written once, before any run
    shift_share: float = MINORITY_SHARE
    by_class: bool = False  # the groups are the label crossed with the class

    @property
    def is_regression(self) -> bool:
        return self.y.dtype.kind == "f"

    @property
    def groups(self) -> np.ndarray:
        return 2 * self.label + self.y if self.by_class else self.label.astype(int)

    def test_losses(self, model: Any) -> np.ndarray:
        if self.is_regression:
            return (model.predict(self.X_test) - self.y_test) ** 2
        chances = model.predict_proba(self.X_test)[np.arange(len(self.y_test)), self.y_test]
        return -np.log(np.maximum(chances, 1e-15))

    def test_loss(self, model: Any, minority_share: float) -> float:
        losses, minority = self.test_losses(model), self.minority_test
        means = losses[minority].mean(), losses[~minority].mean()
        return float(np.average(means, weights=[minority_share, 1 - minority_share]))


@cache
def read(name: str, folder: str = "notes") -> pd.DataFrame:
    path = Path(os.environ["UVDRO_DATA"], folder, f"{name}.csv.gz")
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def _task(
    X: Features, y: Any, notes: Any, minority: Any, train: np.ndarray, test: np.ndarray, shift: str
) -> Task:
    table = (X(train) if callable(X) else X).to_numpy(float)
    table = table[:, table[train].std(0) > 0]
    table = (table - table[train].mean(0)) / table[train].std(0)
    y, minority, notes = np.asarray(y), np.asarray(minority, bool), np.asarray(notes, object)
    training = table[train], y[train], list(notes[train]), minority[train]
    return Task(*training, table[test], y[test], minority[test], shift)


def natural(
    seed: int,
    X: Features,
    y: Any,
    notes: Any,
    minority: Any,
    shift: str,
    *,
    n: int = 3000,
    keep: Any = True,
    for_test: Any = None,
) -> Task:
    rng, train, test = np.random.default_rng(seed), [], []
    for member, share in ((False, 1 - MINORITY_SHARE), (True, MINORITY_SHARE)):
        rows, size = rng.permutation(np.flatnonzero(keep & (minority == member))), round(n * share)
        train.append((rows if for_test is None else rows[~for_test[rows]])[:size])
        test.append((rows[size:] if for_test is None else rows[for_test[rows]])[:2000])
    shuffled = rng.permutation(np.concatenate(train))
    return _task(X, y, notes, minority, shuffled, np.concatenate(test), shift)


def spurious(
    seed: int, X: Features, y: Any, notes: Any, attribute: Any, shift: str, *, n: int, keep: Any
) -> Task:
    """Rows are selected so that the attribute equals the class in nine training rows of ten."""
    rng, drawn, rest = np.random.default_rng(seed), [], []
    y, attribute = np.asarray(y, int), np.asarray(attribute, int)
    for label, value in ((0, 0), (0, 1), (1, 0), (1, 1)):
        cell = np.asarray(keep) & (y == label) & (attribute == value)
        rows = rng.permutation(np.flatnonzero(cell))
        size = round(n / 2 * (1 - MINORITY_SHARE if label == value else MINORITY_SHARE))
        drawn.append(rows[:size])
        rest.append(rows[size:])
    size = min(1000, *map(len, rest))
    train, test = rng.permutation(np.concatenate(drawn)), np.concatenate([r[:size] for r in rest])
    task = _task(X, y, notes, attribute != y, train, test, shift)
    return replace(task, label=attribute[train] == 1, shift_share=0.5, by_class=True)


def _listing_features(d: pd.DataFrame, *categories: str) -> pd.DataFrame:
    counts = ["minimum_nights", "number_of_reviews", "reviews_per_month", "host_listings"]
    logs = np.log1p(d[[*counts, "availability_365"]])
    return pd.concat([logs, pd.get_dummies(d[list(categories)])], axis=1)


def _title_features(d: pd.DataFrame, *extra: pd.Series) -> Features:
    def features(train: np.ndarray) -> pd.DataFrame:
        titles = d.title.fillna("")
        model = make_pipeline(TfidfVectorizer(min_df=2), TruncatedSVD(50, random_state=0))
        components = model.fit(titles.iloc[train]).transform(titles)
        return pd.concat([pd.DataFrame(components), *extra], axis=1)

    return features


def _prices(seed: int, column: str, value: str, shift: str) -> Task:
    d = read("airbnb")
    by_room = column == "room_type"
    X = _listing_features(d, "borough" if by_room else "room_type")
    keep = d.room_type != "Shared room" if by_room and value != "Shared room" else True
    return natural(seed, X, np.log(d.price), d.note, d[column] == value, shift, keep=keep)


def _dear_listings(seed: int, column: str, value: str, shift: str, n: int) -> Task:
    d = read("airbnb")
    X = _listing_features(d, "room_type", "borough")
    return spurious(seed, X, d.price > 100, d.note, d[column] == value, shift, n=n, keep=True)


def _injuries(seed: int, query: str, shift: str) -> Task:
    d = read("neiss")
    X = pd.get_dummies(d[["sex", "body_part", "diagnosis"]])
    return natural(seed, X, d.admitted.astype(int), d.note, d.eval(query), shift, n=4000)


def _restaurants(seed: int, aspect: str, value: int, shift: str) -> Task:
    d = read("cebab")
    # Edits of one review stay on one side of the split.
    for_test = (np.random.default_rng([seed, 1]).random(d.family.max() + 1) < 0.4)[d.family]
    others = [name for name in ("food", "service", "ambiance", "noise") if name != aspect]
    X, y = pd.get_dummies(d[others].astype(str)), d.stars.astype(float)
    return natural(seed, X, y, d.note, d[aspect] == value, shift, for_test=for_test)


def _clothing(seed: int, *, is_spurious: bool) -> Task:
    d = read("clothing")
    dress, y = d.department == "Dresses", d.recommended.astype(int)
    if not is_spurious:
        return natural(seed, _title_features(d), y, d.note, dress, "a dress")
    keep = dress | (d.department == "Tops")
    return spurious(seed, _title_features(d, dress), y, d.note, dress, "a dress", n=2400, keep=keep)


def _salaries(seed: int, column: str, value: str, shift: str, above: int | None = None) -> Task:
    d = read("salary")
    X = pd.get_dummies(d[["age", "exp_all", "exp_field", "education", "remote"]])
    y = np.log(d.salary) if above is None else (d.salary > above).astype(int)
    return natural(seed, X, y, d.note, d[column] == value, shift)


def _films(seed: int, genre: str, shift: str) -> Task:
    d = read("movies")
    X = pd.concat(
        [d[["year", "english", "runtime"]], np.log1p(d[["budget", "vote_count"]])], axis=1
    )
    minority = d.genres.fillna("").str.contains(genre)
    return natural(seed, X, d.vote_average, d.note, minority, shift, n=2000)


def _wines(seed: int, target: str, column: str, value: str, shift: str) -> Task:
    d = read("wine")
    table = d[["vintage", "has_designation", "points"]].assign(price=np.log(d.price)).astype(float)
    table = table.fillna(table.median())
    X, y = table.drop(columns=target), table[target]
    return natural(seed, X, y, d.note, d[column] == value, shift, n=2500)


def _rescues(seed: int, query: str, shift: str) -> Task:
    d = (
        read("animal_rescues", "drift")
        .dropna(subset=["note", "pump_hours"])
        .query("pump_hours > 0")
    )
    X = pd.get_dummies(d[["hour", "origin", "property_category"]])
    return natural(seed, X, np.log(d.pump_hours), d.note, d.eval(query), shift, n=2000)


def medical(seed: int) -> Task:
    """The paper's simulated task, in which a twentieth of the patients lie. It has no notes."""
    rng = np.random.default_rng(seed)
    X, y, c = make_medical(1000, q=0.05, random_state=rng)
    X_test, y_test, c_test = make_medical(4000, q=0.5, random_state=rng)
    return Task(X, y, [""] * len(y), c < 0, X_test, y_test, c_test < 0, "lying")


TECH, COLLEGES = "Computing or Tech", "Education (Higher Education)"
LIBRARIES, SCHOOLS = "Galleries, Libraries, Archives & Museums", "Education (Primary/Secondary)"

# Strong shifts, picked from 26 candidates as ones where the true groups help.
MAIN: dict[str, Callable[[int], Task]] = {
    "airbnb_room": lambda s: _prices(s, "room_type", "Private room", "private room"),
    "airbnb_borough": lambda s: _prices(s, "borough", "Manhattan", "in Manhattan"),
    "injuries_age": lambda s: _injuries(s, "age >= 65", "elderly patient"),
    "restaurants_service": lambda s: _restaurants(s, "service", -1, "bad service"),
    "clothing_spurious": lambda s: _clothing(s, is_spurious=True),
    "airbnb_spurious": lambda s: _dear_listings(s, "borough", "Manhattan", "in Manhattan", 3000),
}
# Reweighting has nothing to gain here, and the notes give the class away.
CONTROL: dict[str, Callable[[int], Task]] = {
    "clothing_control": lambda s: _clothing(s, is_spurious=False),
}
# Written down before any run, and kept whatever they showed. Settings were chosen on these.
DEVELOPMENT: dict[str, Callable[[int], Task]] = {
    "airbnb_queens": lambda s: _prices(s, "borough", "Queens", "in Queens"),
    "injuries_sport": lambda s: _injuries(s, "location == 'SPORTS'", "playing sports"),
    "restaurants_food": lambda s: _restaurants(s, "food", -1, "bad food"),
    "restaurants_ambiance": lambda s: _restaurants(s, "ambiance", 1, "lovely atmosphere"),
    "salaries_tech": lambda s: _salaries(s, "function", TECH, "software engineer"),
    "salaries_nonprofit": lambda s: _salaries(s, "industry", "Nonprofits", "nonprofit work"),
    "salaries_high_tech": lambda s: _salaries(s, "industry", TECH, "tech company", 100_000),
    "films_horror": lambda s: _films(s, "Horror", "a horror film"),
    "films_drama": lambda s: _films(s, "Drama", "a serious drama"),
    "wines_france": lambda s: _wines(s, "price", "country", "France", "French wine"),
    "wines_pinot": lambda s: _wines(s, "price", "variety", "Pinot Noir", "Pinot Noir"),
    "wines_spain": lambda s: _wines(s, "points", "country", "Spain", "Spanish wine"),
    "airbnb_brooklyn": lambda s: _prices(s, "borough", "Brooklyn", "in Brooklyn"),
    "injuries_child": lambda s: _injuries(s, "age < 10", "young child"),
    "restaurants_praise": lambda s: _restaurants(s, "service", 1, "friendly staff"),
    "restaurants_noise": lambda s: _restaurants(s, "noise", -1, "too loud"),
    "salaries_college": lambda s: _salaries(s, "industry", COLLEGES, "university staff"),
    "salaries_admin": lambda s: _salaries(s, "function", "Administration", "office assistant"),
    "salaries_high_coder": lambda s: _salaries(s, "function", TECH, "software engineer", 100_000),
    "films_action": lambda s: _films(s, "Action", "an action film"),
    "films_comedy": lambda s: _films(s, "Comedy", "a comedy"),
    "wines_italy": lambda s: _wines(s, "price", "country", "Italy", "Italian wine"),
    "wines_cabernet": lambda s: _wines(s, "price", "variety", "Cabernet Sauvignon", "Cabernet"),
    "wines_chardonnay": lambda s: _wines(s, "points", "variety", "Chardonnay", "Chardonnay"),
}
# These set no constant. They only decided which rules and methods to keep.
VALIDATION: dict[str, Callable[[int], Task]] = {
    "airbnb_whole_home": lambda s: _prices(s, "room_type", "Entire home/apt", "a whole apartment"),
    "injuries_home": lambda s: _injuries(s, "location == 'HOME'", "at home"),
    "injuries_teen": lambda s: _injuries(s, "13 <= age < 20", "teenager"),
    "restaurants_tasty": lambda s: _restaurants(s, "food", 1, "delicious food"),
    "restaurants_shabby": lambda s: _restaurants(s, "ambiance", -1, "shabby decor"),
    "restaurants_quiet": lambda s: _restaurants(s, "noise", 1, "nice and quiet"),
    "salaries_library": lambda s: _salaries(s, "function", LIBRARIES, "librarian"),
    "salaries_health": lambda s: _salaries(s, "industry", "Health care", "health care worker"),
    "salaries_high_college": lambda s: _salaries(s, "industry", COLLEGES, "professor", 100_000),
    "films_animation": lambda s: _films(s, "Animation|Family", "a story for children"),
    "films_space": lambda s: _films(s, "Science Fiction", "science fiction"),
    "wines_us": lambda s: _wines(s, "price", "country", "US", "Californian wine"),
}
# Written down before any run, and first run once every setting was fixed.
UNSEEN: dict[str, Callable[[int], Task]] = {
    "airbnb_shared": lambda s: _prices(s, "room_type", "Shared room", "a bed in a shared room"),
    "airbnb_dear_home": lambda s: _dear_listings(
        s, "room_type", "Entire home/apt", "a whole apartment", 3000
    ),
    "injuries_very_old": lambda s: _injuries(s, "age >= 80", "a very old person"),
    "injuries_floor": lambda s: _injuries(
        s, "product.str.startswith('FLOOR')", "fell to the floor"
    ),
    "injuries_public": lambda s: _injuries(s, "location == 'PUBLIC'", "in a public building"),
    "salaries_law": lambda s: _salaries(s, "function", "Law", "lawyer"),
    "salaries_school": lambda s: _salaries(s, "industry", SCHOOLS, "school teacher"),
    "salaries_high_law": lambda s: _salaries(s, "function", "Law", "lawyer", 100_000),
    "films_thriller": lambda s: _films(s, "Thriller", "a tense thriller"),
    "films_romance": lambda s: _films(s, "Romance", "a love story"),
    "wines_blend": lambda s: _wines(s, "price", "variety", "Red Blend", "a blend of red grapes"),
    "rescues_water": lambda s: _rescues(
        s, "service_category.str.endswith('water')", "in the water"
    ),
    "rescues_large": lambda s: _rescues(s, "animal in ['Horse', 'Cow', 'Deer']", "a large animal"),
    "rescues_dog": lambda s: _rescues(s, "animal == 'Dog'", "a dog"),
}
