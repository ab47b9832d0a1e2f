#include "solver/projector.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "solver/pricing.hpp"

namespace uvdro {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kWeightRounding = 1e-13;
constexpr double kGainRounding = 1e-15;
constexpr int kMaxSearchSteps = 200;

/// Finds the least x in a closed interval where a decreasing function is not positive.
class Bracket {
  public:
    Bracket(double low, double high) : lowest_(low), low_(low), high_(high) {}

    /// Given the function's value at x, moves x to `proposal` if that is safe, else to the middle.
    /// Returns false, leaving x alone, when x is the answer.
    bool advance(double& x, double value, double tolerance, double proposal) {
        if (std::abs(value) <= tolerance || (value < 0 && x == lowest_)) return false;
        (value > 0 ? low_ : high_) = x;
        lowest_tried_ |= value > 0;
        if (!lowest_tried_ && proposal <= lowest_) {
            proposal = lowest_;
        } else if (!(low_ < proposal && proposal < high_)) {
            if (proposal == x) return false;
            proposal = std::midpoint(low_, high_);
        }
        if (proposal == x || ++n_steps_ > kMaxSearchSteps) return false;
        x = proposal;
        return true;
    }

  private:
    double lowest_, low_, high_;
    bool lowest_tried_ = false;
    int n_steps_ = 0;
};

/// The eta that makes the mean weight 1 if the same edges stay tight.
double propose_eta(const Moments& moments, double scale) {
    if (moments.free_mass == 0) return moments.fixed_mean > 1 ? kInfinity : -kInfinity;
    return moments.free_gain - scale * (1 - moments.fixed_mean) / moments.free_mass;
}

/// The scale that makes the norm bound tight if the same edges stay tight and eta follows.
double propose_scale(const Moments& moments, double max_square, double lowest_eta) {
    const double room = max_square - moments.fixed_square;
    if (room <= 0) return kInfinity;
    if (moments.free_mass == 0) return 0;
    const double rest = 1 - moments.fixed_mean;
    const double room_to_vary = room - rest * rest / moments.free_mass;
    if (room_to_vary > 0) {
        const double scale = std::sqrt(moments.free_scatter / room_to_vary);
        if (propose_eta(moments, scale) >= lowest_eta) return scale;
    }
    const double lead = moments.free_gain - lowest_eta;
    return std::sqrt((moments.free_scatter + moments.free_mass * lead * lead) / room);
}

std::uint64_t ends(const Edge& edge) {
    return static_cast<std::uint64_t>(edge.source) << 32 | static_cast<std::uint32_t>(edge.target);
}

}  // namespace

Projector::Projector(const Distances& costs, Values shares, double alpha)
    : costs_(costs),
      shares_(shares.begin(), shares.end()),
      max_square_(1 / (alpha * alpha)),
      forest_(static_cast<Node>(shares.size())),
      weights_(forest_.size()),
      roots_(forest_.size()),
      gains_(shares.size()) {}

double Projector::rounding() const {
    return kWeightRounding * std::max(1.0, std::ranges::max(weights_));
}

Projection Projector::project(Values losses, Values center, double mu, double slack,
                              const Execution& execution) {
    load_gains(losses, center, mu);
    const int max_rounds = 1000 + 2 * forest_.size();
    double accuracy = 1e-3;  // the multipliers need be no better than the forest
    for (int round = 1; round <= max_rounds; ++round) {
        execution.poll();
        const bool exact = settle(accuracy);
        const double tolerance = std::max(slack, rounding());
        const double worst = collect_violations(tolerance);
        forest_.begin_offers(roots_);
        bool changed = false;
        for (std::size_t k = 0; k < violations_.size(); ++k) {
            if (k % 1024 == 1023) execution.poll();
            changed |= forest_.offer(violations_[k].edge, tolerance / 2);
        }
        if (!changed && (exact || accuracy == 0)) return result(true, round);
        accuracy = changed ? std::min(1e-3, worst) : 0;
    }
    settle(0);
    return result(false, max_rounds);
}

void Projector::load_gains(Values losses, Values center, double mu) {
    const double mean = std::inner_product(shares_.begin(), shares_.end(), losses.begin(), 0.0);
    unit_ = mu;
    for (std::size_t i = 0; i < gains_.size(); ++i) {
        gains_[i] = (losses[i] - mean) + mu * center[i];
        unit_ += shares_[i] * std::abs(gains_[i]);
    }
    for (double& gain : gains_) gain /= unit_;
    const auto [least, most] = std::ranges::minmax(gains_);
    min_gain_ = least;
    max_gain_ = most;

    const bool norm_was_slack = multipliers_.scale == lowest_.scale;
    lowest_ = {-mean / unit_, mu / unit_};
    if (norm_was_slack) multipliers_.scale = lowest_.scale;
}

