"""Simulated free-text notes, in place of the paper's crowd notes, which are not public."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uvdro._utils.messages import InputError
from uvdro._utils.typing import Seed
from uvdro._utils.validation import check_count, check_share, make_rng

_DIGIT_PHRASES = {
    "upright": (
        "normal",
        "unchanged",
        "not transformed",
        "left as it was",
        "fine, nothing happened",
        "an ordinary digit",
        "the same as the original",
        "written normally",
        "not changed at all",
        "just regular handwriting",
    ),
    "rotated": (
        "rotated",
        "upside down",
        "rotated 180 degrees",
        "flipped",
        "turned upside down",
        "flipped over",
        "inverted",
        "rotated half a turn",
        "turned around",
        "flipped upside down",
    ),
    "erased": (
        "cut off",
        "half erased",
        "missing the bottom half",
        "cropped",
        "cut in half",
        "erased at the bottom",
        "partly hidden",
        "only the top half",
        "blacked out below the middle",
        "missing its lower part",
    ),
}
_FRAMES = (
    "{}",
    "{}",
    "it is {}",
    "it was {}",
    "looks {}",
    "I think it is {}",
    "the image is {}",
    "the number seems {}",
    "probably {}",
    "{}, I guess",
)
_TYPO_RATE = 0.05


def simulate_notes(
    c: ArrayLike,
    *,
    n_replicates: int = 2,
    error_rate: float = 0.1,
    phrases: Mapping[Any, Sequence[str]] | None = None,
    random_state: Seed = None,
) -> list[list[str]]:
    """Simulate the notes that people might write about each row's unmeasured variable.

    A note is a phrase for the row's value in one of nine sentence frames, with varied capitals
    and punctuation; one in twenty has a typo. No person wrote these notes, and real ones vary
    more, so report results on them as simulated.

    Parameters
    ----------
    c : array-like of shape (n_samples,)
        The true value of the variable in each row.
    n_replicates : int, default=2
        Number of independent notes for each row.
    error_rate : float, default=0.1
        Probability that a note describes another value, chosen uniformly from `phrases`.
    phrases : mapping from value to list of str, optional
        Ways to describe each value, worded to follow "it is". The default covers "upright",
        "rotated" and "erased", the values of `make_confounded_digits`.
    random_state : int, Generator or RandomState, optional
        Seed or source of the draw.

    Returns
    -------
    list of n_samples lists of n_replicates str
        Simulated notes, ready for ``fit(X, y, annotations=notes)``.
    """
    check_count(n_replicates, "n_replicates")
    check_share(error_rate, "error_rate")
    phrases = _DIGIT_PHRASES if phrases is None else phrases
    _check_phrases(phrases, error_rate)
    if np.ndim(c) != 1:
        raise InputError(f"c has shape {np.shape(c)}. Pass one value for each row.")
    values = np.asarray(c, dtype=object).tolist()
    if unknown := sorted(set(values) - set(phrases), key=repr):
        raise InputError(
            f"c holds {unknown[:5]}, but there are phrases only for {list(phrases)}. "
            "Pass phrases={value: [phrase, ...]} with an entry for every value."
        )

    rng = make_rng(random_state)
    others = {value: [other for other in phrases if other != value] for value in phrases}

    def write(value: Any) -> str:
        if rng.random() < error_rate:
            value = _pick(others[value], rng)
        return _vary(_pick(_FRAMES, rng).format(_pick(phrases[value], rng)), rng)

    return [[write(value) for _ in range(n_replicates)] for value in values]


def _check_phrases(phrases: Mapping[Any, Sequence[str]], error_rate: float) -> None:
    for value, options in phrases.items():
        if isinstance(options, str) or len(options) == 0 or not all(map(_is_phrase, options)):
            raise InputError(
                f"phrases[{value!r}] is {options!r}. Give a list of non-empty strings."
            )
    if error_rate > 0 and len(phrases) < 2:
        raise InputError(
            "phrases has fewer than two values, so no note can be wrong. Add a value, or set "
            "error_rate=0."
        )


def _is_phrase(option: object) -> bool:
    return isinstance(option, str) and bool(option)


def _pick(options: Sequence[Any], rng: np.random.Generator) -> Any:
    return options[int(rng.integers(len(options)))]


def _vary(note: str, rng: np.random.Generator) -> str:
    """Add the accidents of typing: a dropped letter, a capital, a full stop."""
    if rng.random() < _TYPO_RATE and len(note) > 1:
        dropped = int(rng.integers(len(note)))
        note = note[:dropped] + note[dropped + 1 :]
    if rng.random() < 0.5:
        note = note[0].upper() + note[1:]
    return note + "." if rng.random() < 0.3 else note
