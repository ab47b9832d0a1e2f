// A float32 upper bound on weight[row] - weight[column] - cost, a tile at a time.
//
// It takes a quarter of the work of the exact value, and rules out nearly every pair. Each rounding
// error is allowed for on the safe side, so a pair that it rules out is truly out.
#pragma once

#include <array>
#include <vector>

#include "tiles.hpp"

namespace uvdro {

/// A term of the costs in float32, for all the scans of a fit.
struct RoughTerm {
    simd::ScreenKind kind;
    Index width;
    std::vector<float> values;  // 1 + width for each row; see `Kernels::screen`
    const Term* exact;
};

/// The terms that are labels or dense Euclidean points, unless their size is extreme.
std::vector<RoughTerm> rough_terms(const Distances& costs);

class Screen {
  public:
    /// What holds for a whole tile. Rows of like weight mostly have one label.
    struct Overview {
        float common_cost;  // of the terms with one label in the rows, and one in the columns
        float bound;
    };
    struct Tile {
        alignas(64) std::array<float, kTileSize> bounds;
        std::array<std::uint64_t, kTileSize / 64> marks;
        std::size_t n_terms;  // that the bounds allow for
    };

    Screen(const Distances& costs, std::span<const RoughTerm> terms, Indices rows, Indices columns,
           Values weights);

    std::size_t n_terms() const { return terms_.size(); }
    Overview overview(Index block, Index panel) const;
    /// Marks and counts the cells whose bounds reach the lower of their two floors. It leaves out
    /// the remaining terms once there are only `few`. With no term beyond the overview's, it counts
    /// every cell and marks none.
    int mark(Index block, Index panel, const Overview& overview, const float* row_floors,
             const float* col_floors, int few, Tile& tile) const;
    /// One cell's bound, with the points that `mark` left out.
    float bound(Index block, Index panel, const Tile& tile, int cell) const;

    /// A float32 that is no greater than `floor`.
    static float round_down(double floor);

  private:
    /// The layouts are those of `Kernels::screen`.
    struct Packed {
        simd::ScreenKind kind;
        Index width;
        simd::AlignedVector<float> rows, columns;
        std::vector<bool> block_is_uniform, panel_is_uniform;  // labels only

        bool is_uniform(Index block, Index panel) const {
            return kind == simd::kScreenLabels && block_is_uniform[block] &&
                   panel_is_uniform[panel];
        }
    };

    static Packed pack(const RoughTerm& term, Indices rows, Indices columns);

    simd::AlignedVector<float> row_weights_, column_weights_;
    std::vector<float> heaviest_, lightest_;  // of each block, and of each panel
    std::vector<Packed> terms_;
};

}  // namespace uvdro
