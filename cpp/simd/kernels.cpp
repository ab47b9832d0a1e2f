// Compiled once for each UVDRO_TARGET. Nothing here may call an inline function that another file
// has too: the linker could keep this file's AVX copy of it for the whole program.
#include "simd/kernels.hpp"

#include "simd/lanes.hpp"

#ifdef _MSC_VER
#define UVDRO_SIMD(...)
#define UVDRO_UNROLL
#else
#define UVDRO_PRAGMA(text) _Pragma(#text)
#define UVDRO_SIMD(...) UVDRO_PRAGMA(omp simd __VA_ARGS__)
#define UVDRO_UNROLL UVDRO_PRAGMA(GCC unroll 16)  // so that an array of sums stays in registers
#endif

namespace uvdro::simd::UVDRO_TARGET {
namespace {

using std::int64_t;

// Enough rows at a time to keep eight vector accumulators busy.
#if defined(__AVX512F__)
constexpr int kRowsAtOnce = 4;
#elif defined(__AVX2__) || defined(__aarch64__)
constexpr int kRowsAtOnce = 2;
#else
constexpr int kRowsAtOnce = 1;
#endif

constexpr int kFlowRun = 64;  // entries of a plan that AdaGrad skips or moves together

template <Metric metric, class T>
T penalty(T difference) {
    return metric == kManhattan ? magnitude(difference) : difference * difference;
}

template <Metric metric, class T>
T finish(T sum) {
    return metric == kEuclidean ? root(sum) : sum;
}

// Differences, not the expansion in dot products: near-duplicates keep all their digits.
template <Metric metric>
void add_tile(const double* const* rows, const double* panel, int64_t width, double weight,
              double* tile) {
    constexpr int kVectors = kStrip / kDoubles;
    for (int col = 0; col < kTileCols; col += kStrip) {
        const double* strip = panel + col * width;
        for (int row = 0; row < kTileRows; row += kRowsAtOnce) {
            Doubles sums[kRowsAtOnce][kVectors] = {};
            for (int64_t k = 0; k < width; ++k) {
                for (int r = 0; r < kRowsAtOnce; ++r) {
                    const double x = rows[row + r][k];
                    for (int v = 0; v < kVectors; ++v) {
                        sums[r][v] += penalty<metric>(x - load(strip + k * kStrip + v * kDoubles));
                    }
                }
            }
            UVDRO_UNROLL
            for (int r = 0; r < kRowsAtOnce; ++r) {
                UVDRO_UNROLL
                for (int v = 0; v < kVectors; ++v) {
                    double* out = tile + (row + r) * kTileCols + col + v * kDoubles;
                    store(out, load(out) + weight * finish<metric>(sums[r][v]));
                }
            }
        }
    }
}

template <Metric metric>
double distance(const double* a, const double* b, int64_t width) {
    double sum = 0;
    int64_t k = 0;
    if (width >= kDoubles) {
        Doubles sums = {};
        for (; k + kDoubles <= width; k += kDoubles) {
            sums += penalty<metric>(load(a + k) - load(b + k));
        }
        sum = total(sums);
    }
    for (; k < width; ++k) sum += penalty<metric>(a[k] - b[k]);
    return finish<metric>(sum);
}

template <Metric metric>
void overlap(const double* block, const std::int32_t* slots, const double* values, int64_t count,
             double* out) {
    double sums[kTileRows] = {};
    for (int64_t k = 0; k < count; ++k) {
        const double* a = block + int64_t{slots[k]} * kTileRows;
        const double b = values[k];
        UVDRO_SIMD()
        for (int r = 0; r < kTileRows; ++r) {
            sums[r] +=
                metric == kManhattan ? (fabs(a[r]) + fabs(b)) - fabs(a[r] - b) : a[r] * (2 * b);
        }
    }
    for (int r = 0; r < kTileRows; ++r) out[r] = sums[r];
}

int select(const double* tile, const double* row_weights, const double* row_floors,
           const double* col_weights, const double* col_floors, int limit, int* cells) {
    int count = 0;
    for (int r = 0; r < kTileRows && count <= limit; ++r) {
        const double* costs = tile + r * kTileCols;
        const double weight = row_weights[r], row_floor = row_floors[r];
        int64_t reached[kTileCols], any = 0;
        UVDRO_SIMD(reduction(| : any))
        for (int c = 0; c < kTileCols; ++c) {
            const double lower = col_floors[c] < row_floor ? col_floors[c] : row_floor;
            reached[c] = weight - col_weights[c] - costs[c] >= lower ? 1 : 0;
            any |= reached[c];
        }
        if (any == 0) continue;
        for (int c = 0; c < kTileCols; c += 4) {
            if ((reached[c] | reached[c + 1] | reached[c + 2] | reached[c + 3]) == 0) continue;
            for (int k = c; k < c + 4; ++k) {
                cells[count] = r * kTileCols + k;
                count += static_cast<int>(reached[k]);
            }
        }
    }
    return count;
}

/// The bounds so far, at a cell and those after it.
Floats bounds_at(const ScreenTile& tile, int r, int c) {
    if (tile.is_started) return load(tile.bounds + r * kTileCols + c);
    return (tile.row_weights[r] - tile.common_cost) - load(tile.col_weights + c);
}

template <bool take_root>
void screen_points(const float* rows, const float* panel, int64_t width, const ScreenTile tile) {
    constexpr int kRows = 4, kVectors = kFloats == 16 ? 4 : 2;
    for (int col = 0; col < kTileCols; col += kVectors * kFloats) {
        for (int row = 0; row < kTileRows; row += kRows) {
            const float* points = rows + row * (1 + width);
            Floats sums[kRows][kVectors];
            UVDRO_UNROLL
            for (int r = 0; r < kRows; ++r) {
                for (int v = 0; v < kVectors; ++v) {
                    sums[r][v] = points[r * (1 + width)] + load(panel + col + v * kFloats);
                }
            }
            for (int64_t k = 1; k <= width; ++k) {
                const float* others = panel + k * kTileCols + col;
                for (int r = 0; r < kRows; ++r) {
                    const float x = points[r * (1 + width) + k];
                    for (int v = 0; v < kVectors; ++v) sums[r][v] += x * load(others + v * kFloats);
                }
            }
            UVDRO_UNROLL
            for (int r = 0; r < kRows; ++r) {
                UVDRO_UNROLL
                for (int v = 0; v < kVectors; ++v) {
                    const int c = col + v * kFloats;
                    const Floats sum = sums[r][v];
                    const Floats cost = take_root ? root(sum > 0 ? sum : Floats{}) : sum;
                    store(tile.bounds + (row + r) * kTileCols + c,
                          bounds_at(tile, row + r, c) - cost);
                }
            }
        }
    }
}

void screen_labels(const float* rows, const float* panel, int64_t, const ScreenTile tile) {
    for (int r = 0; r < kTileRows; ++r) {
        const float radius = rows[2 * r], label = rows[2 * r + 1];
        for (int c = 0; c < kTileCols; c += kFloats) {
            const Floats apart = radius + load(panel + c);
            const Floats cost = load(panel + kTileCols + c) == label ? Floats{} : apart;
            store(tile.bounds + r * kTileCols + c, bounds_at(tile, r, c) - cost);
        }
    }
}

int mark(const float* bounds, const float* row_floors, const float* col_floors,
         std::uint64_t* marks) {
    int count = 0;
    for (int cell = 0; cell < kTileSize; cell += 64) {
        const Floats row_floor = repeat(row_floors[cell / kTileCols]);
        std::uint64_t word = 0;
        for (int k = 0; k < 64; k += kFloats) {
            const Floats col_floor = load(col_floors + cell % kTileCols + k);
            const Floats lower = col_floor < row_floor ? col_floor : row_floor;
            word |= std::uint64_t{not_below(load(bounds + cell + k), lower)} << k;
        }
        marks[cell / 64] = word;
        count += count_bits(word);
    }
    return count;
}

double dot(const double* a, const double* b, int64_t size) {
    double sum = 0;
    UVDRO_SIMD(reduction(+ : sum))
    for (int64_t k = 0; k < size; ++k) sum += a[k] * b[k];
    return sum;
}

template <class T>
RowSums adagrad(const AdagradRow<T>& arguments) {
    const AdagradRow<T> row = arguments;  // a copy that the stores below cannot alias
    const T per_row = T{1} / static_cast<T>(row.size);
    double outflows[kFlowRun] = {}, costs[kFlowRun] = {};
    for (int64_t start = 0; start < row.size; start += kFlowRun) {
        const int64_t size = row.size - start < kFlowRun ? row.size - start : kFlowRun;
        const T *distances = row.distances + start, *weights = row.weights + start;
        T *plan = row.plan + start, *squares = row.squares + start;
        T slopes[kFlowRun];
        int moves = 0;
        UVDRO_SIMD(reduction(| : moves))
        for (int64_t j = 0; j < size; ++j) {
            slopes[j] = (row.lipschitz * distances[j] - row.own_weight + weights[j]) * per_row;
            squares[j] += slopes[j] * slopes[j];
            moves |= (slopes[j] < 0) | (plan[j] != 0);
        }
        if (moves == 0) continue;  // most of a plan is zero, and is clipped back to zero
        UVDRO_SIMD()
        for (int64_t j = 0; j < size; ++j) {
            const T moved =
                plan[j] - row.learning_rate * slopes[j] / (root(squares[j]) + row.epsilon);
            const T flow = moved > 0 ? moved : 0;
            plan[j] = flow;
            row.inflow[start + j] += flow;
            outflows[j] += flow;
            costs[j] += flow * distances[j];
        }
    }
    double outflow = 0, cost = 0;
    UVDRO_SIMD(reduction(+ : outflow, cost))
    for (int j = 0; j < kFlowRun; ++j) {
        outflow += outflows[j];
        cost += costs[j];
    }
    return {outflow, cost};
}

}  // namespace

extern const Kernels kernels;
const Kernels kernels = {
    {add_tile<kEuclidean>, add_tile<kSquaredEuclidean>, add_tile<kManhattan>},
    {distance<kEuclidean>, distance<kSquaredEuclidean>, distance<kManhattan>},
    {overlap<kSquaredEuclidean>, overlap<kSquaredEuclidean>, overlap<kManhattan>},
    select,
    {screen_points<true>, screen_points<false>, screen_labels},
    mark,
    dot,
    adagrad<float>,
    adagrad<double>,
};

}  // namespace uvdro::simd::UVDRO_TARGET
