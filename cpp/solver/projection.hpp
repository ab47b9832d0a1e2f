// The proximal form of the robust risk, whose solution is a projection:
//
//     maximise   mean(w * losses) - mu / 2 * mean((w - center)^2)
//     subject to w >= 0,  mean(w) <= 1,  mean(w^2) <= 1 / alpha^2,  w[i] - w[j] <= costs(i, j)
//
// Means are weighted by the rows' shares, which are positive and sum to 1, and mu is positive.
#pragma once

#include <algorithm>
#include <vector>

#include "solver/forest.hpp"
#include "views.hpp"

namespace uvdro {

struct ProximalProblem {
    Values shares, losses, center;
    double mu, max_square;
};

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
    /// The multipliers of the bounds on the mean and on the mean square.
    double eta, norm_multiplier;
    /// False if the round limit came first. The flows are valid either way; the weights are not.
    bool converged;
};

/// A violation no larger than this is none.
inline double weight_rounding(Values weights) {
    return 1e-13 * std::max(1.0, std::ranges::max(weights));
}

}  // namespace uvdro
