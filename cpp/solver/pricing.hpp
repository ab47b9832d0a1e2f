// The search, over all pairs of rows, for the constraints that matter.
#pragma once

#include <vector>

#include "distances.hpp"
#include "parallel.hpp"
#include "solver/forest.hpp"

namespace uvdro {

// Neither result depends on the number of threads. Both may list an edge twice.

/// Each row's `per_row` outgoing and `per_row` incoming edges with the largest
/// weights[source] - weights[target] - cost, among those that end in `targets` and where it is at
/// least `floor`. O(n^2) time at worst, O(n) memory.
std::vector<Edge> violated_edges(const Distances& costs, Indices targets, Values weights,
                                 double floor, int per_row, const Execution& execution);

/// Each row's nearest neighbours within random blocks of growing size. The edges come in all
/// lengths, so flow can cross the data in a few hops even in one dimension.
std::vector<Edge> nearby_edges(const Distances& costs, const Execution& execution);

}  // namespace uvdro
