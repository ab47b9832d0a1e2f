"""Predicting arrests in Brooklyn from police stops made mostly in Manhattan."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from uvdro._reproduce import summaries
from uvdro._reproduce.figures import draw_sweep
from uvdro._reproduce.methods import baselines, three_ways
from uvdro._reproduce.quality import QualityCurve, quality_curve
from uvdro._reproduce.report import Cell, Mean, Report, ResultTable
from uvdro._reproduce.run import Record, Run
from uvdro._reproduce.shifts import PoliceShift
from uvdro._reproduce.summaries import ACCURACY, LOG_LOSS
from uvdro._reproduce.sweep import run_sweep
from uvdro.datasets import load_police_stops
from uvdro.explain import predictive_words

_PAPER_ROWS, _QUICK_ROWS = 2000, 250
_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
_QUICK_SHARES = (0.2, 0.6)
_NOTES_SHARE = 0.2
_N_WORDS, _MIN_STOPS_A_WORD = 5, 50
_PUBLISHED = {"ERM": "60.5", "Suspected crime": "62 (crowd)", "Oracle": "about 64"}
_PUBLISHED_BOROUGH = {
    "Flags": "61.3",
    "Flags and words": "64.8 (crowd)",
    "Flags and arrest": "65.9",
}
_STAND_IN = (
    "The crowd's notes are not public. The suspected crime that the officer recorded (crimsusp) "
    "stands in for them. It is real text, but does not explain the arrest as they did."
)


def reproduce(run: Run) -> Report:
    shift = _load(run)
    l2 = 50 / shift.n_samples
    ways = three_ways(l2=l2, learning_rate=5e-3, size=run.size)
    oracles = [way.given("oracle", "Oracle") for way in ways]
    with_notes = [way.given("notes", "Suspected crime") for way in ways]
    shares = _QUICK_SHARES if run.size == "quick" else _SHARES
    sweep = run_sweep(run, "shares", shift, shares, baselines(l2) + oracles)
    notes = run_sweep(run, "notes", shift, [_NOTES_SHARE], baselines(l2) + with_notes + oracles)
    quality = quality_curve(run, shift, _NOTES_SHARE, "oracle")

    departures = [
        _STAND_IN,
        "The stops are those of 2014. The paper does not list its flags; these are the 27 named "
        "reasons for a stop or frisk and its circumstances.",
        "The shuffle curve shuffles the true borough.",
        "The paper's penalty of 50 has no stated scale, and is read as l2 = 50 / n. Plain ERM has "
        "l2 = 1e-5. The baselines are solved exactly.",
        *summaries.shared_departures(run),
    ]
    if run.size == "quick":
        departures.append(f"{_QUICK_ROWS} stops, not {_PAPER_ROWS:,}, at two shares.")
    metrics = (ACCURACY, LOG_LOSS)
    return Report(
        title="Police stops (Srivastava, Hashimoto and Liang, 2020)",
        protocol=[
            f"Logistic regression on {shift.n_samples:,} stops, a share from Brooklyn and the rest "
            "from Manhattan, tested on other Brooklyn stops. Half of each part ended in arrest. "
            "The records are the New York City Police Department's.",
            *summaries.shared_protocol(run),
        ],
        departures=departures,
        tables=[
            summaries.published_table(
                "Test accuracy (%) with a fifth from Brooklyn",
                notes,
                _NOTES_SHARE,
                _PUBLISHED,
                "The suspected crime is a stand-in for the crowd's notes.",
            ),
            *summaries.sweep_tables(sweep, metrics, "share from Brooklyn"),
            quality.table("Shuffling the true borough"),
            _borough_table(run, shift),
            _words_table(shift),
            summaries.solver_table([sweep, notes]),
        ],
        figures={
            "police-shares": lambda figure: draw_sweep(
                figure, sweep, metrics, "Share from Brooklyn in training"
            ),
            "police-quality": partial(_draw_quality, quality),
        },
        fits=summaries.fit_records(shares=sweep, notes=notes, shuffling=quality.sweep),
    )


def _load(run: Run) -> PoliceShift:
    stops = load_police_stops(data_home=run.data_home)
    borough = stops.borough.to_numpy(str)
    kept = np.isin(borough, ["MANHATTAN", "BROOKLYN"])
    return PoliceShift(
        stops.data.to_numpy()[kept],
        stops.target.to_numpy()[kept],
        borough[kept] == "BROOKLYN",
        stops.suspected_crime.to_numpy(str)[kept],
        _QUICK_ROWS if run.size == "quick" else _PAPER_ROWS,
    )


def predict_borough(shift: PoliceShift, *, seed: int) -> Record:
    """Cross-validated accuracy on as many stops from each borough, at their own arrest rates."""
    rng = np.random.default_rng(seed)
    boroughs = np.flatnonzero(shift.in_brooklyn), np.flatnonzero(~shift.in_brooklyn)
    rows = np.concatenate([rng.choice(b, shift.n_samples // 2, replace=False) for b in boroughs])
    words = CountVectorizer(binary=True).fit_transform(shift.suspected_crime[rows]).toarray()
    flags = shift.flags[rows]
    designs = [flags, np.hstack([flags, words]), np.column_stack([flags, shift.arrested[rows]])]
    model = LogisticRegression(max_iter=1000)
    return {
        name: cross_val_score(model, design, shift.in_brooklyn[rows]).mean()
        for name, design in zip(_PUBLISHED_BOROUGH, designs, strict=True)
    }


def _borough_table(run: Run, shift: PoliceShift) -> ResultTable:
    found = run.sweep("borough", predict_borough, shift, [{"seed": k} for k in range(run.n_seeds)])
    rows: list[list[Cell]] = [
        [name, published, Mean.of([100 * scores[name] for scores in found], 1)]
        for name, published in _PUBLISHED_BOROUGH.items()
    ]
    return ResultTable(
        "Accuracy (%) in predicting the borough",
        ["Features", "Paper", "Ours"],
        rows,
        f"Five-fold logistic regression on {shift.n_samples // 2:,} stops from each borough. Our "
        "words are those of the suspected crime, a stand-in for the crowd's notes.",
    )


def _words_table(shift: PoliceShift) -> ResultTable:
    borough = np.where(shift.in_brooklyn, "Brooklyn", "Manhattan")
    words = predictive_words(
        shift.suspected_crime, borough, X=shift.flags, top=_N_WORDS, min_count=_MIN_STOPS_A_WORD
    )
    return ResultTable(
        "Words that point to each borough",
        ["Borough", "Word", "Log-odds", "Stops"],
        [
            [group, word, f"{coefficient:.2f}", f"{count:,}"]
            for group, word, coefficient, count in words.itertuples(index=False)
        ],
        f"One fit on all {len(borough):,} stops in the two boroughs, adjusted for the flags. The "
        f"words are those used in {_MIN_STOPS_A_WORD} or more suspected crimes, a stand-in for the "
        "crowd's notes.",
    )


def _draw_quality(quality: QualityCurve, figure: Any) -> None:
    figure.set_size_inches(9, 3.4)
    figure.suptitle("UV-DRO as the true borough is shuffled")
    for ax, metric in zip(figure.subplots(1, 2), (ACCURACY, LOG_LOSS), strict=True):
        quality.draw(ax, metric)
