// The search, over all pairs of rows, for the constraints that matter.
#pragma once

#include <vector>

#include "distances.hpp"
#include "parallel.hpp"
#include "solver/forest.hpp"

namespace uvdro {

/// For every row, its `per_row` outgoing and `per_row` incoming edges with the largest
/// weights[source] - weights[target] - cost, violated or not; an edge may come twice. At equal
/// weights these are the nearest neighbours. The set does not depend on the number of threads.
/// O(n^2) time at worst, O(n) memory.
std::vector<Edge> tightest_edges(const Distances& costs, Values weights, int per_row,
                                 const Execution& execution);

}  // namespace uvdro
