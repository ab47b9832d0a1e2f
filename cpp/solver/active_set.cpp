#include "solver/active_set.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

namespace uvdro {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kGainRounding = 1e-15;
constexpr double kOverRelaxation = 1.5;  // anything below 2 still descends
constexpr double kNudge = 0.4;           // of a violation, to each end
constexpr int kMaxSearchSteps = 200;
/// The last few violations take as many rounds as all the rest. They are left once their mean over
/// the rows is this share of the slack.
constexpr double kMeanViolation = 0.1;
/// Between reviews of the whole pool, rounds look only at the edges that were within a share of the
/// typical violation of being violated.
constexpr int kRoundsAReview = 8;
constexpr double kReach = 0.5;
/// The multipliers need be no better than the forest. Alone, eta mostly shifts all weights alike.
constexpr double kRoughMultipliers = 1e-3, kRoughEta = 0.05;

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

}  // namespace

ActiveSet::ActiveSet(Pool& pool, Values shares, std::vector<double> floors, double max_square)
    : pool_(pool),
      shares_(shares),
      floors_(std::move(floors)),
      max_square_(max_square),
      forest_(static_cast<Node>(shares.size())),
      levels_(forest_.size()),
      weights_(forest_.size()),
      roots_(forest_.size()),
      gains_(shares.size()) {}

void ActiveSet::start_from(std::span<const Flow> flows, const Execution& execution) {
    forest_ = Forest(forest_.ground());
    std::iota(roots_.begin(), roots_.end(), 0);
    forest_.begin_offers(roots_);
    for (std::size_t k = 0; k < flows.size(); ++k) {
        if (k % 1024 == 0) execution.poll();
        forest_.offer(flows[k].edge, flows[k].amount, 0);
    }
}

Projection ActiveSet::project(Values losses, Values center, double mu, double slack,
                              const Execution& execution) {
    load_gains(losses, center, mu);
    const int max_rounds = 1000 + 2 * forest_.size();
    const double allowance = kMeanViolation * slack * forest_.ground();
    double accuracy = kRoughMultipliers;
    for (int round = 0, next_review = 0; round < max_rounds; ++round) {
        execution.poll();
        const bool exact = settle(accuracy) || accuracy == 0;
        const double tolerance = std::max(slack, weight_rounding(weights_));
        const bool is_review = round >= next_review ||
                               choose_edges(Pool::kActive, tolerance, execution).total <= allowance;
        if (is_review) {
            const auto [total, count] = choose_edges(Pool::kAll, tolerance, execution);
            if (total <= allowance) {
                if (exact) return result(true);
                accuracy = 0;
                next_review = 0;
                continue;
            }
            pool_.activate(weights_, kReach * total / static_cast<double>(count));
            next_review = round + kRoundsAReview;
        }
        const double worst = offer_chosen_edges(tolerance, execution);
        if (worst == 0 && is_review && exact) return result(true);
        if (worst == 0) next_review = 0;
        const bool norm_is_slack = multipliers_.scale == lowest_.scale;
        accuracy = std::min(norm_is_slack ? kRoughEta : kRoughMultipliers, worst);
        if (!exact && moments_.free_mass > 0) {
            multipliers_.eta = propose_eta(moments_, multipliers_.scale);
        }
    }
    settle(0);
    return result(false);
}

void ActiveSet::load_gains(Values losses, Values center, double mu) {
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
bool ActiveSet::settle(double accuracy) {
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

/// Between two trees the edge brings about the flow that would make it tight if only its ends
/// moved. Without that, a round could carry flow from one tree to another along a single path only.
bool ActiveSet::offer(const Edge& edge, double tolerance) {
    if (roots_[edge.source] == roots_[edge.target]) return forest_.offer(edge, 0, tolerance / 2);
    const double source_give = edge.source == forest_.ground() ? 0 : 1 / shares_[edge.source];
    const double target_give = 1 / shares_[edge.target];
    const double mass = kOverRelaxation * excess(edge, weights_) / (source_give + target_give);
    weights_[edge.source] -= mass * source_give;
    weights_[edge.target] += mass * target_give;
    forest_.offer(edge, mass * multipliers_.scale, tolerance / 2);
    return true;
}

ActiveSet::Violations ActiveSet::choose_edges(Pool::Scope scope, double tolerance,
                                              const Execution& execution) {
    pool_.choose(scope, weights_, tolerance, execution);
    Violations found;
    for (Node v = 0; v < forest_.ground(); ++v) {
        const double worst = std::max(pool_.outgoing(v).violation, floors_[v] - weights_[v]);
        found.total += worst > tolerance ? worst : 0;
        found.count += worst > tolerance;
    }
    return found;
}

/// Offers each row's chosen edges, and its edge from the ground if it is below its floor.
/// Returns the worst violation that changed anything, or 0.
double ActiveSet::offer_chosen_edges(double tolerance, const Execution& execution) {
    forest_.begin_offers(roots_);
    double worst = 0;
    const auto consider = [&](const Edge& edge) {
        const double violation = excess(edge, weights_);
        if (!(violation > tolerance)) return;
        if (offer(edge, tolerance)) worst = std::max(worst, violation);
        // Weights within a tree go stale as edges enter, and most of its offers then fail. This
        // spares the ends more of them. After any change, the next round recomputes the weights.
        if (worst > 0 && roots_[edge.source] == roots_[edge.target]) {
            if (edge.source != forest_.ground()) weights_[edge.source] -= kNudge * violation;
            weights_[edge.target] += kNudge * violation;
        }
    };
    for (Node v = 0; v < forest_.ground(); ++v) {
        if (v % 1024 == 1023) execution.poll();
        const Edge *out = pool_.outgoing(v).edge, *in = pool_.incoming(v).edge;
        if (out) consider(*out);
        if (in && pool_.outgoing(in->source).edge != in) consider(*in);
        consider({forest_.ground(), v, -floors_[v]});
    }
    return worst;
}

Projection ActiveSet::result(bool converged) const {
    Projection out{.weights = {weights_.begin(), weights_.end() - 1},
                   .trees = {},
                   .flows = {},
                   .eta = (multipliers_.eta - lowest_.eta) * unit_,
                   .norm_multiplier = (multipliers_.scale - lowest_.scale) * unit_,
                   .converged = converged};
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
