// An approximate solution of the proximal problem, by a restarted primal-dual method.
//
// A sweep changes the flow on each edge in turn so as to make it tight, as in Hildreth's method.
// Then each weight takes a step along what the flows leave of its gradient. Sweeps come in blocks,
// each of which starts from the last one's average. A few hundred sweeps give four digits of the
// risk, for the price of a dozen of the active set's rounds.
#pragma once

#include <vector>

#include "parallel.hpp"
#include "solver/arcs.hpp"
#include "solver/pool.hpp"
#include "solver/projection.hpp"

namespace uvdro {

/// Each call starts from the last one's weights, and from the flows that the pool keeps.
class Relaxation {
  public:
    /// `pool` must outlive this.
    explicit Relaxation(Pool& pool) : pool_(pool) {}

    /// Stops once a block moves the weights by about `slack`, which is positive. They are then
    /// nearly feasible, and the flows nearly balance.
    Projection project(const ProximalProblem& problem, double slack, const Execution& execution);
    /// After `project`, flows that balance far more nearly, though some are on slacker edges. That
    /// suits a crossover, which cancels detours cheaply and imbalances dearly.
    std::vector<Flow> balanced_flows(ProximalProblem problem, const Execution& execution);

  private:
    /// An edge of the pool that has flow or is nearly tight.
    struct Candidate {
        Node source, target;
        float cost;
        std::uint32_t place;  // in the pool
    };
    struct Admitted {
        Candidate edge;
        std::size_t place;  // in `arcs_`
    };

    std::vector<Flow> flows() const;
    void list_flowing();
    void choose_candidates();
    double run_block(const ProximalProblem& problem, int n_sweeps, const Execution& execution);
    void load_rows(const ProximalProblem& problem);
    void admit(const Candidate& edge, double flow);
    void admit_violated();
    void step_rows(const ProximalProblem& problem);
    double restart(int n_sweeps);
    Projection correct(const ProximalProblem& problem, double slack, const Execution& execution);

    Pool& pool_;
    std::vector<double> weights_, lifts_;
    double eta_ = 0, norm_multiplier_ = 0;
    double length_ = 0;  // a typical edge's cost
    double stride_ = 0;  // how far a typical force moves a weight in one step
    double force_ = 0;   // a typical row's gradient, without the flows

    std::vector<Candidate> flowing_, waiting_;
    std::vector<Admitted> admitted_;
    Arcs arcs_;
    /// The state of a block. A unit of outflow lowers a row's weight by its `give`.
    struct {
        std::vector<double> gives;
        std::vector<float> shares, steps, weights, last, lifts, weight_sums, lift_sums;
        double mean_step, stepped_mean, stepped_square, max_norm_multiplier;
        double unit;  // of force, by which `steps` are multiplied to keep them within float32
        double eta_sum, norm_multiplier_sum;
    } block_;
};

}  // namespace uvdro
