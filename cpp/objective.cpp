#include "objective.hpp"

#include <cmath>
#include <numeric>

#include "simd/dispatch.hpp"
#include "tiles.hpp"

namespace uvdro {
namespace {

/// Residuals this close to the largest, relative to it, are tied with it.
constexpr double kTie = 1e-13;

/// The objective is convex in eta, so the first stationary point that lies on its own piece,
/// coming down from the largest residual, is the minimiser.
double best_eta(Values residuals, Values shares, double alpha, double largest) {
    std::vector<std::pair<double, double>> tail;  // (depth below the largest, share)
    for (std::size_t i = 0; i < residuals.size(); ++i) {
        if (residuals[i] > 0) tail.emplace_back((largest - residuals[i]) / largest, shares[i]);
    }
    std::ranges::sort(tail);
    double mass = 0, mean = 0, scatter = 0;
    for (std::size_t k = 0; k < tail.size(); ++k) {
        const auto [depth, share] = tail[k];
        const double step = depth - mean;
        mass += share;
        mean += step * (share / mass);
        scatter += share * step * (depth - mean);
        if (mass <= alpha * alpha) continue;
        const double stationary = mean + alpha * std::sqrt(scatter / mass / (mass - alpha * alpha));
        if (stationary <= (k + 1 < tail.size() ? tail[k + 1].first : 1)) {
            return largest - largest * std::max(stationary, depth);
        }
    }
    return 0;
}

/// Fixed bands of rows, each with its own column sums, make the order of additions independent of
/// the threads. sweep(i, inflow) adds row i to `inflow` and returns its sums.
template <class Sweep>
double sweep_rows(Index n, std::span<double> net_outflow, const Execution& execution, Sweep sweep) {
    const Index band = std::clamp<Index>(n / 16, 32, 256);
    const Index n_bands = ceil_div(n, band);
    std::vector<double> inflows(n_bands * n), costs(n_bands);
    parallel_for(n_bands, execution, [&](Index b) {
        for (Index i = b * band; i < std::min(n, (b + 1) * band); ++i) {
            const simd::RowSums sums = sweep(i, &inflows[b * n]);
            net_outflow[i] = sums.outflow;
            costs[b] += sums.cost;
        }
    });
    for (Index b = 0; b < n_bands; ++b) {
        for (Index j = 0; j < n; ++j) net_outflow[j] -= inflows[b * n + j];
    }
    return std::accumulate(costs.begin(), costs.end(), 0.0);
}

}  // namespace

TailRisk tail_risk(Values residuals, Values shares, double alpha, std::optional<double> fixed_eta,
                   std::span<double> weights) {
    const std::size_t n = residuals.size();
    const double largest = std::ranges::max(residuals);
    const double eta = fixed_eta ? *fixed_eta : best_eta(residuals, shares, alpha, largest);
    std::ranges::fill(weights, 0);
    if (largest < eta || (fixed_eta && largest == eta)) return {eta, eta};

    double norm = 0;
    if (largest > eta) {
        // Scaled by the largest excess, so that the squares cannot overflow or vanish.
        for (std::size_t i = 0; i < n; ++i) {
            weights[i] = std::max(residuals[i] - eta, 0.0) / (largest - eta);
            norm += shares[i] * weights[i] * weights[i];
        }
        norm = std::sqrt(norm);
        for (double& weight : weights) weight /= alpha * norm;
    }
    if (!fixed_eta && largest > 0 && largest - eta <= kTie * largest) {
        // At the kink the formula is 0 / 0, but the risk still moves with the largest residuals.
        const double tied = largest - 2 * kTie * largest;
        double mass = 0;
        for (std::size_t i = 0; i < n; ++i) mass += residuals[i] >= tied ? shares[i] : 0;
        for (std::size_t i = 0; i < n; ++i) weights[i] = residuals[i] >= tied ? 1 / mass : 0;
    }
    return {(largest - eta) * norm / alpha + eta, eta};
}

double plan_sums(const Distances& distances, MatrixView<const double> plan,
                 std::span<double> net_outflow, const Execution& execution) {
    const std::vector<Index> all = index_range(0, distances.size);
    std::vector<double> costs(all.size());
    for_each_run(distances, all, all, false, execution, [&](Index i, Index j, Values run) {
        costs[i] += simd::kernels().dot(run.data(), plan.row(i) + j, std::ssize(run));
    });
    return sweep_rows(plan.rows, net_outflow, execution, [&](Index i, double* inflow) {
        const double* row = plan.row(i);
        for (Index j = 0; j < plan.cols; ++j) inflow[j] += row[j];
        return simd::RowSums{std::reduce(row, row + plan.cols), costs[i]};
    });
}

template <class T>
double adagrad_step(MatrixView<const T> distances, Values weights, AdagradSettings settings,
                    MatrixView<T> plan, MatrixView<T> squares, std::span<double> net_outflow,
                    const Execution& execution) {
    const std::vector<T> rounded(weights.begin(), weights.end());
    return sweep_rows(plan.rows, net_outflow, execution, [&](Index i, double* inflow) {
        const simd::AdagradRow<T> row{.plan = plan.row(i),
                                      .squares = squares.row(i),
                                      .distances = distances.row(i),
                                      .weights = rounded.data(),
                                      .inflow = inflow,
                                      .size = plan.cols,
                                      .own_weight = rounded[i],
                                      .lipschitz = static_cast<T>(settings.lipschitz),
                                      .learning_rate = static_cast<T>(settings.learning_rate),
                                      .epsilon = static_cast<T>(settings.epsilon)};
        if constexpr (std::is_same_v<T, float>) {
            return simd::kernels().adagrad_float(row);
        } else {
            return simd::kernels().adagrad_double(row);
        }
    });
}

template double adagrad_step(MatrixView<const float>, Values, AdagradSettings, MatrixView<float>,
                             MatrixView<float>, std::span<double>, const Execution&);
template double adagrad_step(MatrixView<const double>, Values, AdagradSettings, MatrixView<double>,
                             MatrixView<double>, std::span<double>, const Execution&);

}  // namespace uvdro
