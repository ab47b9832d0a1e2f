// Distances between rows, as a weighted sum of terms that are computed on demand.
#pragma once

#include <variant>
#include <vector>

#include "simd/kernels.hpp"
#include "views.hpp"

namespace uvdro {

using simd::Metric;

/// The expansion |a|^2 + |b|^2 - 2ab is trusted only where it keeps this share of |a|^2 + |b|^2.
/// Closer pairs are recomputed from their differences.
inline constexpr double kCancellationGuard = 1e-3;

// Each kind of term gives the distance between two of its items.

struct Points {
    MatrixView<const double> points;
    Metric metric;

    Index size() const { return points.rows; }
    double operator()(Index a, Index b) const;
};

/// Compressed rows, with increasing features in each.
struct SparsePoints {
    Indices starts, features;
    Values values;
    Index width;
    Metric metric;

    Index size() const { return std::ssize(starts) - 1; }
    double operator()(Index a, Index b) const;
    /// The distance from the origin, before any square root.
    double norm(Index a) const;
};

/// Need not be symmetric.
struct Table {
    MatrixView<const double> table;

    Index size() const { return table.rows; }
    double operator()(Index a, Index b) const { return table.row(a)[b]; }
};

/// Different labels are the sum of their radii apart.
struct Labels {
    Values radii;

    Index size() const { return std::ssize(radii); }
    double operator()(Index a, Index b) const { return a == b ? 0 : radii[a] + radii[b]; }
};

struct Term {
    std::variant<Points, SparsePoints, Table, Labels> items;
    Indices item_of_row;
    double weight;

    double operator()(Index i, Index j) const;
};

/// Does not own its arrays. A scan is fastest with the term that excludes most pairs first.
struct Distances {
    Index size = 0;
    std::vector<Term> terms;

    double operator()(Index i, Index j) const;
    /// A hint that a distance to this row will soon be asked for.
    void prefetch(Index row) const;
};

}  // namespace uvdro
