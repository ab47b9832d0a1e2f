// Solves the problem of projection.hpp by constraint generation: two solvers work on a pool of pair
// constraints, which only `seed`, `scan`, `survey` and `repair` extend.
#pragma once

#include <vector>

#include "distances.hpp"
#include "parallel.hpp"
#include "solver/active_set.hpp"
#include "solver/pool.hpp"
#include "solver/pricing.hpp"
#include "solver/relaxation.hpp"

namespace uvdro {

/// Each call starts from the last one's solution. Not thread-safe.
class Projector {
  public:
    /// Requires 0 < alpha <= 1. `costs` must outlive this.
    Projector(const Distances& costs, Values shares, double alpha);
    Projector(const Projector&) = delete;

    Index size() const { return costs_.size; }

    /// See `ActiveSet::project`. Its plan is a forest, and bounds the risk tightly.
    Projection project(Values losses, Values center, double mu, double slack,
                       const Execution& execution);
    /// See `Relaxation::project`. Far quicker on many rows, but only to a few digits.
    Projection relax(Values losses, Values center, double mu, double slack,
                     const Execution& execution);
    /// Adds edges between near rows to the pool. Optional, but it saves scans and rounds.
    void seed(Index largest_block, const Execution& execution);
    /// Adds the edges that the last weights violate most to the pool. If they satisfy the pool, it
    /// returns the largest violation over all pairs, or 0 if none is beyond rounding.
    double scan(int per_row, const Execution& execution);
    /// As `scan`, for weights that will move again: it also adds edges that are nearly tight. It
    /// looks at one pair in `stride`. While the last full one is fresh, it is only a scan.
    void survey(int per_row, int stride, const Execution& execution);
    /// Lowers non-negative weights until no pair's constraint is violated beyond rounding. They
    /// stay non-negative. It extends the pool as `scan` does.
    void repair(std::span<double> weights, int per_row, const Execution& execution);

  private:
    const Distances& costs_;
    Pricer pricer_;
    const std::vector<double> shares_;
    const double max_square_;
    Pool pool_;
    ActiveSet active_set_;
    Relaxation relaxation_;
    std::vector<double> weights_;  // the last ones
    bool is_relaxed_ = false;      // whether they are the relaxation's
};

}  // namespace uvdro
