// Whole-matrix operations on distances. No result depends on the number of threads.
#pragma once

#include "distances.hpp"
#include "parallel.hpp"

namespace uvdro {

/// out(i, j) = distances(i, first_column + j).
void fill_distances(const Distances& distances, Index first_column, MatrixView<double> out,
                    const Execution& execution);

/// The sum of shares[i] * shares[j] * distances(i, j). Requires symmetric distances.
[[nodiscard]] double mean_distance(const Distances& distances, Values shares,
                                   const Execution& execution);

/// Turns dot products into distances in place. gram(i, j) is the product of points i and
/// first_column + j after some common shift, and `norms` are the shifted points' squared norms.
/// Requires a Euclidean or squared Euclidean metric. With first_column = 0 it reads only the upper
/// triangle, and the result is exactly symmetric.
void distances_from_gram(const Points& points, Values norms, Index first_column, double weight,
                         MatrixView<double> gram, const Execution& execution);

}  // namespace uvdro
