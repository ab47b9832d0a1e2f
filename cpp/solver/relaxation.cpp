#include "solver/relaxation.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "solver/coarse.hpp"

namespace uvdro {
namespace {

constexpr int kSweeps = 20, kBalancingSweeps = 100, kSweepsAnAdmission = 4;
constexpr int kMaxBlocks = 36, kBlocksAChoice = 3, kBlocksACorrection = 6;
/// Strides are in units of a typical edge's cost. Long ones settle the flows, and short ones the
/// weights.
constexpr double kFirstStride = 0.3, kLastStride = 0.03, kStrideDecay = 0.8, kBalancingStride = 20;
constexpr double kBalancingPull = 1.0 / 30;  // of the weights' inertia
constexpr int kCandidatesARow = 5;
constexpr double kCandidateReach = 0.1;  // of a stride, beyond those
constexpr double kCoarseSlack = 0.1;     // of the slack
/// No two weights are this far apart, and float32 holds it.
constexpr double kHugeCost = 1e30;
constexpr std::size_t kChunk = 256;  // rows whose sums float32 can take

double weighted_mean(Values shares, Values values) {
    return std::inner_product(shares.begin(), shares.end(), values.begin(), 0.0);
}

/// Each place is stored, and only the chosen ones are kept, since a branch would be a coin toss.
void select(auto& chosen, const Pool& pool, auto is_chosen) {
    const auto edges = pool.edges();
    chosen.clear();
    std::array<std::uint32_t, kChunk> places;
    for (std::size_t first = 0; first < edges.size(); first += kChunk) {
        std::size_t count = 0;
        for (std::size_t k = first; k < std::min(first + kChunk, edges.size()); ++k) {
            places[count] = static_cast<std::uint32_t>(k);
            count += is_chosen(k);
        }
        for (const std::uint32_t k : std::span(places).first(count)) {
            const auto cost = static_cast<float>(std::min(edges[k].cost, kHugeCost));
            chosen.push_back({edges[k].source, edges[k].target, cost, k});
        }
    }
}

}  // namespace

Projection Relaxation::project(const ProximalProblem& problem, double slack,
                               const Execution& execution) {
    const double coarse_slack = kCoarseSlack * slack;
    if (weights_.empty()) {
        weights_.assign(problem.center.begin(), problem.center.end());
        lifts_.resize(weights_.size());
        eta_ = weighted_mean(problem.shares, problem.losses);
    } else {
        list_flowing();
        correct(problem, coarse_slack, execution);
    }
    double stride = kFirstStride;
    for (int block = 0;; ++block) {
        if (block == 0 || block % kBlocksAChoice == 1) choose_candidates();
        stride_ = std::max(stride * length_, slack);
        stride = std::max(kStrideDecay * stride, kLastStride);
        const bool is_last = run_block(problem, kSweeps, execution) <= slack || block == kMaxBlocks;
        if (is_last) return correct(problem, coarse_slack, execution);
        if (block % kBlocksACorrection == 0) correct(problem, coarse_slack, execution);
    }
}

/// With long strides and a weak pull to where they are, the weights leave no imbalance standing.
std::vector<Flow> Relaxation::balanced_flows(ProximalProblem problem, const Execution& execution) {
    const std::vector<double> weights = weights_;
    choose_candidates();
    const double stride = std::exchange(stride_, std::max(kBalancingStride * length_, stride_));
    problem.center = weights;
    problem.mu += kBalancingPull * force_ / stride_;
    run_block(problem, kBalancingSweeps, execution);
    weights_ = weights;
    stride_ = stride;
    return flows();
}

std::vector<Flow> Relaxation::flows() const {
    std::vector<Flow> flows;
    flows.reserve(flowing_.size() + weights_.size());  // the coarse correction adds some
    for (const Candidate& edge : flowing_) {
        flows.push_back({pool_.edges()[edge.place], pool_.flows()[edge.place]});
    }
    return flows;
}

void Relaxation::list_flowing() {
    select(flowing_, pool_, [flows = pool_.flows()](std::size_t k) { return flows[k] > 0; });
}

void Relaxation::choose_candidates() {
    const auto edges = pool_.edges();
    const auto flows = pool_.flows();
    const double reach = pool_.reach(weights_, kCandidatesARow) + kCandidateReach * stride_;
    list_flowing();
    select(waiting_, pool_,
           [&](std::size_t k) { return !(flows[k] > 0) & (excess(edges[k], weights_) > -reach); });

    constexpr std::size_t kSampleSize = 500;
    const auto& typical = flowing_.empty() ? waiting_ : flowing_;
    std::vector<float> costs{1};
    for (std::size_t k = 0; k < typical.size(); k += 1 + typical.size() / kSampleSize) {
        costs.push_back(std::min(typical[k].cost, 1.0f));
    }
    std::ranges::nth_element(costs, costs.begin() + costs.size() / 2);
    length_ = costs[costs.size() / 2];
}

/// Returns the root mean square movement of the weights or of the pushes, whichever is larger.
double Relaxation::run_block(const ProximalProblem& problem, int n_sweeps,
                             const Execution& execution) {
    load_rows(problem);
    arcs_.clear(static_cast<Node>(weights_.size()));
    admitted_.clear();
    for (const Candidate& edge : flowing_) admit(edge, pool_.flows()[edge.place]);
    for (int sweep = 0; sweep < n_sweeps; ++sweep) {
        execution.poll();
        if (sweep % kSweepsAnAdmission == 0) admit_violated();
        arcs_.sweep(block_.weights);
        step_rows(problem);
    }
    return restart(n_sweeps);
}

/// Takes the first step. A row that sends or takes more flow is given more inertia.
void Relaxation::load_rows(const ProximalProblem& problem) {
    const auto& [shares, losses, center, mu, max_square] = problem;
    const std::size_t n = shares.size();
    std::vector<double> forces(n), outflows(n), traffic(n);
    force_ = 0;
    for (std::size_t v = 0; v < n; ++v) {
        forces[v] = losses[v] - eta_ - mu * (weights_[v] - center[v]) -
                    norm_multiplier_ * weights_[v] + lifts_[v];
        force_ += shares[v] * std::abs(forces[v]);
    }
    for (const Candidate& edge : flowing_) {
        const double flow = pool_.flows()[edge.place];
        outflows[edge.source] += flow, traffic[edge.source] += flow;
        outflows[edge.target] -= flow, traffic[edge.target] += flow;
    }

    auto& b = block_;
    b.gives.resize(n);
    for (auto* row_values :
         {&b.shares, &b.steps, &b.weights, &b.last, &b.lifts, &b.weight_sums, &b.lift_sums}) {
        row_values->assign(n + 1, 0);
    }
    b.mean_step = b.stepped_mean = b.stepped_square = b.eta_sum = b.norm_multiplier_sum = 0;
    double longest = 0;
    for (std::size_t v = 0; v < n; ++v) {
        const double load = std::max(std::abs(forces[v]), traffic[v] / shares[v]);
        const double step = 1 / (mu + norm_multiplier_ + (force_ + load) / (2 * stride_));
        b.gives[v] = step / shares[v];
        b.shares[v] = static_cast<float>(shares[v]);
        b.steps[v] = static_cast<float>(step * (mu + force_));
        b.weights[v] =
            static_cast<float>(weights_[v] + step * forces[v] - b.gives[v] * outflows[v]);
        b.last[v] = static_cast<float>(weights_[v]);
        b.lifts[v] = static_cast<float>(step * lifts_[v]);
        b.mean_step += shares[v] * step;
        b.stepped_mean += shares[v] * step * weights_[v];
        b.stepped_square += shares[v] * step * weights_[v] * weights_[v];
        longest = std::max(longest, step);
    }
    b.max_norm_multiplier = norm_multiplier_ + 0.5 / longest;
    b.unit = mu + force_;
}

void Relaxation::admit(const Candidate& edge, double flow) {
    const double give = block_.gives[edge.source], both = give + block_.gives[edge.target];
    admitted_.push_back(
        {edge, arcs_.add({edge.source, edge.target, edge.cost, static_cast<float>(give / both),
                          static_cast<float>(flow * both)})});
}

void Relaxation::admit_violated() {
    const float* weights = block_.weights.data();
    for (Candidate& edge : waiting_) {
        if (weights[edge.source] - weights[edge.target] > edge.cost) [[unlikely]] {
            admit(edge, 0);
            edge.cost = HUGE_VALF;  // so that it is admitted once
        }
    }
}

/// Holds the weights at or above 0 and within the two moment bounds, and takes the next step.
void Relaxation::step_rows(const ProximalProblem& problem) {
    auto& b = block_;
    const std::size_t n = weights_.size();
    float *weights = b.weights.data(), *lifts = b.lifts.data(), *last = b.last.data();
    float *weight_sums = b.weight_sums.data(), *lift_sums = b.lift_sums.data();
    const float *shares = b.shares.data(), *steps = b.steps.data();
    double mean = 0, square = 0;
    for (std::size_t first = 0; first < n; first += kChunk) {
        const std::size_t end = std::min(first + kChunk, n);
        float sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum, squares)
        for (std::size_t v = first; v < end; ++v) {
            const float free = weights[v] - lifts[v], weight = free > 0 ? free : 0;
            weights[v] = weight;
            lifts[v] = weight - free;
            lift_sums[v] += weight - free;
            sum += shares[v] * weight;
            squares += shares[v] * weight * weight;
        }
        mean += sum;
        square += squares;
    }
    const double excess_square = square - problem.max_square;
    const double wanted = b.stepped_square > 0 ? excess_square / (2 * b.stepped_square) : -HUGE_VAL;
    const double norm_change =
        std::max(-norm_multiplier_, std::min(wanted, b.max_norm_multiplier - norm_multiplier_));
    const double eta_change =
        std::max((mean - norm_change * b.stepped_mean - 1) / b.mean_step, -eta_);
    b.norm_multiplier_sum += norm_multiplier_ += norm_change;
    b.eta_sum += eta_ += eta_change;

