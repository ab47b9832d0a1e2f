// The inner step of the search for failing groups: which further condition best narrows a group?
//
// A row falls in one bin of each column, and in one for each of its words. A condition is a run of
// bins. So one histogram of a group's rows, accumulated, scores every condition at once. All sums
// are of integers: no result depends on the number of threads, and equal groups tie exactly.
#pragma once

#include <vector>

#include "parallel.hpp"

namespace uvdro {

using Bin = std::int32_t;

struct BinnedRows {
    MatrixView<const Bin> bins;
    Indices term_starts;  // row i also falls in terms[term_starts[i] .. term_starts[i + 1])
    std::span<const Bin> terms;
    MatrixView<const Index> tallies;  // four for each row: count, variance, hardness and lean
};

struct SearchSettings {
    Index min_count, max_count;
    Index total_variance;  // of the rows on which hardness and lean were centred
    double skew;           // of their hardness
};

/// For each parent, a list of rows, writes the conditions that score highest on those rows: the
/// best first, the earlier of a tie first, and at most one of a family. Unused places get -1 and
/// minus infinity. A condition must leave out a row of its parent, and have a count within
/// settings.
///
/// The score is z^2 of the hardness, with its sign. If positive it gains z^2 of the lean, up to
/// four times itself, so that erring one way counts only where the loss is high too. Bennett's
/// inequality then shrinks it, by as much as the skew makes a few hard rows likelier to meet.
///
/// Each row of `conditions` is (first bin, last bin + 1, family), and a family's rows are adjacent.
/// Bins past the last condition's are ignored. Takes O(entries of its rows + bins) for a parent.
void best_conditions(const BinnedRows& rows, MatrixView<const Index> conditions,
                     const std::vector<Indices>& parents, SearchSettings settings,
                     MatrixView<Index> chosen, MatrixView<double> scores,
                     const Execution& execution);

}  // namespace uvdro
