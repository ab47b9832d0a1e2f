"""Digit recognition, when few training images and all test images are upside down."""

from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from uvdro import plot
from uvdro._reproduce import summaries
from uvdro._reproduce.figures import draw_bars, draw_sweep
from uvdro._reproduce.methods import baselines, three_ways
from uvdro._reproduce.quality import QualityCurve, quality_curve
from uvdro._reproduce.report import Report
from uvdro._reproduce.run import Run, Size
from uvdro._reproduce.shifts import DigitsShift
from uvdro._reproduce.summaries import ACCURACY, LOG_LOSS
from uvdro._reproduce.sweep import Sweep, run_sweep
from uvdro._utils.typing import FloatArray
from uvdro.datasets import load_mnist, make_confounded_digits

_ROWS: dict[Size, int] = {"quick": 150, "default": 2000, "full": 4000}
_POOLING: dict[Size, int] = {"quick": 4, "default": 2, "full": 1}
_MNIST_SIDE, _MNIST_TRAINING_IMAGES = 28, 60_000
_SHARES = (0.05, 0.1, 0.2, 0.4, 0.6)
_QUICK_SHARES = (0.05, 0.6)
_NOTES_SHARE = 0.1  # rotated, and as many again erased
_PUBLISHED = {
    "ERM": "43",
    "Baseline DRO": "41 to 43",
    "Covariate-shift DRO": "41 to 43",
    "Shuffled notes": "42",
    "Simulated notes": "48 (crowd)",
    "Oracle": "52",
}
_BARS = {
    "ERM": "ERM",
    "ERM with L2": "ERM with L2",
    "Baseline DRO": "Baseline DRO",
    "Covariate-shift DRO": "Covariate-shift DRO",
    "Shuffled notes, defaults": "UV-DRO, shuffled notes",
    "Simulated notes, defaults": "UV-DRO, simulated notes",
    "Oracle, defaults": "UV-DRO, true transformation",
}


def reproduce(run: Run) -> Report:
    shift = _load(run)
    noted = replace(shift, erased=_NOTES_SHARE)
    l2 = 25 / shift.n_samples
    ways = three_ways(l2=l2, learning_rate=1e-3, size=run.size)
    oracles = [way.given("oracle", "Oracle") for way in ways]
    with_notes = [
        *(way.given("notes", "Shuffled notes", shuffled=1.0) for way in ways),
        *(way.given("notes", "Simulated notes") for way in ways),
    ]
    shares = _QUICK_SHARES if run.size == "quick" else _SHARES
    sweep = run_sweep(run, "shares", shift, shares, baselines(l2) + oracles)
    notes = run_sweep(run, "notes", noted, [_NOTES_SHARE], baselines(l2) + with_notes + oracles)
    quality = quality_curve(run, noted, _NOTES_SHARE, "notes")

    metrics = (ACCURACY, LOG_LOSS)
    return Report(
        title="Rotated digits (Srivastava, Hashimoto and Liang, 2020)",
        protocol=[
            f"Logistic regression on {shift.n_samples:,} digits, of which a share is rotated by "
            f"180 degrees. All {len(shift.test_labels):,} test digits are rotated. In the notes "
            "setting a tenth is rotated, a tenth loses its bottom half, and each has two notes.",
            *summaries.shared_protocol(run),
        ],
        departures=_departures(run, shift),
        tables=[
            summaries.published_table(
                "Test accuracy (%) in the notes setting",
                notes,
                _NOTES_SHARE,
                _PUBLISHED,
                "The paper's figures are for MNIST, AdaGrad and notes that people wrote.",
            ),
            *summaries.sweep_tables(sweep, metrics, "share rotated"),
            quality.table("Shuffling the simulated notes"),
            summaries.solver_table([notes, sweep]),
        ],
        figures={
            "digits-notes": partial(_draw_notes, notes),
            "digits-shares": lambda figure: draw_sweep(
                figure, sweep, metrics, "Share rotated in training"
            ),
            "digits-quality": partial(_draw_quality, noted, quality),
        },
        fits=summaries.fit_records(shares=sweep, notes=notes, shuffling=quality.sweep),
    )


def _load(run: Run) -> DigitsShift:
    if run.uses_stand_ins:
        pixels, digits = load_digits(return_X_y=True)
        images, test, labels, test_labels = train_test_split(pixels / 16, digits, random_state=0)
    else:
        images, labels = load_mnist("train", data_home=run.data_home)
        test, test_labels = load_mnist("test", data_home=run.data_home)
        images, test = (pool_pixels(part, _POOLING[run.size]) for part in (images, test))
    test, test_labels, _ = make_confounded_digits(test, test_labels, rotated=1, random_state=0)
    return DigitsShift(images, labels, test, test_labels, _ROWS[run.size])


def pool_pixels(images: FloatArray, block: int) -> FloatArray:
    """Merge square blocks by an orthogonal projection, so raw distances keep their scale."""
    side = _MNIST_SIDE // block
    sums: FloatArray = images.reshape(-1, side, block, side, block).sum(axis=(2, 4))
    return sums.reshape(len(images), -1) / block


def _departures(run: Run, shift: DigitsShift) -> list[str]:
    departures = []
    if run.uses_stand_ins:
        departures.append(
            "scikit-learn's bundled 8-by-8 digits stand in for MNIST: no data folder is named."
        )
    elif run.size != "full":
        side = _MNIST_SIDE // _POOLING[run.size]
        departures.append(f"Images are pooled from 28-by-28 pixels to {side}-by-{side}.")
    if not run.uses_stand_ins and len(shift.images) < _MNIST_TRAINING_IMAGES:
        departures.append(
            f"Draws come from {len(shift.images):,} training images, not MNIST's 60,000, so seeds "
            "share images and the intervals are a little narrow."
        )
    if run.size != "full":
        departures.append(f"{shift.n_samples:,} training images, not {_ROWS['full']:,}.")
    return [
        *departures,
        "The crowd's notes are not public. These are simulated from templates, a tenth of them "
        "wrong, and embedded by character n-gram TF-IDF.",
        "The paper's penalty of 25 has no stated scale, and is read as l2 = 25 / n. Plain ERM has "
        "l2 = 1e-5, so that it has an optimum. The baselines are solved exactly.",
        *summaries.shared_departures(run),
    ]


def _draw_notes(notes: Sweep, figure: Any) -> None:
    figure.set_size_inches(7, 2.9)
    figure.suptitle("Upside-down digits: 10% of the training set, all of the test set")
    ax = figure.subplots()
    draw_bars(ax, notes, _NOTES_SHARE, ACCURACY, _BARS)
    ax.set_xlabel(f"Test accuracy (%): mean of {notes.n_seeds} seeds, with 95% interval")


def _draw_quality(shift: DigitsShift, quality: QualityCurve, figure: Any) -> None:
    figure.set_size_inches(9, 3.6)
    left, right = figure.subplots(1, 2)
    annotations = shift.draw(_NOTES_SHARE, seed=0).annotations
    plot.distance_matrix(annotations["notes"], annotations["oracle"], max_rows=200, ax=left)
    left.set_title("Distances between simulated notes")
    quality.draw(right, ACCURACY)
    right.set_title("UV-DRO as the notes get worse")