    const auto shift = static_cast<float>(eta_change / b.unit);
    const auto shrink = static_cast<float>(norm_change / b.unit);
    const auto stiffness = static_cast<float>((problem.mu + norm_multiplier_) / b.unit);
#pragma omp simd
    for (std::size_t v = 0; v < n; ++v) {
        const float weight = weights[v] - steps[v] * (shift + shrink * last[v]);
        weights[v] = weight + (1 - steps[v] * stiffness) * (weight - last[v]);
        weight_sums[v] += weight;
        last[v] = weight;
    }
}

/// Moves to the block's average.
double Relaxation::restart(int n_sweeps) {
    const auto& b = block_;
    eta_ = b.eta_sum / n_sweeps;
    norm_multiplier_ = b.norm_multiplier_sum / n_sweeps;
    double of_weights = 0, of_pushes = 0;
    for (std::size_t v = 0; v < weights_.size(); ++v) {
        const double change = double{b.weight_sums[v]} / n_sweeps - weights_[v];
        of_weights += change * change / b.gives[v];
        weights_[v] += change;
        lifts_[v] = b.lift_sums[v] > 0 ? b.lift_sums[v] * b.unit / n_sweeps / b.steps[v] : 0;
    }
    flowing_.clear();
    std::erase_if(waiting_, [](const Candidate& edge) { return edge.cost == HUGE_VALF; });
    for (const auto& [edge, place] : admitted_) {
        const double both = b.gives[edge.source] + b.gives[edge.target];
        const double flow = arcs_.push_sum(place) / (n_sweeps * both);
        const double change = flow - std::exchange(pool_.flows()[edge.place], flow);
        of_pushes += change * change * both;
        (flow > 0 ? flowing_ : waiting_).push_back(edge);
    }
    return std::sqrt(b.mean_step * std::max(of_weights, of_pushes));
}

Projection Relaxation::correct(const ProximalProblem& problem, double slack,
                               const Execution& execution) {
    Projection result = shift_components(problem, pool_, weights_, flows(), slack, execution);
    weights_ = result.weights;
    if (norm_multiplier_ > 0) result.eta = eta_;
    result.norm_multiplier = norm_multiplier_;
    return result;
}

}  // namespace uvdro
