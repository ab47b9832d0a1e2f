#include "solver/screen.hpp"

#include <cmath>
#include <limits>
#include <optional>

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

/// The squared distance is |a|^2 + |b|^2 - 2ab. Its partial sums are at most 2 (|a|^2 + |b|^2), so
/// each of them adds an error of at most epsilon (|a|^2 + |b|^2), which comes off the norms.
std::optional<RoughTerm> rough_points(const Term& term, const Points& kind, Index n_terms) {
    const Index width = kind.points.cols;
    if (kind.metric == simd::kManhattan || width > kWidest) return {};
    const bool is_squared = kind.metric == simd::kSquaredEuclidean;
    const double scale = is_squared ? std::sqrt(term.weight) : term.weight;
    const auto n_roundings = static_cast<double>(width + 10 + n_terms);

    std::vector<double> center(width);
    for (const Index item : term.item_of_row) {
        for (Index k = 0; k < width; ++k) center[k] += kind.points.row(item)[k];
    }
    for (double& sum : center) sum /= static_cast<double>(term.item_of_row.size());

    RoughTerm rough{is_squared ? simd::kScreenSquares : simd::kScreenRoots, width,
                    std::vector<float>(term.item_of_row.size() * (1 + width)), &term};
    for (float* values = rough.values.data(); const Index item : term.item_of_row) {
        double norm = 0;
        for (Index k = 0; k < width; ++k) {
            const double x = scale * (kind.points.row(item)[k] - center[k]);
            if (!(std::abs(x) < kLargest)) return {};
            values[1 + k] = narrow(x);
            norm += values[1 + k] == 0 ? 0 : x * x;
        }
        if (!(norm < kLargest)) return {};
        values[0] = narrow(norm * (1 - n_roundings * kEpsilon));
        values += 1 + width;
    }
    return rough;
}

/// Labels that float32 cannot tell apart count as equal, which is safe.
std::optional<RoughTerm> rough_labels(const Term& term, const Labels& kind, Index n_terms) {
    const auto n_roundings = static_cast<double>(4 + n_terms);
    RoughTerm rough{simd::kScreenLabels, 1, {}, &term};
    for (const Index label : term.item_of_row) {
        const double radius = term.weight * kind.radii[label] * (1 - n_roundings * kEpsilon);
        if (!(radius < kLargest)) return {};
        rough.values.insert(rough.values.end(), {narrow(radius), static_cast<float>(label)});
    }
    return rough;
}

/// Whether each run of `length` rows has a single label.
std::vector<bool> uniform_runs(Indices labels, Indices rows, Index length) {
    std::vector<bool> uniform(ceil_div(std::ssize(rows), length), true);
    for (Index k = 0; k < std::ssize(rows); ++k) {
        if (labels[rows[k]] != labels[rows[k - k % length]]) uniform[k / length] = false;
    }
    return uniform;
}

}  // namespace

std::vector<RoughTerm> rough_terms(const Distances& costs) {
    std::vector<RoughTerm> found;
    for (const Term& term : costs.terms) {
        std::optional<RoughTerm> rough;
        if (const auto* labels = std::get_if<Labels>(&term.items)) {
            rough = rough_labels(term, *labels, std::ssize(costs.terms));
        } else if (const auto* points = std::get_if<Points>(&term.items)) {
            rough = rough_points(term, *points, std::ssize(costs.terms));
        }
        if (rough) found.push_back(std::move(*rough));
    }
    return found;
}

Screen::Screen(const Distances& costs, std::span<const RoughTerm> terms, Indices rows,
               Indices columns, Values weights) {
    double largest = 1;
    for (const double weight : weights) largest = std::max(largest, std::abs(weight));
    if (largest > kLargest) return;
    // For rounding the two weights, their difference and each subtraction, and for what `narrow`
    // drops. The terms allow for their own relative errors.
    const double error = static_cast<double>(costs.terms.size() + 4) * kEpsilon / 2;
    const auto margin = [&](double weight) { return error * (std::abs(weight) + 0.1); };
    for (Index k = 0; k < padded_size(rows, kTileRows); ++k) {
        const double weight = weights[padded_at(rows, k)];
        row_weights_.push_back(narrow(weight + margin(weight)));
    }
    for (Index k = 0; k < padded_size(columns, kTileCols); ++k) {
        const double weight = weights[padded_at(columns, k)];
        column_weights_.push_back(narrow(weight - margin(weight)));
    }
    for (std::size_t k = 0; k < row_weights_.size(); k += kTileRows) {
        heaviest_.push_back(std::ranges::max(std::span(row_weights_).subspan(k, kTileRows)));
    }
    for (std::size_t k = 0; k < column_weights_.size(); k += kTileCols) {
        lightest_.push_back(std::ranges::min(std::span(column_weights_).subspan(k, kTileCols)));
    }
    for (const RoughTerm& term : terms) terms_.push_back(pack(term, rows, columns));
}

