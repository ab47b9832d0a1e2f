// A float32 upper bound on weight[row] - weight[column] - cost, a tile at a time.
//
// It takes a quarter of the work of the exact value, and rules out nearly every pair. Each rounding
// error is allowed for on the safe side, so a pair that it rules out is truly out.
#pragma once

#include <array>
#include <vector>

#include "tiles.hpp"

namespace uvdro {

class Screen {
  public:
    using Tile = std::array<float, kTileSize>;
    using Marks = std::array<std::uint64_t, kTileSize / 64>;
    /// What holds for a whole tile. Rows of like weight mostly have one label.
    struct Overview {
        float common_cost;  // of the terms with one label in the rows, and one in the columns
        float bound;
    };

    /// Uses the terms that are labels or dense Euclidean points, unless their size is extreme.
    Screen(const Distances& costs, Indices rows, Indices columns, Values weights);

    std::size_t n_terms() const { return terms_.size(); }
    /// Requires rows and columns in order of weight.
    Overview overview(Index block, Index panel) const;
    /// Marks and counts the cells whose bounds reach the lower of their two floors. It leaves out
    /// the remaining terms once there are only `few`. With no term beyond the overview's, it counts
    /// every cell and marks none.
    int mark(Index block, Index panel, const Overview& overview, const float* row_floors,
             const float* col_floors, int few, Tile& bounds, Marks& marks) const;

    /// A float32 that is no greater than `floor`.
    static float round_down(double floor);

  private:
    /// The layouts are those of `Kernels::screen`.
    struct Packed {
        simd::ScreenKind kind;
        Index width;
        std::vector<float> rows, columns;
        std::vector<bool> block_is_uniform, panel_is_uniform;  // labels only

        bool is_uniform(Index block, Index panel) const {
            return kind == simd::kScreenLabels && block_is_uniform[block] &&
                   panel_is_uniform[panel];
        }
    };

    template <class Describe>
    bool add(simd::ScreenKind kind, Index width, double row_factor, Describe describe);
    void add_points(const Term& term, const Points& points);
    void add_labels(const Term& term, const Labels& labels);

    Index n_cost_terms_;
    Indices rows_, columns_;
    std::vector<float> row_weights_, column_weights_;
    std::vector<Packed> terms_;
};

}  // namespace uvdro
