// The innermost loops, as a table of functions for each instruction set.
#pragma once

#include <cstdint>

namespace uvdro::simd {

/// A tile is a row-major block of distances that stays in cache.
inline constexpr int kTileRows = 32;
inline constexpr int kTileCols = 128;
inline constexpr int kTileSize = kTileRows * kTileCols;
/// A panel holds a tile's column points in strips, each laid out [feature][kStrip].
inline constexpr int kStrip = 16;

enum Metric { kEuclidean, kSquaredEuclidean, kManhattan, kMetricCount };
enum ScreenKind { kScreenRoots, kScreenSquares, kScreenLabels, kScreenKindCount };

/// One row of the plan in an AdaGrad step.
template <class T>
struct AdagradRow {
    T* plan;
    T* squares;  // the running sum of squared gradients
    const T* distances;
    const T* weights;
    double* inflow;  // gains the updated row
    std::int64_t size;
    T own_weight, lipschitz, learning_rate, epsilon;
};

/// Until it is started, a tile stands for row_weights[r] - col_weights[c] - common_cost.
struct ScreenTile {
    float* bounds;
    const float *row_weights, *col_weights;
    float common_cost;
    bool is_started;
};

struct RowSums {
    double outflow, cost;
};

struct Kernels {
    /// tile += weight * distance(rows[r], column c of the panel), for a whole tile.
    void (*add_tile[kMetricCount])(const double* const* rows, const double* panel,
                                   std::int64_t width, double weight, double* tile);
    double (*distance[kMetricCount])(const double* a, const double* b, std::int64_t width);
    /// For one sparse column point, sums over the features that it shares with a tile's rows what
    /// the overlap takes off the sum of the two norms. `block` is [slot][kTileRows].
    void (*overlap[kMetricCount])(const double* block, const std::int32_t* slots,
                                  const double* values, std::int64_t count, double* sums);
    /// Lists the tile's cells where row_weights[r] - col_weights[c] - tile reaches the lower of the
    /// two floors. Gives up, returning more than `limit`, when there are more than that.
    int (*select)(const double* tile, const double* row_weights, const double* row_floors,
                  const double* col_weights, const double* col_floors, int limit, int* cells);
    /// Takes a term's costs off a tile. `rows` is [kTileRows][1 + width], and `panel` is
    /// [1 + width][kTileCols]. A point is its squared norm and its coordinates, times -2 in `rows`.
    /// A label is its radius and its number.
    void (*screen[kScreenKindCount])(const float* rows, const float* panel, std::int64_t width,
                                     ScreenTile tile);
    /// Sets a bit for each cell whose bound reaches the lower of its two floors, and counts them.
    int (*mark)(const float* bounds, const float* row_floors, const float* col_floors,
                std::uint64_t* marks);
    double (*dot)(const double* a, const double* b, std::int64_t size);
    RowSums (*adagrad_float)(const AdagradRow<float>&);
    RowSums (*adagrad_double)(const AdagradRow<double>&);
};

}  // namespace uvdro::simd
