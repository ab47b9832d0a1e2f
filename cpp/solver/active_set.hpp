// The exact solution of the proximal problem, under a pool's constraints.
//
// It descends on the dual, whose variables are flows on the pair constraints and two scalars.
// A round offers each row's most violated edges to the forest, which reroutes flow at the cost of a
// cycle's length, then solves the problem on that forest exactly. Both steps lower the dual
// objective, and there are finitely many forests.
#pragma once

#include <vector>

#include "parallel.hpp"
#include "solver/forest.hpp"
#include "solver/levels.hpp"
#include "solver/pool.hpp"
#include "solver/projection.hpp"

namespace uvdro {

/// Each call starts from the last one's forest.
class ActiveSet {
  public:
    /// The weights are at least `floors`, and their mean square is at most `max_square`.
    /// `pool` and `shares` must outlive this.
    ActiveSet(Pool& pool, Values shares, std::vector<double> floors, double max_square);

    /// Crossover: replaces the forest by what is left of these flows once their cycles are
    /// cancelled, each in its cheaper direction.
    void start_from(std::span<const Flow> flows, const Execution& execution);
    /// Exact to within rounding. With `slack`, constraints may be violated by that much, and a few
    /// of them by more.
    Projection project(Values losses, Values center, double mu, double slack,
                       const Execution& execution);

  private:
    /// Over the rows, of each one's worst.
    struct Violations {
        double total = 0;
        Index count = 0;
    };

    void load_gains(Values losses, Values center, double mu);
    bool settle(double accuracy);
    bool offer(const Edge& edge, double tolerance);
    Violations choose_edges(Pool::Scope scope, double tolerance, const Execution& execution);
    double offer_chosen_edges(double tolerance, const Execution& execution);
    Projection result(bool converged) const;

    Pool& pool_;
    const Values shares_;
    const std::vector<double> floors_;
    const double max_square_;
    Forest forest_;
    Levels levels_;
    std::vector<double> weights_;
    std::vector<Node> roots_;

    // The losses are centred and scaled, so that tolerances need no units.
    std::vector<double> gains_;
    double unit_ = 1, max_gain_ = 0, min_gain_ = 0;
    Multipliers lowest_{0, 1}, multipliers_{0, 1};
    Moments moments_;
};

}  // namespace uvdro
