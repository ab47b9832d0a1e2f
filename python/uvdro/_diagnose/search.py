"""A beam search for up to three conditions whose rows are harder than the others."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from uvdro._diagnose.bins import MIN_ROWS, PADDED, BinnedColumn
from uvdro._diagnose.errors import Errors, standardise
from uvdro._solver.backend import resolve_backend
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

Clause: TypeAlias = tuple[int, ...]  # conditions of which one holds: several only if they are words
Rule: TypeAlias = tuple[Clause, ...]  # clauses that all hold, in ascending order

MIN_CLUSTERS = 5  # of a group, in each half of the rows
DISCOUNT = 0.85  # of the score for each further clause, so that a short name wins a near tie

_BOUNDS = {-1: 0.95, -2: 0.95, PADDED: DISCOUNT}  # and again, so that "= 0" wins one with "< 2"
_MAX_SHARE = 0.6  # past this a group is most of the data
# The rules to extend at once, and their rows: so many times all rows, and so many more. The parts
# of a real group stand out alone in a large table, so a narrower beam will do there.
_BEAM, _PASSES, _MORE_ROWS = 256, 4, 40_000
_PAIRS, _CHILDREN, _POLISHED = 16, 4, 4
_ROUNDS, _MAX_WORDS = 5, 4  # of a pass, and of a clause
_UNIT = 2**12  # the kernel adds up integers


class Conditions:
    """Every run of every column, numbered."""

    def __init__(self, columns: Sequence[BinnedColumn]) -> None:
        self.owners = [column for column in columns for _ in column.runs]
        self.runs = [run[:2] for column in columns for run in column.runs]
        self._all = np.ones(columns[0].codes.shape[0], dtype=bool)

    def holds(self, rule: Rule) -> BoolArray:
        masks = ([self.owners[c].holds(*self.runs[c]) for c in clause] for clause in rule)
        return reduce(np.logical_and, (reduce(np.logical_or, own) for own in masks), self._all)

    def name(self, rule: Rule) -> str:
        parts = []
        for column in dict.fromkeys(self.owners[clause[0]] for clause in rule):
            own = [[self.runs[c] for c in cs] for cs in rule if self.owners[cs[0]] is column]
            if column.is_ordered:  # two bounds read as a range
                own = [[(max(runs[0][0] for runs in own), min(runs[0][1] for runs in own))]]
            for first, *others in ([column.describe(*run) for run in runs] for runs in own):
                text = " or ".join([first, *others]).replace(f" or {column.name} has ", " or ")
                parts.append(f"({text})" if others and len(rule) > 1 else text)
        return " and ".join(parts)


def complexity_cost(n_conditions: int, length: int) -> float:
    """About the score that chance gives the best of so many rules, less a margin for the first."""
    return (2 * length - 1) * math.log(n_conditions)


class Search:
    """Takes the best group, levels its errors with those of the other rows, and looks again.

    Setting its rows aside would let a large, mild group hide most of a small, bad one.
    """

    def __init__(self, columns: Sequence[BinnedColumn], rows: IndexArray, errors: Errors) -> None:
        columns = [column.take(rows) for column in columns]
        self._conditions, self._errors = Conditions(columns), errors
        self._weights = errors.weights / np.sqrt(np.mean(errors.weights**2))
        self._backend = resolve_backend("auto", None)

        offsets = np.cumsum([0] + [column.n_bins for column in columns])
        runs = np.array([run for column in columns for run in column.runs])
        self._discounts = [DISCOUNT * _BOUNDS.get(family, 1) for family in runs[:, 2].tolist()]
        shifts = np.repeat(offsets[:-1], [len(column.runs) for column in columns])
        self._runs = runs + shifts[:, None] * [1, 1, 5]  # no two columns share a bin or a family
        dense = [k for k, column in enumerate(columns) if not column.is_sparse]
        bins = np.empty((len(rows), len(dense)), dtype=np.int32)
        for j in range(0, len(dense), 16):  # a cache line of each row at a time
            bins[:, j : j + 16] = np.array([columns[k].codes for k in dense[j : j + 16]]).T
        bins += offsets[dense].astype(np.int32)
        blocks = [c.codes if c.is_sparse else (len(rows), c.n_bins) for c in columns]
        terms = sparse.hstack([sparse.csc_array(block, dtype=bool) for block in blocks]).tocsr()
        self._table = bins, terms.indptr.astype(np.int64), terms.indices.astype(np.int32)

    def propose(self) -> dict[Rule, float]:
        """Each rule with its merit. A pass ends when chance could explain the best.

        It is then unclear how long a rule should be, so the best of each length is proposed.
        """
        found: dict[Rule, float] = {}
        strata = np.zeros(len(self._weights), dtype=np.int64)
        for objective in self._errors.objectives():
            for _ in range(_ROUNDS):
                hardness, lean = (standardise(part, self._weights, strata) for part in objective)
                bounded = standardise(self._errors.hardness, self._weights, strata)
                best = [
                    (merit, self._add_synonyms(rule, np.column_stack([bounded, lean])))
                    for merit, rule in self._best(hardness, lean)
                ]
                is_doubtful = not best or best[0][0] < 2 * math.log(len(self._runs))
                for merit, rule in best if is_doubtful else best[:1]:
                    found[rule] = max(merit, found.get(rule, 0))
                if is_doubtful:
                    break
                strata[self._conditions.holds(best[0][1]) & (strata == 0)] = strata.max() + 1
        return found

    def _best(self, hardness: FloatArray, lean: FloatArray) -> list[tuple[float, Rule]]:
        n_rows, scaled = len(hardness), _UNIT * self._weights
        tallies = np.column_stack([np.ones(n_rows), scaled**2, scaled * hardness, scaled * lean])
        tallies = np.rint(tallies).astype(np.int64)
        skew = float(np.average(hardness**2 * hardness, weights=scaled))
        settings = MIN_ROWS // 2, int(_MAX_SHARE * n_rows), int(tallies[:, 1].sum()), skew
        costs = [complexity_cost(len(self._runs), length) for length in range(4)]
        merits: dict[Rule, float] = {}
        extended: set[Rule] = set()

        def extend(rules: Iterable[Rule], keep: int = _CHILDREN) -> None:
            parents, budget = dict[Rule, IndexArray](), _PASSES * n_rows + _MORE_ROWS
            for rule in rules:
                if rule not in extended and budget > 0:
                    extended.add(rule)
                    parents[rule] = np.flatnonzero(self._conditions.holds(rule))
                    budget -= len(parents[rule])
            arguments = *self._table, tallies, self._runs, list(parents.values()), settings, keep
            found = self._backend.kernels.best_conditions(*arguments, self._backend.n_threads)
            for rule, *children in zip(parents, *(part.tolist() for part in found), strict=True):
                discount = math.prod(self._discounts[c] for (c,) in rule) / DISCOUNT
                for condition, score in zip(*children, strict=True):
                    if condition >= 0:
                        merit = discount * self._discounts[condition] * score - costs[len(rule) + 1]
                        merits[tuple(sorted((*rule, (condition,))))] = merit

        def ranked(*lengths: int) -> list[Rule]:
            return sorted(
                [r for r in merits if len(r) in lengths], key=merits.__getitem__, reverse=True
            )

        extend([()], _BEAM)
        extend(ranked(1))
        for length in (2, 3):
            extend(ranked(2)[:_PAIRS] if length == 3 else [])
            for _ in range(2):  # a bound that was best alone need not be best beside the others
                best = ranked(length)[:_POLISHED]
                extend(part for r in best for k in range(1, length) for part in combinations(r, k))

        # The scores took the rows as independent, which flatters a group of a few large clusters.
        winners = dict.fromkeys((1, 2, 3), (0.0, tuple[Clause, ...]()))
        correlation = self._errors.correlation_within(self._errors.clusters, hardness)
        for rule in ranked(1, 2, 3)[:_BEAM]:
            if merits[rule] <= (to_beat := winners[len(rule)][0]):
                continue
            sizes = np.bincount(self._errors.clusters[self._conditions.holds(rule)])
            design_effect = 1 + correlation * (sizes @ sizes / sizes.sum() - 1)
            merit = (merits[rule] + costs[len(rule)]) / design_effect - costs[len(rule)]
            if np.count_nonzero(sizes) >= MIN_CLUSTERS and merit > to_beat:
                winners[len(rule)] = merit, rule
        return sorted((winner for winner in winners.values() if winner[1]), reverse=True)

    def _add_synonyms(self, rule: Rule, signals: FloatArray) -> Rule:
        """People have several words for one thing. Add each whose rows err as the group's do."""
        owners, weights = self._conditions.owners, self._weights
        k = next((k for k, clause in enumerate(rule) if owners[clause[0]].is_sparse), None)
        if k is None or len(rule[k]) == _MAX_WORDS:
            return rule
        column, inside = owners[rule[k][0]], self._conditions.holds(rule)
        is_new = ~inside & self._conditions.holds(rule[:k] + rule[k + 1 :])
        signals = signals - np.average(signals, axis=0, weights=weights * ~inside)
        typical = np.average(signals, axis=0, weights=weights * inside)
        # Twice the log likelihood ratio of the group's mean to that of the other rows.
        gains: Any = (is_new * weights * (2 * signals @ typical - typical @ typical)) @ column.codes
        term = int(gains.argmax())
        is_shared = self._errors.n_clusters(is_new & column.holds(term, term + 1)) >= MIN_CLUSTERS
        if gains[term] < 2 * math.log(column.n_bins) or not is_shared:
            return rule
        clause = (*rule[k], owners.index(column) + term)
        return self._add_synonyms((*rule[:k], clause, *rule[k + 1 :]), signals)
