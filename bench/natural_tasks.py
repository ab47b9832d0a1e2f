"""Shifts that happened: train on one time or place, and predict for another.

Nothing is resampled, so more than the mix of groups moves. The tables are read from UVDRO_DATA.
The REPORTING tasks were fixed before any was run. Settings were chosen on the TUNING tasks, and on
further pairs of times and places from the tables of both.
"""

import os
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

N_ROWS = 4000  # at most, on each side


@dataclass(frozen=True)
class Move:
    X: np.ndarray
    y: np.ndarray
    group: np.ndarray  # known for the training rows, and not a feature
    X_later: np.ndarray
    y_later: np.ndarray
    group_later: np.ndarray

    @property
    def is_regression(self) -> bool:
        return self.y.dtype.kind == "f"


@cache
def read(path: str, **options: Any) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["UVDRO_DATA"], path), low_memory=False, **options)


def move(seed: int, features: pd.DataFrame, y: Any, group: Any, before: Any, later: Any) -> Move:
    rng = np.random.default_rng(seed)
    before, later = (rng.permutation(np.flatnonzero(rows))[:N_ROWS] for rows in (before, later))
    table = pd.get_dummies(features).astype(float)
    table = table.fillna(table.iloc[before].median()).to_numpy()
    table = table[:, (table[before] != np.median(table[before], axis=0)).sum(axis=0) >= 20]
    table = (table - table[before].mean(axis=0)) / table[before].std(axis=0)
    y, group = np.asarray(y), np.asarray(group)
    y = y if y.dtype.kind == "f" else np.unique(y, return_inverse=True)[1]
    return Move(table[before], y[before], group[before], table[later], y[later], group[later])


def hotel(before: list[str], later: list[str], seed: int, *, target: str = "price") -> Move:
    d = read("drift/hotel_rates.csv.gz")
    quarter = pd.to_datetime(d.arrival_date).dt.to_period("Q").astype(str)
    nights = ["stays_in_weekend_nights", "stays_in_week_nights"]
    counts = np.log1p(d[["lead_time", *nights, "adults", "children", "total_of_special_requests"]])
    features = counts.join(d[["meal", "reserved_room_type", "customer_type", "is_repeated_guest"]])
    y = np.log(d.avg_price_per_room)
    if target == "guest":
        y = d.country.where(d.country.isin(["prt", "gbr", "esp", "irl"]), "other")
    group = d.market_segment.isin(["groups", "corporate"])
    return move(seed, features, y, group, quarter.isin(before), quarter.isin(later))


def bank(before: int, later: int, seed: int, *, also: tuple[str, ...] = ()) -> Move:
    d = read("drift/bank_marketing.csv.gz")
    features = d[["age", "job", "marital", "education", "default", "housing", "loan", "campaign"]]
    sides = d.year == before, d.year == later
    return move(seed, features.join(d[list(also)]), d.subscribed == "yes", d.previous > 0, *sides)


def census(before: str, later: str, seed: int, *, target: str = "high") -> Move:
    d = read("drift/acs_places.csv.gz")
    d = d[(d.AGEP > 16) & (d.PINCP > 100)]
    features = d[["AGEP", "SEX", "EDU"]].assign(
        age_squared=d.AGEP**2, married=d.MSP.astype(str), industry=d.INDP_CAT.astype(str)
    )
    y = {
        "high": d.PINCP > 50_000,
        "income": np.log(d.PINCP),
        "band": np.digitize(d.PINCP, [20_000, 50_000, 100_000]),
    }[target]
    return move(seed, features, y, d.RAC1P != 1, d.eval(before), d.eval(later))


