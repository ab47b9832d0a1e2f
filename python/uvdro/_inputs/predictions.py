"""Reading predictions that were made elsewhere: numbers, decisions, chances or other scores."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from uvdro._inputs.groups import Groups, spell
from uvdro._inputs.targets import holds_classes, known_outcomes
from uvdro._utils.labels import object_array
from uvdro._utils.messages import InputError, arg, listing
from uvdro._utils.typing import BoolArray, FloatArray
from uvdro._utils.validation import as_finite, as_floats, as_vector

_SURELY_REVERSED = 3  # standard errors


def task_of(y: Any, predictions: Any) -> str:
    """Columns of chances mean classes."""
    is_quantity = not holds_classes(y) or are_ratings(y, predictions)
    return "regression" if is_quantity and not _is_table(predictions) else "classification"


def are_ratings(y: Any, predictions: Any) -> bool:
    """Whether a few numbers are a quantity, since what predicts them is fractions but no chance."""
    outcomes, said = known_outcomes(y)[0], known_outcomes(predictions)[0]
    if outcomes.dtype.kind not in "iuf" or said.dtype.kind != "f" or (said == said.round()).all():
        return False
    ratings = set(np.unique(outcomes).tolist())
    return len(ratings) != 2 or not (ratings <= {-1, 0, 1} or _are_shares(said))


def read_predictions(
    predictions: Any, classes: Sequence[Hashable], yes: Hashable, *, if_scores: str | None
) -> tuple[FloatArray, bool]:
    """Each row's chance of each class, or NaN; and whether those are decisions, as 1 and 0.

    One column of numbers, or of True and False, speaks of the class `yes`, if there is one.
    `if_scores` is the advice where they are no chances. With None, any numbers are scores.
    """
    subject, are_scores = _subject(predictions), if_scores is None
    if _is_table(predictions):
        return _read_chances(predictions, classes), False
    said, is_known = known_outcomes(predictions)
    values, found = set(said.tolist()), np.full((len(is_known), len(classes)), np.nan)
    if values <= set(classes) and not (_are_flags(said, yes) or are_scores):
        if set(map(spell, values)) == {"0", "1"} and yes not in {*values, None}:
            raise InputError(
                f"{subject} holds only 0 and 1, which may be those classes, or may mean no and yes "
                f"to {yes!r}. Give True for {yes!r} and False otherwise, or pass {arg.threshold:1}."
            )
        found[is_known] = said.astype(object)[:, None] == object_array(classes)
        return found, True
    if said.dtype.kind not in "biuf" or yes is None:
        advice = if_scores if if_scores and yes is None else ""
        strays = listing(sorted(values - set(classes) or values, key=str), 3)
        raise InputError(
            f"{subject} holds {strays}, but the classes of {arg.y} are {listing(classes)}. Write "
            f"decisions as the outcomes are, or give a column of chances for each class. {advice}"
        )
    scores = as_vector(said, "predictions")[:, None]
    if not (are_scores or _are_shares(scores)):
        raise InputError(
            f"{subject} runs from {scores.min():g} to {scores.max():g}, so it holds neither "
            f"decisions nor chances. {if_scores}"
        )
    if (named := named_classes(predictions, classes)) and classes[named[0]] != yes:
        if are_scores or len(classes) > 2:
            raise InputError(f"{subject} is not the chance of yes, {yes!r}. See {arg.pos_label}.")
        scores = 1 - scores
    found[is_known] = np.where([label == yes for label in classes], scores, 1 - scores)
    return found, values <= {0, 1} and not are_scores


def named_classes(predictions: Any, classes: Sequence[Hashable]) -> list[int]:
    """The place of the class that ends each column's name, if each has its own.

    A lone column must say what it is, as "p_0" and "score_churn" do and "model_0" does not.
    """
    names = getattr(predictions, "columns", [getattr(predictions, "name", "")])
    words = list(map(spell, classes))

    def ends(name: Any, word: str) -> bool:
        stems = "p|proba?|probability|chance" + "|score|pred|risk" * (not word.isdigit())
        stem = rf"({stems})([\W_]+of)?[\W_]+" * (len(names) == 1)
        return bool(re.search(rf"(?i)(^|[\W_]){stem}{re.escape(word)}\W*$", spell(name)))

    found = [max((w for w in words if ends(name, w)), key=len, default=None) for name in names]
    places = [words.index(word) for word in found if word is not None]
    return places if len(set(places)) == len(names) else []


def predicts_opposite(scores: FloatArray, is_yes: BoolArray) -> bool:
    if is_yes.all() or not is_yes.any() or not np.ptp(scores):
        return False
    test = stats.mannwhitneyu(scores[is_yes], scores[~is_yes], True, "less", method="asymptotic")
    return bool(test.pvalue < stats.norm.sf(_SURELY_REVERSED))


def choose_yes(classes: Sequence[Hashable], pos_label: Hashable | None) -> Hashable:
    if pos_label is None and len(classes) == 2:
        return classes[1]
    if pos_label is None and set(classes) <= {0, 1}:
        return 1
    if pos_label is None or (pos_label not in classes and len(classes) > 1):
        fault = "and not two labels" if pos_label is None else f"without {pos_label!r}"
        raise InputError(
            f"The outcomes are {listing(classes)}, {fault}. Say with {arg.pos_label} which one is "
            "yes."
        )
    return pos_label


def read_yes_no(
    y: Any, predictions: Any, pos_label: Hashable | None, threshold: float | None
) -> tuple[FloatArray, FloatArray, Hashable, float | None]:
    """The outcomes and the scores, NaN where missing, the yes, and the threshold of any scores.

    The outcomes may mix codes and words, and any or all may be missing.
    """
    if not len(said := known_outcomes(predictions)[0]):
        raise InputError(
            f"{arg.predictions} is missing in every row, so there is nothing to audit."
        )
    outcomes, has_outcome = known_outcomes([None] * len(predictions) if y is None else y)
    found = Groups.read(outcomes, name="y") if len(outcomes) else Groups((), np.arange(0))
    classes, has_words = found.labels, said.dtype.kind not in "biuf"
    values = sorted(set(said.tolist()), key=str)
    if _is_table(predictions) and len(classes) < 2:
        columns = tuple(getattr(predictions, "columns", range(np.shape(predictions)[1])))
        classes = columns if set(classes) <= set(columns) else classes
    yes = choose_yes(classes or values * has_words, pos_label)
    are_classes = has_words or (pos_label == yes and not (said % 1).any())
    if len(classes) < 2 and yes in values and are_classes:
        classes += (*values,)  # as when only those who got a yes have an outcome
    classes, truth = tuple(dict.fromkeys([*classes, yes])), np.full(len(has_outcome), np.nan)
    truth[has_outcome] = np.array([label == yes for label in found.labels])[found.codes]

    threshold = None if threshold is None else float(as_finite(threshold, "threshold"))
    advice = f"Pass {arg.threshold}, the lowest score that is a yes." if threshold is None else None
    chances, are_decisions = read_predictions(predictions, classes, yes, if_scores=advice)
    scores = chances[:, classes.index(yes)]
    both = has_outcome & ~np.isnan(scores)
    are_labels = are_decisions and set(values) <= set(classes) and not _are_flags(said, yes)
    if not are_labels and predicts_opposite(scores[both], truth[both] == 1):
        raise InputError(
            f"{_subject(predictions)} is lower where the outcome is {yes!r}, so it predicts the "
            f"opposite. Give the score for {yes!r}, or name the outcome that it predicts with "
            f"{arg.pos_label}."
        )
    return truth, scores, yes, 0.5 if threshold is None and not are_decisions else threshold


def _are_flags(said: NDArray[Any], yes: Hashable) -> bool:
    """True is a yes, and not the class 1, unless the outcomes too are True and False."""
    return said.dtype == bool and not isinstance(yes, bool | None)


def _subject(predictions: Any) -> str:
    name = getattr(predictions, "name", None)
    return repr(name) if isinstance(name, str) and name else f"{arg.predictions}"


def _is_table(predictions: Any) -> bool:
    return len(shape := np.shape(predictions)) == 2 and shape[1] > 1


def _are_shares(values: FloatArray) -> bool:
    return not ((values < 0) | (values > 1)).any()


def _read_chances(table: Any, classes: Sequence[Hashable]) -> FloatArray:
    chances = as_floats(table, "predictions")
    totals = chances.sum(axis=1, keepdims=True)
    if chances.shape[1] != len(classes) or (chances < 0).any() or (abs(totals - 1) > 0.02).any():
        raise InputError(
            f"{arg.predictions} must be chances from 0 to 1 that add up to 1, with a column for "
            f"each of {listing(classes)} in that order (of two classes, the second's will do)."
        )
    order = np.argsort(named_classes(table, classes) or range(len(classes)))
    return np.asarray(chances[:, order] / totals)
