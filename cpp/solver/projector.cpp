#include "solver/projector.hpp"

#include <utility>

#include "solver/pricing.hpp"
#include "tiles.hpp"

namespace uvdro {

Projector::Projector(const Distances& costs, Values shares, double alpha)
    : costs_(costs),
      pricer_(costs),
      shares_(shares.begin(), shares.end()),
      max_square_(1 / (alpha * alpha)),
      pool_(static_cast<Node>(shares.size())),
      active_set_(pool_, shares_, std::vector<double>(shares.size()), max_square_),
      relaxation_(pool_),
      weights_(shares.size()) {}

Projection Projector::project(Values losses, Values center, double mu, double slack,
                              const Execution& execution) {
    if (std::exchange(is_relaxed_, false)) {
        const ProximalProblem problem{shares_, losses, center, mu, max_square_};
        active_set_.start_from(relaxation_.balanced_flows(problem, execution), execution);
    }
    Projection result = active_set_.project(losses, center, mu, slack, execution);
    weights_ = result.weights;
    return result;
}

Projection Projector::relax(Values losses, Values center, double mu, double slack,
                            const Execution& execution) {
    const ProximalProblem problem{shares_, losses, center, mu, max_square_};
    Projection result = relaxation_.project(problem, slack, execution);
    weights_ = result.weights;
    is_relaxed_ = true;
    return result;
}

void Projector::seed(Index largest_block, const Execution& execution) {
    pool_.extend(nearby_edges(costs_, largest_block, execution));
}

double Projector::scan(int per_row, const Execution& execution) {
    const std::vector<Edge> found = pricer_.violated_edges(
        index_range(0, size()), weights_, 2 * weight_rounding(weights_), per_row, execution);
    double worst = 0;
    for (const Edge& edge : found) worst = std::max(worst, excess(edge, weights_));
    if (!found.empty()) pool_.extend(found);
    return worst;
}

void Projector::survey(int per_row, int stride, const Execution& execution) {
    if (pricer_.is_fresh(weights_)) {
        scan(per_row, execution);
        return;
    }
    const double floor = -pool_.reach(weights_, per_row);
    pool_.extend(pricer_.survey(weights_, floor, per_row, stride, pool_.edges(), execution));
}

/// Lowering a weight can break only the constraints that end at it, so after the first scan only
/// the edges into rows that were lowered need another.
void Projector::repair(std::span<double> weights, int per_row, const Execution& execution) {
    const double tolerance = weight_rounding(weights);
    pool_.lower(weights, tolerance);
    for (std::vector<Index> targets = index_range(0, size()); !targets.empty();) {
        const std::vector<Edge> found =
            pricer_.violated_edges(targets, weights, 2 * tolerance, per_row, execution);
        if (found.empty()) return;
        pool_.extend(found);
        targets = pool_.lower(weights, tolerance);
    }
}

}  // namespace uvdro