def rescues(before: str, later: str, seed: int, *, target: str = "long") -> Move:
    d = read("drift/animal_rescues.csv.gz")
    inner = ["camden", "hackney", "islington", "lambeth", "southwark", "tower hamlets"]
    d = d.assign(inner=d.borough.str.lower().isin([*inner, "wandsworth", "westminster"]))
    features = d[["hour", "property_category", "service_category"]]
    y = d.pump_hours > 1 if target == "long" else features.pop("service_category")
    group = d.animal.str.lower().isin(["horse", "cow", "deer", "dog"])
    return move(seed, features, y, group, d.eval(before), d.eval(later))


def listings(before: str, later: str, seed: int) -> Move:
    d = read("notes/airbnb.csv.gz")
    features = np.log1p(d.drop(columns=["note", "borough", "room_type", "price"]))
    sides = d.borough == before, d.borough == later
    return move(seed, features, np.log(d.price), d.room_type == "Entire home/apt", *sides)


def salaries(before: str, later: str, seed: int) -> Move:
    d = read("notes/salary.csv.gz")
    sides = d.industry == before, d.industry == later
    features = d[["age", "exp_all", "exp_field", "education", "function"]]
    return move(seed, features, np.log(d.salary), d.remote == "Fully remote", *sides)


def strikes(before: str, later: str, seed: int, *, target: str = "effect") -> Move:
    d = read("drift/wildlife_strikes.csv.gz")
    d = d.assign(year=d.date.str[:4].astype(int)).dropna(subset="effect")
    features = d[["phase_of_flt", "num_engs", "time_of_day", "speed", "sky"]]
    features = features.assign(height=np.log1p(d.height))
    y = d.effect != "No effect" if target == "effect" else d.birds_struck != "1"
    return move(seed, features, y, d.ac_mass <= 2, d.eval(before), d.eval(later))


def wines(before: str, later: str, seed: int) -> Move:
    d = read("notes/wine.csv.gz").dropna(subset="price")
    features = d[["vintage", "points", "variety"]]
    sides = d.country == before, d.country == later
    return move(seed, features, np.log(d.price), d.has_designation == 0, *sides)


def films(before: str, later: str, seed: int) -> Move:
    d = read("notes/movies.csv.gz").query("budget > 10_000 and revenue > 10_000")
    features = np.log1p(d[["budget", "runtime", "vote_count"]]).join(d.vote_average)
    group = d.genres.str.contains("Horror|Family", na=False)
    return move(seed, features, np.log(d.revenue), group, d.eval(before), d.eval(later))


def stops(before: str, later: str, seed: int) -> Move:
    d = read("sqf/sqf-2014-csv.zip")
    features = d.filter(regex="^(cs|ac|rf)_").isin(["Y", "1"])
    group = d.crimsusp.str.contains("CPW", na=False)  # suspected of carrying a weapon
    return move(seed, features, d.arstmade == "Y", group, d.city == before, d.city == later)


def injuries(before: str, later: str, seed: int) -> Move:
    d = read("notes/neiss.csv.gz")
    sides = d.location == before, d.location == later
    return move(seed, d[["sex", "body_part", "diagnosis"]], d.admitted, d.age >= 50, *sides)


def law(before: str, later: str, seed: int, *, target: str) -> Move:
    d = read("law/law_school_clean.csv.gz")
    features = d[["lsat", "ugpa", "fulltime", "fam_inc", "male"]]
    y = d.zfygpa if target == "grades" else d.pass_bar > 0
    return move(seed, features, y, d.race != "White", d.eval(before), d.eval(later))


def pupils(before: str, later: str, seed: int) -> Move:
    d = read("students/student-por.csv", sep=";")
    features = d.drop(columns=["school", "address", "G1", "G2", "G3"])
    sides = d.school == before, d.school == later
    return move(seed, features, d.G3.astype(float), d.address == "R", *sides)


def towns(before: list[int], seed: int) -> Move:
    """From some states, by their FIPS codes, to all others. The group is the largest towns."""
    d = read("communities/communities.data", header=None, na_values="?")
    features, is_before = d.loc[:, 7:126].dropna(axis=1), d[0].isin(before)
    return move(seed, features, d[127], d[5] > d[5].quantile(0.8), is_before, ~is_before)


