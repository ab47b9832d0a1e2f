// The exact solver for the proximal form of the robust risk:
//
//     maximise   mean(w * losses) - mu / 2 * mean((w - center)^2)
//     subject to w >= 0,  mean(w) <= 1,  mean(w^2) <= 1 / alpha^2,  w[i] - w[j] <= costs(i, j)
//
// It descends on the dual, whose variables are flows on the pair constraints and two scalars.
// A round offers each row's most violated edges to the forest, which reroutes flow at the cost of a
// cycle's length, then solves the problem on that forest exactly. Both steps lower the dual
// objective, and there are finitely many forests. Pair constraints are drawn from a pool, which
// only `seed`, `scan` and `repair` extend.
#pragma once

#include <vector>

#include "distances.hpp"
#include "parallel.hpp"
#include "solver/forest.hpp"
#include "solver/levels.hpp"
#include "solver/pool.hpp"

namespace uvdro {

struct Flow {
    Edge edge;
    double amount;
};

struct Projection {
    std::vector<double> weights;
    /// Rows with one label move together with the losses; those labelled -1 do not move.
    std::vector<Index> trees;
    /// The plan B, divided by the number of rows.
    std::vector<Flow> flows;
    double norm_multiplier;
    bool mean_is_tight;
    /// False if the round limit came first. The flows are valid either way; the weights are not.
    bool converged;
};

/// Each call starts from the last one's forest and pool. Not thread-safe.
class Projector {
  public:
    /// Requires positive shares that sum to 1, and 0 < alpha <= 1. `costs` must outlive this.
    Projector(const Distances& costs, Values shares, double alpha);

    Index size() const { return costs_.size; }

    /// Solves the problem under the pool's constraints, to within rounding. With `slack`, they may
    /// be violated by that much, and a few of them by more. Requires mu > 0.
    Projection project(Values losses, Values center, double mu, double slack,
                       const Execution& execution);
    /// Adds edges between near rows to the pool. Optional, but it saves scans and rounds.
    void seed(const Execution& execution);
    /// Adds the edges that the last weights violate most to the pool, and returns the largest
    /// violation over all pairs, or 0 if none is beyond rounding.
    double scan(int per_row, const Execution& execution);
    /// Lowers non-negative weights until no pair's constraint is violated beyond rounding. They
    /// stay non-negative. It extends the pool as `scan` does.
    void repair(std::span<double> weights, int per_row, const Execution& execution);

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

    const Distances& costs_;
    const std::vector<double> shares_;
    const double max_square_;
    Forest forest_;
    Levels levels_;
    Pool pool_;
    std::vector<double> weights_;
    std::vector<Node> roots_;

    // The losses are centred and scaled, so that tolerances need no units.
    std::vector<double> gains_;
    double unit_ = 1, max_gain_ = 0, min_gain_ = 0;
    Multipliers lowest_{0, 1}, multipliers_{0, 1};
    Moments moments_;
};

}  // namespace uvdro
