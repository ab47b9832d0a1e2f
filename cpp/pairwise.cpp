#include "pairwise.hpp"

#include <cmath>
#include <numeric>

#include "simd/dispatch.hpp"
#include "tiles.hpp"

namespace uvdro {
namespace {

/// Whether a distance costs more to compute than to copy across the diagonal.
bool is_dear(const Term& term) {
    constexpr Index kWide = 16;
    const auto* points = std::get_if<Points>(&term.items);
    return points ? points->points.cols >= kWide : std::holds_alternative<SparsePoints>(term.items);
}

}  // namespace

void fill_distances(const Distances& distances, Index first_column, MatrixView<double> out,
                    const Execution& execution) {
    const bool mirrors = first_column == 0 && out.rows == out.cols &&
                         std::ranges::any_of(distances.terms, is_dear) &&
                         std::ranges::none_of(distances.terms, [](const Term& term) {
                             return std::holds_alternative<Table>(term.items);
                         });
    for_each_run(distances, index_range(0, out.rows),
                 index_range(first_column, first_column + out.cols), mirrors, execution,
                 [&](Index i, Index j, Values run) {
                     std::ranges::copy(run, out.row(i) + j);
                     // Right of the diagonal, every tile has all its rows. This is its last.
                     if (!mirrors || j <= i || (i + 1) % kTileRows != 0) return;
                     for (Index column = j; column < j + std::ssize(run); ++column) {
                         for (Index row = i + 1 - kTileRows; row <= i; ++row) {
                             out.row(column)[row] = out.row(row)[column];
                         }
                     }
                 });
}

double mean_distance(const Distances& distances, Values shares, const Execution& execution) {
    const std::vector<Index> all = index_range(0, distances.size);
    std::vector<double> row_means(all.size());
    for_each_run(distances, all, all, true, execution, [&](Index i, Index j, Values run) {
        const double copies = j > i ? 2 : 1;  // the panel on the diagonal has no mirror image
        row_means[i] += copies * simd::kernels().dot(run.data(), &shares[j], std::ssize(run));
    });
    return std::inner_product(shares.begin(), shares.end(), row_means.begin(), 0.0);
}

void distances_from_gram(const Points& points, Values norms, Index first_column, double weight,
                         MatrixView<double> gram, const Execution& execution) {
    constexpr Index kBlock = 64;
    const bool symmetric = first_column == 0;
    const bool take_root = points.metric == simd::kEuclidean;
    parallel_for(ceil_div(gram.rows, kBlock), execution, [&](Index block) {
        const Index top = block * kBlock, bottom = std::min(top + kBlock, gram.rows);
        for (Index i = top; i < bottom; ++i) {
            double* row = gram.row(i);
            const Index left = symmetric ? i : 0;
            const double own_norm = norms[i];
            // Untrusted entries are marked first and mended after, so that this loop vectorises.
            for (Index j = left; j < gram.cols; ++j) {
                const double apart = own_norm + norms[first_column + j];
                const double squared = apart - 2 * row[j];
                const double distance = weight * (take_root ? std::sqrt(squared) : squared);
                row[j] = squared > kCancellationGuard * apart ? distance : -1;
            }
            for (Index j = left; j < gram.cols; ++j) {
                if (row[j] < 0) row[j] = weight * points(i, first_column + j);
            }
        }
        if (!symmetric) return;
        for (Index j = top; j < gram.cols; ++j) {
            for (Index i = top; i < std::min(bottom, j); ++i) gram.row(j)[i] = gram.row(i)[j];
        }
    });
}

}  // namespace uvdro