_MA, _TX, _US = "region == 'ma'", "region == 'tx'", "region == 'national'"

TUNING = {
    "hotel, summer to winter": partial(hotel, ["2016Q3"], ["2016Q4", "2017Q1"]),
    "hotel, summer to the next": partial(hotel, ["2016Q3"], ["2017Q3"]),
    "bank, 2008 to 2009": partial(bank, 2008, 2009),
    "census, Massachusetts to the US": partial(census, _MA, _US),
    "rescues, before 2015 to the 2020s": partial(rescues, "year < 2015", "year >= 2020"),
    "listings, Queens to Manhattan": partial(listings, "Queens", "Manhattan"),
    "salaries, universities to tech": partial(
        salaries, "Education (Higher Education)", "Computing or Tech"
    ),
    "census bands, the US to Massachusetts": partial(census, _US, _MA, target="band"),
    "kind of rescue, before 2015 to the 2020s": partial(
        rescues, "year < 2015", "year >= 2020", target="kind"
    ),
    "hotel, spring to summer": partial(hotel, ["2017Q2"], ["2017Q3"]),
    "hotel, winter to spring": partial(hotel, ["2017Q1"], ["2017Q2"]),
    "bank, 2009 to 2008": partial(bank, 2009, 2008),
    "bank with interest rates, 2008 to 2009": partial(bank, 2008, 2009, also=("euribor3m",)),
    "census, Texas to the US": partial(census, _TX, _US),
    "listings, Brooklyn to Queens": partial(listings, "Brooklyn", "Queens"),
    "listings, Manhattan to Brooklyn": partial(listings, "Manhattan", "Brooklyn"),
    "salaries, tech to nonprofits": partial(salaries, "Computing or Tech", "Nonprofits"),
    "rescues, the 2020s to before 2015": partial(rescues, "year >= 2020", "year < 2015"),
}
REPORTING = {
    "hotel, winter to summer": partial(hotel, ["2016Q4", "2017Q1"], ["2017Q3"]),
    "hotel, autumn to spring": partial(hotel, ["2016Q4"], ["2017Q2"]),
    "hotel guests, summer to winter": partial(hotel, ["2016Q3"], ["2017Q1"], target="guest"),
    "bank, 2009 to 2010": partial(bank, 2009, 2010),
    "census income, Massachusetts to Texas": partial(census, _MA, _TX, target="income"),
    "census, 2018 to 2019": partial(census, f"{_US} and year == 2018", f"{_US} and year == 2019"),
    "rescues, outer to inner London": partial(rescues, "not inner", "inner"),
    "listings, Manhattan to the Bronx": partial(listings, "Manhattan", "Bronx"),
    "strikes, before 1993 to after 1996": partial(strikes, "year < 1993", "year > 1996"),
    "flocks, north-east to California": partial(
        strikes, "state in ['NY', 'NJ', 'PA', 'DC']", "state == 'CA'", target="flock"
    ),
    "wines, the US to France": partial(wines, "US", "France"),
    "films, before 2000 to the 2010s": partial(films, "year < 2000", "year >= 2010"),
    "stops, Brooklyn to Manhattan": partial(stops, "BROOKLYN", "MANHATTAN"),
}
# From tables of which no task guided anything.
OTHER_TABLES = {
    "injuries, at home to in sport": partial(injuries, "HOME", "SPORTS"),
    "law grades, lower to upper tiers": partial(law, "tier <= 3", "tier >= 5", target="grades"),
    "bar passes, upper to lower tiers": partial(law, "tier >= 5", "tier <= 2", target="pass"),
    "pupils, one school to another": partial(pupils, "GP", "MS"),
    "towns, the north-east to the rest": partial(towns, [9, 23, 25, 33, 34, 36, 42, 44, 50]),
}
