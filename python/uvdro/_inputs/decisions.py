"""Reading which outcomes are yes, and decisions or scores in whatever terms they come."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import stats

from uvdro._inputs.arrays import as_finite, as_vector
from uvdro._inputs.groups import Groups, spell
from uvdro._inputs.targets import known_outcomes
from uvdro._utils.messages import Argument, InputError
from uvdro._utils.typing import FloatArray
from uvdro._utils.wording import listing

_SURELY_REVERSED = 3  # standard errors


def read_classes(values: Any) -> Groups:
    """The labels may mix codes and words, and any or all may be missing."""
    known, is_known = known_outcomes(values)
    codes = np.full(len(is_known), -1)
    if not len(known):
        return Groups((), codes)
    found = Groups.read(known, name="y")
    codes[is_known] = found.codes
    return Groups(found.labels, codes)


def choose_yes(classes: tuple[Hashable, ...], pos_label: Hashable | None) -> Hashable:
    if pos_label is None and len(classes) == 2:
        return classes[1]
    if pos_label is None and set(classes) <= {0, 1}:
        return 1
    if pos_label is None or (pos_label not in classes and len(classes) > 1):
        raise InputError(
            "The outcomes are {classes}, {fault}. Say with {arg.pos_label} which one is yes.",
            classes=listing(classes),
            fault="and not two labels" if pos_label is None else f"without {pos_label!r}",
        )
    return pos_label


def mark_yes(classes: Groups, yes: Hashable) -> FloatArray:
    """1 for yes, 0 for any other class and NaN for none."""
    return np.array([*(label == yes for label in classes.labels), np.nan])[classes.codes]


def read_decisions(
    y: Any, predictions: Any, pos_label: Hashable | None, threshold: float | None, name: Any
) -> tuple[FloatArray, FloatArray, Hashable, float | None]:
    """The outcomes and the scores, NaN where missing, the yes, and the threshold of any scores."""
    said, is_known = known_outcomes(predictions)
    if not len(said):
        raise InputError("{arg.predictions} is missing in every row, so there is nothing to audit.")
    outcomes = read_classes([None] * len(is_known) if y is None else y)
    classes, values = set(outcomes.labels), set(said.tolist())
    has_words, are_flags = said.dtype.kind not in "biuf", said.dtype == bool
    named = tuple(sorted(values, key=str)) if has_words else ()
    yes = choose_yes(outcomes.labels or named, pos_label)
    are_classes = has_words or (pos_label == yes and not (said % 1).any())
    if len(classes) < 2 and yes in values and are_classes:
        classes |= values  # as when only those who got a yes have an outcome
    truth, subject = mark_yes(outcomes, yes), repr(name) if name else Argument("predictions")
    threshold = None if threshold is None else float(as_finite(threshold, "threshold"))
    # True is a yes, and not the class 1, unless the outcomes too are True and False.
    are_labels = values <= classes and (not are_flags or isinstance(yes, bool))
    if threshold is None and are_labels:
        if set(map(spell, values)) == {"0", "1"} and yes not in values:
            raise InputError(
                "{name} holds only 0 and 1, which may be those classes, or may mean no and yes to "
                "{yes!r}. Give True for {yes!r} and False otherwise, or pass {arg.threshold:1}.",
                name=subject,
                yes=yes,
            )
        return truth, mark_yes(read_classes(predictions), yes), yes, None
    if has_words:
        raise InputError(
            "{name} holds {words}, but must hold scores, True and False, or the outcomes' labels, "
            "{classes}.",
            name=subject,
            words=listing(sorted(values - classes or values, key=str)),
            classes=listing(outcomes.labels),
        )
    scores = np.full(len(truth), np.nan)
    scores[is_known] = as_vector(said, "predictions")
    if threshold is None and (said.min() < 0 or said.max() > 1):
        raise InputError(
            "{name} runs from {low:g} to {high:g}, so it holds neither decisions nor chances. "
            "Pass {arg.threshold}, the lowest score that is a yes.",
            name=subject,
            low=said.min(),
            high=said.max(),
        )
    hits, others = (scores[is_known & (truth == outcome)] for outcome in (1, 0))
    if len(hits) and len(others) and np.ptp(np.append(hits, others)):
        test = stats.mannwhitneyu(hits, others, alternative="less", method="asymptotic")
        if test.pvalue < stats.norm.sf(_SURELY_REVERSED):
            raise InputError(
                "{name} is lower where the outcome is {yes!r}, so it predicts the opposite. Give "
                "the score for {yes!r}, or name the outcome that it predicts with {arg.pos_label}.",
                name=subject,
                yes=yes,
            )
    return truth, scores, yes, 0.5 if threshold is None and not values <= {0, 1} else threshold
