// Distances one cache-sized tile at a time, so that no n-by-n array has to exist.
// `Panels` packs the columns once; each thread's `Tiler` then crosses its rows with them.
#pragma once

#include <array>
#include <vector>

#include "distances.hpp"
#include "parallel.hpp"
#include "simd/aligned.hpp"

namespace uvdro {

using simd::kTileCols;
using simd::kTileRows;
using simd::kTileSize;

/// The columns of every term, in the given order. The last panel repeats the last column.
class Panels {
  public:
    Panels(const Distances& distances, Indices columns);

    Index count() const { return count_; }

  private:
    friend class Tiler;
    struct Packed {
        std::vector<Index> items;
        simd::AlignedVector<double> values;  // strips of points, norms of sparse points, or radii
    };

    const Distances& distances_;
    Index count_;
    std::vector<Packed> terms_;
};

class Tiler {
  public:
    explicit Tiler(const Panels& panels);

    /// Takes 1 to kTileRows rows. Missing ones repeat the last.
    void set_rows(Indices rows);
    void clear() { tile_.fill(0); }
    void add_term(std::size_t term, Index panel);
    /// The sum of all terms.
    void compute(Index panel);
    const double* tile() const { return tile_.data(); }

  private:
    struct Rows {
        std::array<Index, kTileRows> items;
        // Sparse rows are spread out as block[slot][row], a slot for each feature that they use.
        std::array<double, kTileRows> norms;
        std::vector<std::int32_t> slot_of_feature;
        std::vector<Index> used_features;
        std::vector<double> block;
    };

    static void spread(const SparsePoints& points, Rows& rows);
    void add(const Points&, double weight, const Rows&, const Index* items, const double* values);
    void add(const SparsePoints&, double weight, const Rows&, const Index* items, const double*);
    void add(const Table&, double weight, const Rows&, const Index* items, const double*);
    void add(const Labels&, double weight, const Rows&, const Index* items, const double*);

    const Panels& panels_;
    std::vector<Rows> rows_;
    std::vector<std::int32_t> shared_slots_;
    std::vector<double> shared_values_;
    alignas(64) std::array<double, kTileSize> tile_;
};

/// The rows of block number `block`.
inline Indices row_block(Indices rows, Index block) {
    const Index first = block * kTileRows;
    return rows.subspan(first, std::min<Index>(kTileRows, std::ssize(rows) - first));
}

std::vector<Index> index_range(Index first, Index last);

/// Calls visit(r, c, values) with runs of distances from rows[r] to columns[c], columns[c + 1], ...
/// One thread sees all of a row, left to right. `upper_only` skips the panels left of the diagonal.
template <class Visit>
void for_each_run(const Distances& distances, Indices rows, Indices columns, bool upper_only,
                  const Execution& execution, Visit visit) {
    const Panels panels(distances, columns);
    // Threads that first touch the same huge page of an output each clear it, so a task spans a
    // few.
    constexpr Index kCellsATask = 1 << 20, kTasksAThread = 8;
    const Index n_blocks = ceil_div(std::ssize(rows), kTileRows);
    const Index stride =
        std::max<Index>(1, std::min(kCellsATask / (kTileRows * (1 + std::ssize(columns))),
                                    n_blocks / (kTasksAThread * execution.n_threads)));
    const auto sweep = [&](Tiler& tiler, Index block) {
        const Indices own = row_block(rows, block);
        const Index first = block * kTileRows;
        tiler.set_rows(own);
        for (Index p = upper_only ? first / kTileCols : 0; p < panels.count(); ++p) {
            tiler.compute(p);
            const Index c = p * kTileCols;
            const auto width = std::min<std::size_t>(kTileCols, columns.size() - c);
            for (Index r = 0; r < std::ssize(own); ++r) {
                visit(first + r, c, Values(tiler.tile() + r * kTileCols, width));
            }
        }
    };
    parallel_workers(ceil_div(n_blocks, stride), execution, [&] {
        return [&, tiler = Tiler(panels)](Index task) mutable {
            const Index end = std::min(n_blocks, (task + 1) * stride);
            for (Index block = task * stride; block < end; ++block) sweep(tiler, block);
        };
    });
}

}  // namespace uvdro
