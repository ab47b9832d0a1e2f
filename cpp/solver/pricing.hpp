// The search, over all pairs of rows, for the constraints that matter.
#pragma once

#include <vector>

#include "distances.hpp"
#include "parallel.hpp"
#include "solver/forest.hpp"
#include "solver/screen.hpp"

namespace uvdro {

// No result here depends on the number of threads. Any may list an edge twice.

/// Finds each row's `per_row` outgoing and `per_row` incoming edges with the largest excess, which
/// is weights[source] - weights[target] - cost, among those where it is at least `floor`.
/// O(n^2) time at worst, O(n) memory.
class Pricer {
  public:
    /// `costs` must outlive this.
    explicit Pricer(const Distances& costs) : costs_(costs), rough_(rough_terms(costs)) {}

    /// Searches one tile in `stride`. The `known` edges compete, but are not listed.
    std::vector<Edge> survey(Values weights, double floor, int per_row, int stride,
                             std::span<const Edge> known, const Execution& execution);
    /// Searches the edges that end in `targets`. It may pass over those that a survey knew or
    /// listed: as with a Verlet list, no other matters until the weights have used up its slack.
    std::vector<Edge> violated_edges(Indices targets, Values weights, double floor, int per_row,
                                     const Execution& execution) const;
    /// Whether the last full survey still rules out most pairs at these weights.
    bool is_fresh(Values weights) const;

  private:
    const Distances& costs_;
    const std::vector<RoughTerm> rough_;
    /// No other edge costs less than reach_from_[source] - reach_into_[target].
    std::vector<double> reach_from_, reach_into_;
};

/// Each row's nearest neighbours within random blocks of growing size. The edges come in all
/// lengths, so flow can cross the data in a few hops even in one dimension.
std::vector<Edge> nearby_edges(const Distances& costs, Index largest_block,
                               const Execution& execution);

}  // namespace uvdro
