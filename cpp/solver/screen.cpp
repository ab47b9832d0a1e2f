#include "solver/screen.hpp"

#include <cmath>
#include <limits>

#include "simd/dispatch.hpp"

namespace uvdro {
namespace {

constexpr double kEpsilon = std::numeric_limits<float>::epsilon();
constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Products of numbers in this range neither overflow nor become subnormal, which is slow.
constexpr double kSmallest = 1e-15, kLargest = 1e15;
constexpr Index kWidest = 100'000;

float narrow(double x) { return std::abs(x) < kSmallest ? 0 : static_cast<float>(x); }

/// The last row fills up the last block or panel.
Index padded_at(Indices rows, Index k) { return rows[std::min(k, std::ssize(rows) - 1)]; }
Index padded_size(Indices rows, Index step) { return ceil_div(std::ssize(rows), step) * step; }

}  // namespace

Screen::Screen(const Distances& costs, Indices rows, Indices columns, Values weights)
    : n_cost_terms_(std::ssize(costs.terms)), rows_(rows), columns_(columns) {
    double largest = 1;
    for (const double weight : weights) largest = std::max(largest, std::abs(weight));
    if (largest > kLargest) return;
    // For rounding the two weights, their difference and each subtraction, and for what `narrow`
    // drops. The terms allow for their own relative errors.
    const double margin = static_cast<double>(n_cost_terms_ + 4) * kEpsilon * largest;
    for (Index k = 0; k < padded_size(rows, kTileRows); ++k) {
        row_weights_.push_back(narrow(weights[padded_at(rows, k)] + margin));
    }
    for (Index k = 0; k < padded_size(columns, kTileCols); ++k) {
        column_weights_.push_back(narrow(weights[padded_at(columns, k)]));
    }
    for (const Term& term : costs.terms) {
        if (const auto* labels = std::get_if<Labels>(&term.items)) add_labels(term, *labels);
        if (const auto* points = std::get_if<Points>(&term.items)) add_points(term, *points);
    }
}

/// describe(row, values) fills in 1 + width values, or returns false to leave the term out.
template <class Describe>
bool Screen::add(simd::ScreenKind kind, Index width, double row_factor, Describe describe) {
    const Index size = 1 + width;
    Packed packed{kind,
                  width,
                  std::vector<float>(row_weights_.size() * size),
                  std::vector<float>(column_weights_.size() * size),
                  {},
                  {}};
    std::vector<double> values(size);
    for (Index r = 0; r < std::ssize(row_weights_); ++r) {
        if (!describe(padded_at(rows_, r), values)) return false;
        float* row = &packed.rows[r * size];
        for (Index k = 0; k < size; ++k) row[k] = narrow(k ? row_factor * values[k] : values[k]);
    }
    for (Index c = 0; c < std::ssize(column_weights_); ++c) {
        if (!describe(padded_at(columns_, c), values)) return false;
        float* column = &packed.columns[(c - c % kTileCols) * size + c % kTileCols];
        for (Index k = 0; k < size; ++k) column[k * kTileCols] = narrow(values[k]);
    }
    terms_.push_back(std::move(packed));
    return true;
}

/// The squared distance is |a|^2 + |b|^2 - 2ab. Its partial sums are at most 2 (|a|^2 + |b|^2), so
/// each of them adds an error of at most epsilon (|a|^2 + |b|^2), which comes off the norms.
void Screen::add_points(const Term& term, const Points& kind) {
    const Index width = kind.points.cols;
    if (kind.metric == simd::kManhattan || width > kWidest) return;
    const bool is_squared = kind.metric == simd::kSquaredEuclidean;
    const double scale = is_squared ? std::sqrt(term.weight) : term.weight;
    const auto n_roundings = static_cast<double>(width + 10 + n_cost_terms_);

    std::vector<double> center(width);
    for (const Index row : rows_) {
        const double* point = kind.points.row(term.item_of_row[row]);
        for (Index k = 0; k < width; ++k) center[k] += point[k];
    }
    for (double& sum : center) sum /= static_cast<double>(rows_.size());

    add(is_squared ? simd::kScreenSquares : simd::kScreenRoots, width, -2,
        [&](Index row, std::vector<double>& values) {
            const double* point = kind.points.row(term.item_of_row[row]);
            double norm = 0;
            for (Index k = 0; k < width; ++k) {
                const double x = scale * (point[k] - center[k]);
                values[1 + k] = std::abs(x) < kSmallest ? 0 : x;
                norm += values[1 + k] * values[1 + k];
            }
            values[0] = norm * (1 - n_roundings * kEpsilon);
            return norm < kLargest;
        });
}

/// Labels that float32 cannot tell apart count as equal, which is safe.
void Screen::add_labels(const Term& term, const Labels& kind) {
    const auto n_roundings = static_cast<double>(4 + n_cost_terms_);
    const bool added = add(simd::kScreenLabels, 1, 1, [&](Index row, std::vector<double>& values) {
        const Index label = term.item_of_row[row];
        values = {term.weight * kind.radii[label] * (1 - n_roundings * kEpsilon),
                  static_cast<double>(label)};
        return values[0] < kLargest;
    });
    if (!added) return;
    const auto uniform_runs = [&](Indices rows, Index length) {
        std::vector<bool> uniform(ceil_div(std::ssize(rows), length), true);
        for (Index k = 0; k < std::ssize(rows); ++k) {
            const Index first = rows[k - k % length];
            if (term.item_of_row[rows[k]] != term.item_of_row[first]) uniform[k / length] = false;
        }
        return uniform;
    };
    terms_.back().block_is_uniform = uniform_runs(rows_, kTileRows);
    terms_.back().panel_is_uniform = uniform_runs(columns_, kTileCols);
}

Screen::Overview Screen::overview(Index block, Index panel) const {
    if (row_weights_.empty()) return {0, kInfinity};
    float cost = 0;
    for (const Packed& term : terms_) {
        if (!term.is_uniform(block, panel)) continue;
        const float* row = &term.rows[block * kTileRows * 2];
        const float* column = &term.columns[panel * kTileCols * 2];
        if (row[1] != column[kTileCols]) cost += row[0] + column[0];
    }
    const float heaviest = row_weights_[(block + 1) * kTileRows - 1];
    return {cost, heaviest - column_weights_[panel * kTileCols] - cost};
}

int Screen::mark(Index block, Index panel, const Overview& overview, const float* row_floors,
                 const float* col_floors, int few, Tile& bounds, Marks& marks) const {
    if (terms_.empty()) return kTileSize;
    const simd::Kernels& kernels = simd::kernels();
    simd::ScreenTile tile{bounds.data(), &row_weights_[block * kTileRows],
                          &column_weights_[panel * kTileCols], overview.common_cost, false};
    int n_cells = kTileSize;
    for (const Packed& term : terms_) {
        if (term.is_uniform(block, panel)) continue;
        const Index size = 1 + term.width;
        kernels.screen[term.kind](&term.rows[block * kTileRows * size],
                                  &term.columns[panel * kTileCols * size], term.width, tile);
        tile.is_started = true;
        n_cells = kernels.mark(bounds.data(), row_floors, col_floors, marks.data());
        if (n_cells <= few) break;
    }
    return n_cells;
}

float Screen::round_down(double floor) {
    if (floor < -kLargest) return -kInfinity;
    floor = std::min(floor, kLargest);
    return static_cast<float>(floor - kEpsilon * std::abs(floor) - kSmallest);
}

}  // namespace uvdro
