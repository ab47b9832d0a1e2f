// Equation 8 at a given plan B, and the AdaGrad step on B.
// No result depends on the number of threads.
#pragma once

#include <optional>

#include "distances.hpp"
#include "parallel.hpp"

namespace uvdro {

struct TailRisk {
    double value, eta;
};

/// sqrt(mean((residuals - eta)_+^2)) / alpha + eta, with means weighted by `shares`, at the given
/// eta or else at the best eta >= 0. weights * shares is a subgradient in the residuals.
/// Requires positive shares that sum to 1. O(n log n).
TailRisk tail_risk(Values residuals, Values shares, double alpha, std::optional<double> eta,
                   std::span<double> weights);

/// Returns the sum of distances * plan, and writes each row's outflow minus its inflow.
double plan_sums(const Distances& distances, MatrixView<const double> plan,
                 std::span<double> net_outflow, const Execution& execution);

struct AdagradSettings {
    double lipschitz, learning_rate, epsilon;
};

/// One projected AdaGrad step on `plan` and its summed squared gradients, which also gives what
/// `plan_sums` would give for the new plan, in the same pass over memory.
template <class T>
double adagrad_step(MatrixView<const T> distances, Values weights, AdagradSettings settings,
                    MatrixView<T> plan, MatrixView<T> squares, std::span<double> net_outflow,
                    const Execution& execution);

}  // namespace uvdro
