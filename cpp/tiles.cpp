#include "tiles.hpp"

#include <cmath>
#include <numeric>

#include "simd/dispatch.hpp"

namespace uvdro {
namespace {

using simd::AlignedVector;
using simd::kStrip;

AlignedVector<double> pack(const Points& kind, Indices items) {
    const Index width = kind.points.cols;
    AlignedVector<double> strips(items.size() * width);
    for (Index c = 0; c < std::ssize(items); ++c) {
        const double* point = kind.points.row(items[c]);
        const Index first = (c - c % kStrip) * width + c % kStrip;
        for (Index k = 0; k < width; ++k) strips[first + k * kStrip] = point[k];
    }
    return strips;
}

AlignedVector<double> pack(const SparsePoints& kind, Indices items) {
    AlignedVector<double> norms;
    for (const Index item : items) norms.push_back(kind.norm(item));
    return norms;
}

AlignedVector<double> pack(const Table&, Indices) { return {}; }

AlignedVector<double> pack(const Labels& kind, Indices items) {
    AlignedVector<double> radii;
    for (const Index item : items) radii.push_back(kind.radii[item]);
    return radii;
}

void look_up_padded(const Term& term, Indices rows, std::span<Index> items) {
    for (std::size_t k = 0; k < items.size(); ++k) {
        items[k] = term.item_of_row[rows[std::min(k, rows.size() - 1)]];
    }
}

}  // namespace

std::vector<Index> index_range(Index first, Index last) {
    std::vector<Index> range(last - first);
    std::iota(range.begin(), range.end(), first);
    return range;
}

Panels::Panels(const Distances& distances, Indices columns)
    : distances_(distances), count_(ceil_div(std::ssize(columns), kTileCols)) {
    for (const Term& term : distances.terms) {
        Packed& packed = terms_.emplace_back();
        packed.items.resize(count_ * kTileCols);
        look_up_padded(term, columns, packed.items);
        packed.values =
            std::visit([&](const auto& kind) { return pack(kind, packed.items); }, term.items);
    }
}

Tiler::Tiler(const Panels& panels) : panels_(panels), rows_(panels.terms_.size()), tile_{} {}

void Tiler::set_rows(Indices rows) {
    for (std::size_t t = 0; t < rows_.size(); ++t) {
        const Term& term = panels_.distances_.terms[t];
        look_up_padded(term, rows, rows_[t].items);
        if (const auto* points = std::get_if<SparsePoints>(&term.items)) spread(*points, rows_[t]);
    }
}

void Tiler::spread(const SparsePoints& points, Rows& rows) {
    rows.slot_of_feature.resize(points.width, -1);
    for (const Index feature : rows.used_features) rows.slot_of_feature[feature] = -1;
    rows.used_features.clear();
    rows.block.clear();
    for (int r = 0; r < kTileRows; ++r) {
        const Index item = rows.items[r];
        rows.norms[r] = points.norm(item);
        for (Index p = points.starts[item]; p < points.starts[item + 1]; ++p) {
            std::int32_t& slot = rows.slot_of_feature[points.features[p]];
            if (slot < 0) {
                slot = static_cast<std::int32_t>(rows.used_features.size());
                rows.used_features.push_back(points.features[p]);
                rows.block.resize(rows.block.size() + kTileRows);
            }
            rows.block[Index{slot} * kTileRows + r] = points.values[p];
        }
    }
}

void Tiler::add_term(std::size_t t, Index panel) {
    const Term& term = panels_.distances_.terms[t];
    const Panels::Packed& packed = panels_.terms_[t];
    const Index* items = packed.items.data() + panel * kTileCols;
    const double* values =
        packed.values.data() + std::ssize(packed.values) / panels_.count_ * panel;
    std::visit([&](const auto& kind) { add(kind, term.weight, rows_[t], items, values); },
               term.items);
}

void Tiler::compute(Index panel) {
    clear();
    for (std::size_t t = 0; t < rows_.size(); ++t) add_term(t, panel);
}

void Tiler::add(const Points& kind, double weight, const Rows& rows, const Index*,
                const double* strips) {
    std::array<const double*, kTileRows> points;
    for (int r = 0; r < kTileRows; ++r) points[r] = kind.points.row(rows.items[r]);
    simd::kernels().add_tile[kind.metric](points.data(), strips, kind.points.cols, weight,
                                          tile_.data());
}

void Tiler::add(const SparsePoints& kind, double weight, const Rows& rows, const Index* items,
                const double* norms) {
    shared_slots_.resize(rows.used_features.size() + 1);
    shared_values_.resize(shared_slots_.size());
    for (int c = 0; c < kTileCols; ++c) {
        Index shared = 0;
        for (Index p = kind.starts[items[c]]; p < kind.starts[items[c] + 1]; ++p) {
            const std::int32_t slot = rows.slot_of_feature[kind.features[p]];
            shared_slots_[shared] = slot;
            shared_values_[shared] = kind.values[p];
            shared += slot >= 0;
        }
        std::array<double, kTileRows> overlaps;
        simd::kernels().overlap[kind.metric](rows.block.data(), shared_slots_.data(),
                                             shared_values_.data(), shared, overlaps.data());
        for (int r = 0; r < kTileRows; ++r) {
            const double apart = rows.norms[r] + norms[c];
            double distance = apart - overlaps[r];
            if (distance < kCancellationGuard * apart) {
                distance = rows.items[r] == items[c] ? 0 : kind(rows.items[r], items[c]);
            } else if (kind.metric == simd::kEuclidean) {
                distance = std::sqrt(distance);
            }
            tile_[r * kTileCols + c] += weight * distance;
        }
    }
}

void Tiler::add(const Table& kind, double weight, const Rows& rows, const Index* items,
                const double*) {
    for (int r = 0; r < kTileRows; ++r) {
        const double* from = kind.table.row(rows.items[r]);
        for (int c = 0; c < kTileCols; ++c) tile_[r * kTileCols + c] += weight * from[items[c]];
    }
}

void Tiler::add(const Labels& kind, double weight, const Rows& rows, const Index* items,
                const double* radii) {
    std::array<double, kTileCols> labels;  // as doubles, which every vector unit can compare
    std::copy_n(items, kTileCols, labels.begin());
    for (int r = 0; r < kTileRows; ++r) {
        const double label = static_cast<double>(rows.items[r]), radius = kind.radii[rows.items[r]];
        for (int c = 0; c < kTileCols; ++c) {
            const double apart = weight * (radius + radii[c]);
            tile_[r * kTileCols + c] += label == labels[c] ? 0 : apart;
        }
    }
}

}  // namespace uvdro