/// Solves the problem on the current forest, with the two moment bounds met to within `accuracy`.
/// Returns whether they are met to within rounding.
bool Projector::settle(double accuracy) {
    levels_.load(forest_, shares_, gains_);
    const double max_eta = std::max(lowest_.eta, max_gain_);
    const double max_target = max_eta - std::min(lowest_.eta, min_gain_);
    const double max_scale = lowest_.scale + max_target / std::sqrt(max_square_);
    auto& [eta, scale] = multipliers_;
    eta = std::clamp(eta, lowest_.eta, max_eta);
    scale = std::clamp(scale, lowest_.scale, max_scale);

    double mean_excess = 0, square_excess = 0, noise = 0;
    for (Bracket scales(lowest_.scale, max_scale);;) {
        Bracket etas(lowest_.eta, max_eta);
        do {
            moments_ = levels_.solve(multipliers_);
            mean_excess = moments_.mean(multipliers_) - 1;
            noise = kGainRounding * (10 + std::abs(eta) / scale);
        } while (etas.advance(eta, mean_excess, noise + accuracy, propose_eta(moments_, scale)));
        square_excess = moments_.mean_square(multipliers_) / max_square_ - 1;
        const double proposal = propose_scale(moments_, max_square_, lowest_.eta);
        if (!scales.advance(scale, square_excess, 4 * (noise + accuracy), proposal)) break;
        if (moments_.free_mass > 0) {
            eta = std::clamp(propose_eta(moments_, scale), lowest_.eta, max_eta);
        }
    }
    levels_.store(forest_, weights_, roots_);
    return (eta == lowest_.eta ? mean_excess : std::abs(mean_excess)) <= noise &&
           (scale == lowest_.scale ? square_excess : std::abs(square_excess)) <= 4 * noise;
}

/// Lists each row's most violated outgoing edge and each negative weight, worst first.
double Projector::collect_violations(double tolerance) {
    violations_.clear();
    Node last_source = kNone;
    for (const Edge& edge : pool_) {
        const double excess = weights_[edge.source] - weights_[edge.target] - edge.cost;
        if (excess <= tolerance) continue;
        if (edge.source != last_source) {
            violations_.push_back({excess, edge});
            last_source = edge.source;
        } else if (excess > violations_.back().excess) {
            violations_.back() = {excess, edge};
        }
    }
    for (Node v = 0; v < forest_.ground(); ++v) {
        if (-weights_[v] > tolerance) violations_.push_back({-weights_[v], {forest_.ground(), v, 0}});
    }
    std::ranges::sort(violations_, std::greater{}, &Violation::excess);
    return violations_.empty() ? 0 : violations_.front().excess;
}

double Projector::scan(int per_row, const Execution& execution) {
    std::vector<Edge> found =
        tightest_edges(costs_, Values(weights_).first(shares_.size()), per_row, execution);
    double worst = 0;
    for (const Edge& edge : found) {
        worst = std::max(worst, weights_[edge.source] - weights_[edge.target] - edge.cost);
    }
    std::ranges::sort(found, {}, ends);
    const auto added = pool_.insert(pool_.end(), found.begin(), found.end());
    std::ranges::inplace_merge(pool_, added, {}, ends);
    pool_.erase(std::ranges::unique(pool_, {}, ends).begin(), pool_.end());
    return worst > 2 * rounding() ? worst : 0;
}

Projection Projector::result(bool converged, int n_rounds) const {
    Projection out{.weights = {weights_.begin(), weights_.end() - 1},
                   .trees = {},
                   .flows = {},
                   .norm_multiplier = (multipliers_.scale - lowest_.scale) * unit_,
                   .mean_is_tight = multipliers_.eta > lowest_.eta,
                   .converged = converged,
                   .n_rounds = n_rounds};
    std::vector<Index> labels(forest_.size(), -1);
    Index n_trees = 0;
    for (Node v = 0; v < forest_.ground(); ++v) {
        if (roots_[v] == v) labels[v] = n_trees++;
    }
    for (Node v = 0; v < forest_.ground(); ++v) {
        out.trees.push_back(labels[roots_[v]]);
        const auto& [cost, flow, parent, upward] = forest_[v];
        if (parent == kNone || parent == forest_.ground() || flow == 0) continue;
        out.flows.push_back({upward ? Edge{v, parent, cost} : Edge{parent, v, cost}, flow * unit_});
    }
    return out;
}

}  // namespace uvdro