Screen::Packed Screen::pack(const RoughTerm& term, Indices rows, Indices columns) {
    const bool is_labels = term.kind == simd::kScreenLabels;
    const Index size = 1 + term.width;
    const Index n_rows = padded_size(rows, kTileRows), n_columns = padded_size(columns, kTileCols);
    Packed packed{term.kind, term.width, {}, {}, {}, {}};
    packed.rows.resize(n_rows * size);
    packed.columns.resize(n_columns * size);
    const float row_factor = is_labels ? 1 : -2;
    for (Index r = 0; r < n_rows; ++r) {
        const float* values = &term.values[padded_at(rows, r) * size];
        float* row = &packed.rows[r * size];
        row[0] = values[0];
        for (Index k = 1; k < size; ++k) row[k] = row_factor * values[k];
    }
    for (Index c = 0; c < n_columns; ++c) {
        const float* values = &term.values[padded_at(columns, c) * size];
        float* column = &packed.columns[(c - c % kTileCols) * size + c % kTileCols];
        for (Index k = 0; k < size; ++k) column[k * kTileCols] = values[k];
    }
    if (is_labels) {
        packed.block_is_uniform = uniform_runs(term.exact->item_of_row, rows, kTileRows);
        packed.panel_is_uniform = uniform_runs(term.exact->item_of_row, columns, kTileCols);
    }
    return packed;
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
    return {cost, heaviest_[block] - lightest_[panel] - cost};
}

int Screen::mark(Index block, Index panel, const Overview& overview, const float* row_floors,
                 const float* col_floors, int few, Tile& tile) const {
    if (terms_.empty()) return kTileSize;
    const simd::Kernels& kernels = simd::kernels();
    simd::ScreenTile view{tile.bounds.data(), &row_weights_[block * kTileRows],
                          &column_weights_[panel * kTileCols], overview.common_cost, false};
    int n_cells = kTileSize;
    for (tile.n_terms = 0; tile.n_terms < terms_.size() && n_cells > few;) {
        const Packed& term = terms_[tile.n_terms++];
        if (term.is_uniform(block, panel)) continue;
        const Index size = 1 + term.width;
        kernels.screen[term.kind](&term.rows[block * kTileRows * size],
                                  &term.columns[panel * kTileCols * size], term.width, view);
        view.is_started = true;
        n_cells = kernels.mark(tile.bounds.data(), row_floors, col_floors, tile.marks.data());
    }
    return n_cells;
}

float Screen::bound(Index block, Index panel, const Tile& tile, int cell) const {
    float bound = tile.bounds[cell];
    for (const Packed& term : std::span(terms_).subspan(tile.n_terms)) {
        if (term.kind == simd::kScreenLabels) continue;
        const Index size = 1 + term.width;
        const float* row = &term.rows[(block * kTileRows + cell / kTileCols) * size];
        const float* column = &term.columns[panel * kTileCols * size + cell % kTileCols];
        float sum = row[0] + column[0];
        for (Index k = 1; k < size; ++k) sum += row[k] * column[k * kTileCols];
        bound -= term.kind == simd::kScreenRoots ? std::sqrt(std::max(sum, 0.0f)) : sum;
    }
    return bound;
}

float Screen::round_down(double floor) {
    if (floor < -kLargest) return -kInfinity;
    floor = std::min(floor, kLargest);
    return static_cast<float>(floor - kEpsilon * std::abs(floor) - kSmallest);
}

}  // namespace uvdro
