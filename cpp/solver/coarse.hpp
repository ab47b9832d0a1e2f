// The coarse correction of a two-level method.
//
// Sweeps move a weight by a fraction of its edges' costs at a time. The rows that flow joins may
// have to move far further together, as all those with one label do. So each such component is
// contracted to a node, and that small problem, which has the same form, is solved exactly.
#pragma once

#include "parallel.hpp"
#include "solver/pool.hpp"
#include "solver/projection.hpp"

namespace uvdro {

/// The best weights that differ from these by a constant on each component of the flows, and
/// violate no edge by `slack` more than these do. The result has these flows, and those that the
/// components then send each other.
Projection shift_components(const ProximalProblem& problem, const Pool& pool, Values weights,
                            std::vector<Flow> flows, double slack, const Execution& execution);

}  // namespace uvdro
