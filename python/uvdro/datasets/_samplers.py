"""The three distribution shifts of Srivastava, Hashimoto and Liang (2020)."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.datasets import load_digits
from sklearn.utils import Bunch

from uvdro._inputs.frames import align, first_index
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, IndexArray, Seed
from uvdro._utils.validation import check_count, check_share, make_rng


def make_medical(
    n_samples: int = 1000, *, q: float = 0.05, random_state: Seed = None
) -> tuple[FloatArray, FloatArray, IndexArray]:
    """Simulate a diagnosis task in which some patients misreport a symptom.

    The severity is ``y ~ N(0, 2)``. The self-report ``x1 = c * y`` is exact up to its sign, and
    the test result ``x2 = y + N(0, 4)`` is noisy but honest. Both 2 and 4 are variances.

    Parameters
    ----------
    n_samples : int, default=1000
        Number of patients.
    q : float, default=0.05
        Probability that a patient misreports (``c = -1``). The paper tests at 0.8.
    random_state : int, Generator or RandomState, optional
        Seed or source of the draw.

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
    y : ndarray of shape (n_samples,)
    c : ndarray of shape (n_samples,)
        The unmeasured variable, -1 or 1.
    """
    check_count(n_samples, "n_samples")
    check_share(q, "q")
    rng = make_rng(random_state)
    y = rng.normal(scale=math.sqrt(2), size=n_samples)
    c = np.where(rng.random(n_samples) < q, -1, 1)
    return np.column_stack([c * y, y + rng.normal(scale=2, size=n_samples)]), y, c


def make_confounded_digits(
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    n_samples: int | None = None,
    rotated: float = 0.1,
    erased: float = 0.0,
    random_state: Seed = None,
) -> tuple[FloatArray, NDArray[Any], NDArray[np.str_]]:
    """Draw digit images, turn some by 180 degrees and erase the bottom half of others.

    Split the images before calling this, so that no test image is a turned training image.

    Parameters
    ----------
    X : array-like of shape (n_images, side * side) or (n_images, height, width), optional
        Images on a background of 0, such as those of `load_mnist`. The default is
        scikit-learn's bundled 8-by-8 digits, scaled to [0, 1].
    y : array-like of shape (n_images,), optional
        Their labels.
    n_samples : int, optional
        Number of images to draw without replacement. The default is all, shuffled.
    rotated, erased : float, default=0.1 and 0.0
        Shares of the drawn images, rounded to whole images. No image gets both.
    random_state : int, Generator or RandomState, optional
        Seed or source of the draw.

    Returns
    -------
    X : ndarray of shape (n_samples, n_pixels)
    y : ndarray of shape (n_samples,)
    c : ndarray of shape (n_samples,)
        The unmeasured variable: "upright", "rotated" or "erased".
    """
    check_share(rotated, "rotated")
    check_share(erased, "erased")
    if rotated + erased > 1 + 1e-12:
        raise InputError(
            f"rotated={rotated} and erased={erased} add up to more than 1, but an image gets "
            "at most one of the two changes. Lower either share."
        )
    images, labels = _images_and_labels(X, y)
    n_samples = len(images) if n_samples is None else n_samples
    check_count(n_samples, "n_samples")
    if n_samples > len(images):
        raise InputError(
            f"n_samples is {n_samples}, but there are only {len(images)} images and they are "
            "drawn without replacement. Lower n_samples or pass more images."
        )

    rng = make_rng(random_state)
    drawn = rng.permutation(len(images))[:n_samples]
    rank = rng.permutation(n_samples)
    is_rotated = rank < round(rotated * n_samples)
    is_erased = ~is_rotated & (rank >= n_samples - round(erased * n_samples))

    sample = images[drawn].astype(np.float64, copy=False)
    sample[is_rotated] = sample[is_rotated, ::-1, ::-1]
    sample[is_erased, sample.shape[1] // 2 :] = 0
    c = np.select([is_rotated, is_erased], ["rotated", "erased"], "upright")
    return sample.reshape(n_samples, -1), labels[drawn], c


def make_location_shift(
    X: ArrayLike,
    y: ArrayLike,
    location: ArrayLike,
    *,
    source: object = "MANHATTAN",
    target: object = "BROOKLYN",
    n_samples: int = 2000,
    target_share: float = 0.2,
    n_test: int | None = None,
    random_state: Seed = None,
) -> Bunch:
    """Draw training rows mostly from one place and other rows, for testing, from a second.

    The two parts of the training set and the test set are each balanced over the classes, to
    within one row, so the place says nothing about the label by itself.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        Features, such as ``load_police_stops().data``.
    y : array-like of shape (n_rows,)
        Class labels.
    location : array-like of shape (n_rows,)
        The place of each row.
    source, target : object, default="MANHATTAN" and "BROOKLYN"
        The place of most training rows, and the place of the rest and of every test row.
    n_samples : int, default=2000
        Number of training rows.
    target_share : float, default=0.2
        Share of the training rows that come from `target`.
    n_test : int, optional
        Number of test rows. The default is the largest balanced set that training leaves.
    random_state : int, Generator or RandomState, optional
        Seed or source of the draw.

    Returns
    -------
    Bunch
        The arrays ``X_train``, ``y_train``, ``X_test`` and ``y_test``; ``c_train``, which is True
        for the training rows from `target`; and ``train_index`` and ``test_index``, the positions
        of the rows in `X`.
    """
    check_count(n_samples, "n_samples")
    check_share(target_share, "target_share")
    if n_test is not None:
        check_count(n_test, "n_test")
    index = first_index(X, y)
    X, y, location = map(np.asarray, (X, align(y, "y", index), align(location, "location", index)))
    if X.ndim != 2 or y.shape != (len(X),) or location.shape != y.shape:
        raise InputError(
            f"X, y and location have shapes {X.shape}, {y.shape} and {location.shape}. Pass a "
            "2-d X, with one label and one place for each of its rows."
        )
    if source == target:
        raise InputError(f"source and target are both {source!r}. Name two different places.")
    for name, place in (("source", source), ("target", target)):
        if not np.any(location == place):
            raise InputError(
                f"{name} is {place!r}, which no row of location has. "
                f"Choose among {sorted(set(map(str, location)))[:20]}."
            )

    rng = make_rng(random_state)
    in_target = location == target
    classes = np.unique(y[in_target | (location == source)])

    def shuffled_by_class(place: object) -> list[IndexArray]:
        return [rng.permutation(np.flatnonzero((location == place) & (y == k))) for k in classes]

    n_target = round(target_share * n_samples)
    from_source, _ = _take_balanced(shuffled_by_class(source), n_samples - n_target, source)
    from_target, left = _take_balanced(shuffled_by_class(target), n_target, target)
    if n_test is None:
        n_test = len(classes) * max(1, min(map(len, left)))
    test = rng.permutation(_take_balanced(left, n_test, target)[0])
    train = rng.permutation(np.concatenate([from_source, from_target]))
    return Bunch(
        X_train=X[train],
        y_train=y[train],
        c_train=in_target[train],
        X_test=X[test],
        y_test=y[test],
        train_index=train,
        test_index=test,
    )


def _take_balanced(
    rows_by_class: list[IndexArray], n_rows: int, place: object
) -> tuple[IndexArray, list[IndexArray]]:
    """Return `n_rows` rows spread evenly over the classes, and what is left of each class."""
    taken, left = [], []
    for position, rows in enumerate(rows_by_class):
        count = len(range(position, n_rows, len(rows_by_class)))
        if count > len(rows):
            raise InputError(
                f"A balanced draw of {n_rows} rows from {place!r} needs {count} of one class, but "
                f"only {len(rows)} are left. Lower n_samples or n_test, or change target_share."
            )
        taken.append(rows[:count])
        left.append(rows[count:])
    return np.concatenate(taken), left


def _images_and_labels(
    X: ArrayLike | None, y: ArrayLike | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return images of shape (n_images, height, width) and their labels."""
    if X is None and y is None:
        digits = load_digits()
        return digits.images / 16, digits.target
    if X is None or y is None:
        raise InputError("Pass both X and y, or neither for scikit-learn's bundled digits.")
    images, labels = np.asarray(X), np.asarray(align(y, "y", first_index(X)))
    if images.ndim == 2 and (side := math.isqrt(images.shape[1])) ** 2 == images.shape[1]:
        images = images.reshape(len(images), side, side)
    if images.ndim != 3 or images.size == 0:
        raise InputError(
            f"X has shape {np.shape(X)}, which is not a set of images. Pass flattened square "
            "images, or an array of shape (n_images, height, width)."
        )
    if labels.shape != (len(images),):
        raise InputError(
            f"y has shape {labels.shape}, but X has {len(images)} images. Pass one label an image."
        )
    return images, labels
