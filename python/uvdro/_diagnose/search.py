"""A beam search for up to three conditions whose rows are harder than the others."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import combinations
from typing import TypeAlias

import numpy as np
from scipy import sparse

from uvdro._diagnose.errors import Errors
from uvdro._diagnose.variables import MIN_ROWS, BinnedColumn
from uvdro._solver.backend import resolve_backend
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

Rule: TypeAlias = tuple[int, ...]  # conditions that all hold, in ascending order

MIN_CLUSTERS = 5  # of a group, in each half of the rows
DISCOUNT = 0.85  # of the score for each further condition, so that a short name wins a near tie

_BOUND = 0.95  # and again for a bound, so that "= 0" wins one with "< 0.02"
_MAX_SHARE = 0.6  # past this a group is most of the data
_BEAM, _PASSES = 256, 16  # rules to extend at once, and their rows as a multiple of all rows
_PAIRS, _CHILDREN, _POLISHED = 16, 4, 4
_ROUNDS = 5  # of each pass
_UNIT = 2**12  # the kernel adds up integers


class Conditions:
    """Every run of every variable, numbered."""

    def __init__(self, variables: Sequence[BinnedColumn]) -> None:
        self.variables = variables
        self.owner = np.repeat(np.arange(len(variables)), [len(v.runs) for v in variables])
        self.runs = np.concatenate([v.runs for v in variables])

    def __len__(self) -> int:
        return len(self.runs)

    def holds(self, rule: Rule) -> BoolArray:
        masks = (self.variables[self.owner[c]].holds(*self.runs[c, :2].tolist()) for c in rule)
        return reduce(np.logical_and, masks)

    def name(self, rule: Rule) -> str:
        """Two bounds on one column read as a range."""
        parts = []
        for owner in dict.fromkeys(self.owner[list(rule)]):
            variable = self.variables[owner]
            runs = [self.runs[c, :2].tolist() for c in rule if self.owner[c] == owner]
            if variable.is_ordered:
                runs = [[max(first for first, _ in runs), min(stop for _, stop in runs)]]
            parts += [variable.describe(*run) for run in runs]
        return " and ".join(parts)

    def annotations(self, rule: Rule) -> tuple[str, ...]:
        used = (self.variables[self.owner[c]] for c in rule)
        return tuple(dict.fromkeys(v.name for v in used if not v.is_feature))


def complexity_cost(n_conditions: int, length: int) -> float:
    """About the score that chance gives the best of so many rules, less a margin for the first."""
    return (2 * length - 1) * math.log(n_conditions)


class Search:
    """Takes the best group, sets its rows aside, and looks again."""

    def __init__(self, conditions: Conditions, rows: IndexArray, errors: Errors) -> None:
        variables = [variable.take(rows) for variable in conditions.variables]
        self._conditions, self._errors = Conditions(variables), errors
        self._is_left = np.ones(len(rows), dtype=bool)
        self._backend = resolve_backend("auto", None)

        offsets = np.cumsum([0] + [v.n_bins for v in variables])
        self._runs = conditions.runs + offsets[conditions.owner, None] * [1, 1, 5]
        self._discounts = (DISCOUNT * np.where(conditions.runs[:, 2] < 0, _BOUND, 1)).tolist()
        dense = [k for k, variable in enumerate(variables) if not variable.is_sparse]
        bins = np.empty((len(rows), len(dense)), dtype=np.int32)
        for j in range(0, len(dense), 16):  # a cache line of each row at a time
            bins[:, j : j + 16] = np.array([variables[k].codes for k in dense[j : j + 16]]).T
        bins += offsets[dense].astype(np.int32)
        blocks = [v.codes if v.is_sparse else (len(rows), v.n_bins) for v in variables]
        terms = sparse.hstack([sparse.csc_array(block, dtype=bool) for block in blocks]).tocsr()
        self._table = bins, terms.indptr.astype(np.int64), terms.indices.astype(np.int32)

    def propose(self) -> dict[Rule, float]:
        """Each rule with its merit. A pass ends with the first that chance could explain."""
        found: dict[Rule, float] = {}
        for hardness, lean in self._errors.objectives():
            for _ in range(_ROUNDS):
                merit, rule = self._best(hardness, lean)
                found |= {rule: merit} if rule else {}
                if merit < 2 * math.log(len(self._runs)):
                    break
                self._is_left &= ~self._conditions.holds(rule)
        return found

    def _rows(self, rule: Rule) -> IndexArray:
        return np.flatnonzero(self._is_left & (self._conditions.holds(rule) if rule else True))

    def _best(self, hardness: FloatArray, lean: FloatArray) -> tuple[float, Rule]:
        if self._is_left.sum() < MIN_ROWS:
            return 0.0, ()
        weights = self._errors.weights * self._is_left
        weights /= np.sqrt(np.mean(weights[self._is_left] ** 2))
        hardness, lean = _standardise(hardness, weights), _standardise(lean, weights)
        scaled = _UNIT * weights
        tallies = np.column_stack([self._is_left, scaled**2, scaled * hardness, scaled * lean])
        tallies = np.rint(tallies).astype(np.int64)
        n_left, total_variance = int(self._is_left.sum()), int(tallies[:, 1].sum())
        skew = float(np.average(hardness**2 * hardness, weights=weights))
        settings = MIN_ROWS // 2, int(_MAX_SHARE * n_left), total_variance, skew
        costs = [complexity_cost(len(self._runs), length) for length in range(4)]
        merits: dict[Rule, float] = {}
        extended: set[Rule] = set()

        def extend(rules: Iterable[Rule], keep: int = _CHILDREN) -> None:
            parents, budget = dict[Rule, IndexArray](), _PASSES * n_left
            for rule in rules:
                if rule not in extended and budget > 0:
                    extended.add(rule)
                    parents[rule] = self._rows(rule)
                    budget -= len(parents[rule])
            arguments = tallies, self._runs, list(parents.values()), settings, keep
            found = self._backend.kernels.best_conditions(
                *self._table, *arguments, self._backend.n_threads
            )
            for rule, *children in zip(parents, *(part.tolist() for part in found), strict=True):
                discount = math.prod(self._discounts[c] for c in rule) / DISCOUNT
                for condition, score in zip(*children, strict=True):
                    if condition >= 0:
                        merit = discount * self._discounts[condition] * score - costs[len(rule) + 1]
                        merits[tuple(sorted((*rule, condition)))] = merit

        def ranked(*lengths: int) -> list[Rule]:
            rules = sorted(rule for rule in merits if len(rule) in lengths)
            return sorted(rules, key=merits.__getitem__, reverse=True)

        extend([()], _BEAM)
        extend(ranked(1))
        for length in (2, 3):
            extend(ranked(2)[:_PAIRS] if length == 3 else [])
            for _ in range(2):  # a bound that was best alone need not be best beside the others
                best = ranked(length)[:_POLISHED]
                extend(part for r in best for k in range(1, length) for part in combinations(r, k))

        # The scores took the rows as independent, which flatters a group of a few large clusters.
        winner: tuple[float, Rule] = 0.0, ()
        correlation = within_clusters(hardness, weights, self._errors.clusters)
        for rule in ranked(1, 2, 3)[:_BEAM]:
            if merits[rule] <= winner[0]:
                break
            sizes = np.unique(self._errors.clusters[self._rows(rule)], return_counts=True)[1]
            design_effect = 1 + correlation * (sizes @ sizes / sizes.sum() - 1)
            merit = (merits[rule] + costs[len(rule)]) / design_effect - costs[len(rule)]
            if len(sizes) >= MIN_CLUSTERS and merit > winner[0]:
                winner = merit, rule
        return winner


def _standardise(values: FloatArray, weights: FloatArray) -> FloatArray:
    centred = np.where(weights > 0, values - np.average(values, weights=weights), 0)
    spread = math.sqrt(np.average(centred**2, weights=weights))
    is_constant = spread <= 1e-9 * np.abs(values[weights > 0]).max()
    return np.zeros(len(values)) if is_constant else centred / spread


def within_clusters(values: FloatArray, weights: FloatArray, clusters: IndexArray) -> float:
    """The correlation between two rows of one cluster."""
    values = _standardise(values, weights)
    sums, sizes = np.bincount(clusters, values), np.bincount(clusters, weights > 0)
    return float(np.clip((sums @ sums - values @ values) / max(sizes @ (sizes - 1), 1), 0, 1))
