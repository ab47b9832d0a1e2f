#include "solver/pricing.hpp"

#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>
#include <random>

#include "simd/dispatch.hpp"
#include "solver/screen.hpp"
#include "tiles.hpp"

namespace uvdro {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// With this few of a tile's pairs still in the running, the other terms are cheaper pair by pair.
constexpr int kFewPairs = kTileSize / 32;
/// The same for the screen, whose terms cost less; and how many it may leave before exact tiles
/// pay.
constexpr int kFewScreened = 16, kManyScreened = kTileSize / 8;
constexpr Index kBlockSizes[] = {16, 128, 1024};
constexpr double kMargin = 1e-11;
constexpr Index kRowsAThread = 256;
constexpr int kNeighbours = 2;

struct Nominee {
    double excess = -kInfinity;
    Node other = kNone;
    std::uint32_t lot = 0;  // breaks ties, differently for each row, so that no row becomes a hub

    bool beats(const Nominee& rival) const {
        return excess != rival.excess ? excess > rival.excess : lot > rival.lot;
    }
};

/// The best few nominees at each position of the sorted rows, best first.
class Shortlists {
  public:
    Shortlists(Index n, int length, double floor)
        : length_(length),
          nominees_(n * length),
          floors_(ceil_div(n, kTileCols) * kTileCols, kInfinity),
          rough_floors_(floors_.size()) {
        std::fill_n(floors_.begin(), n, floor);
        for (Index k = 0; k < std::ssize(floors_); ++k) publish(k);
    }

    /// What a newcomer has to reach, less a margin for the rounding of a tile.
    const double* floors(Index position) const { return &floors_[position]; }
    /// No higher than the floor. Any thread may read it, and a stale one only lets more pairs
    /// through.
    float rough_floor(Index position) const {
        return rough_floors_[position].load(std::memory_order_relaxed);
    }
    template <class T, int count>
    std::array<T, count> rough_floors(Index first) const {
        std::array<T, count> copy;
        for (int k = 0; k < count; ++k) copy[k] = rough_floor(first + k);
        return copy;
    }
    std::span<const Nominee> at(Index position) const {
        return std::span(nominees_).subspan(position * length_, length_);
    }

    void offer(Index position, Index other, double excess) {
        if (excess < floors_[position]) return;
        const auto lot = static_cast<std::uint32_t>(other - position) * 2654435761u;
        const Nominee nominee{excess, static_cast<Node>(other), lot};
        Nominee* list = &nominees_[position * length_];
        int k = length_ - 1;
        if (!nominee.beats(list[k])) return;
        for (; k > 0 && nominee.beats(list[k - 1]); --k) list[k] = list[k - 1];
        list[k] = nominee;
        const double last = list[length_ - 1].excess;
        floors_[position] = std::max(floors_[position], last - kMargin * (1 + std::abs(last)));
        publish(position);
    }

  private:
    void publish(Index position) {
        rough_floors_[position].store(Screen::round_down(floors_[position]),
                                      std::memory_order_relaxed);
    }

    int length_;
    std::vector<Nominee> nominees_;
    std::vector<double> floors_;
    std::vector<std::atomic<float>> rough_floors_;
};

/// Some of the rows in order of weight.
struct Sorted {
    Sorted(Indices unsorted, Values all_weights) : rows(unsorted.begin(), unsorted.end()) {
        std::ranges::stable_sort(rows, {}, [&](Index i) { return all_weights[i]; });
        for (const Index i : rows) weights.push_back(all_weights[i]);
        weights.resize(ceil_div(size(), kTileCols) * kTileCols, weights.back());
    }
    Index size() const { return std::ssize(rows); }

    std::vector<Index> rows;
    std::vector<double> weights;  // padded to whole tiles
};

/// A tile is skipped if its weights are too close to matter, and is otherwise screened in float32.
/// Exact tiles are computed only where that leaves many pairs.
class Scan {
  public:
    Scan(const Distances& costs, Indices targets, Values weights, double floor, int per_row)
        : costs_(costs),
          sources_(index_range(0, costs.size), weights),
          targets_(targets, weights),
          screen_(costs, sources_.rows, targets_.rows, weights),
          panels_(costs, targets_.rows),
          outgoing_(sources_.size(), per_row, floor),
          incoming_(targets_.size(), per_row, floor),
          panel_locks_(panels_.count()) {}

    void run(const Execution& execution) {
        const Index n_blocks = ceil_div(sources_.size(), kTileRows);
        parallel_workers(n_blocks, execution.within(sources_.size() / kRowsAThread), [&] {
            return [&, tiler = Tiler(panels_)](Index task) mutable {
                const Index block = n_blocks - 1 - task;  // heavy rows raise the floors fastest
                tiler.set_rows(row_block(sources_.rows, block));
                for (Index panel = 0; panel < panels_.count(); ++panel) {
                    if (!screen_tile(block, panel)) scan_tile(tiler, block * kTileRows, panel);
                }
            };
        });
    }

    std::vector<Edge> edges() const {
        std::vector<Edge> found;
        const auto add = [&](Index from, Index to) {
            const Index i = sources_.rows[from], j = targets_.rows[to];
            found.push_back({static_cast<Node>(i), static_cast<Node>(j), costs_(i, j)});
        };
        for (Index k = 0; k < sources_.size(); ++k) {
            for (const Nominee& nominee : outgoing_.at(k)) {
                if (nominee.other != kNone) add(k, nominee.other);
            }
        }
        for (Index k = 0; k < targets_.size(); ++k) {
            for (const Nominee& nominee : incoming_.at(k)) {
                if (nominee.other != kNone) add(nominee.other, k);
            }
        }
        return found;
    }

  private:
    /// Returns whether that dealt with the tile. Terms only add cost, so a pair that is out after
    /// some of them stays out.
    bool screen_tile(Index block, Index panel) {
        const Index top = block * kTileRows, left = panel * kTileCols;
        const auto col_floors = incoming_.rough_floors<float, kTileCols>(left);
        const auto row_floors = outgoing_.rough_floors<float, kTileRows>(top);
        const Screen::Overview overview = screen_.overview(block, panel);
        const float spread = overview.bound;
        int n_in_reach = 0;
        for (int r = 0; r < kTileRows; ++r) n_in_reach += !(spread < row_floors[r]);
        for (const float floor : col_floors) n_in_reach += !(spread < floor);
        if (n_in_reach == 0) return true;

        alignas(64) Screen::Tile bounds;
        Screen::Marks marks;
        const int n_cells = screen_.mark(block, panel, overview, row_floors.data(),
                                         col_floors.data(), kFewScreened, bounds, marks);
        if (n_cells == 0) return true;
        if (n_cells > (screen_.n_terms() == costs_.terms.size() ? kManyScreened : kFewPairs)) {
            return false;
        }
        for (int first = 0; first < kTileSize; first += 64) {
            for (std::uint64_t word = marks[first / 64]; word != 0; word &= word - 1) {
                const int cell = first + std::countr_zero(word);
                const Index from = top + cell / kTileCols, to = left + cell % kTileCols;
                if (could_enter(from, to, bounds[cell])) nominate(from, to, cost(from, to));
            }
        }
        return true;
    }

    void scan_tile(Tiler& tiler, Index top, Index panel) {
        const Index left = panel * kTileCols;
        const auto col_floors = incoming_.rough_floors<double, kTileCols>(left);
        std::array<int, kTileSize + 1> cells;
        const std::size_t n_terms = costs_.terms.size();
        std::size_t n_added = 0;
        int n_cells = 0;
        tiler.clear();
        do {
            if (n_added < n_terms) tiler.add_term(n_added++, panel);
            n_cells =
                simd::kernels().select(tiler.tile(), &sources_.weights[top], outgoing_.floors(top),
                                       &targets_.weights[left], col_floors.data(),
                                       n_added < n_terms ? kFewPairs : kTileSize, cells.data());
        } while (n_added < n_terms && n_cells > kFewPairs);
        if (n_cells == 0) return;

        // Tiles round differently from single pairs, and timing may decide which way a pair came.
        const bool is_only_way = n_terms == 1 && screen_.n_terms() == 0;
        for (const int cell : std::span(cells).first(n_cells)) {
            const Index from = top + cell / kTileCols, to = left + cell % kTileCols;
            const double so_far = tiler.tile()[cell];
            if (could_enter(from, to, difference(from, to) - so_far)) {
                nominate(from, to, is_only_way ? so_far : cost(from, to));
            }
        }
    }

    double difference(Index from, Index to) const {
        return sources_.weights[from] - targets_.weights[to];
    }
    double cost(Index from, Index to) const {
        return costs_(sources_.rows[from], targets_.rows[to]);
    }

    bool could_enter(Index from, Index to, double bound) const {
        return from < sources_.size() && to < targets_.size() &&
               sources_.rows[from] != targets_.rows[to] &&
               !(bound < std::min<double>(*outgoing_.floors(from), incoming_.rough_floor(to)));
    }

    void nominate(Index from, Index to, double exact_cost) {
        const double excess = difference(from, to) - exact_cost;
        outgoing_.offer(from, to, excess);
        if (excess < incoming_.rough_floor(to)) return;
        const std::lock_guard lock(panel_locks_[to / kTileCols]);
        incoming_.offer(to, from, excess);
    }

    const Distances& costs_;
    const Sorted sources_, targets_;
    const Screen screen_;
    const Panels panels_;
    Shortlists outgoing_, incoming_;
    std::vector<std::mutex> panel_locks_;  // each guards its columns' part of `incoming_`
};

/// Edges both ways between each of the rows and the nearest few of the others.
std::vector<Edge> nearest_within(const Distances& costs, Indices rows) {
    Shortlists nearest(std::ssize(rows), kNeighbours, -kInfinity);
    for_each_run(costs, rows, rows, false, {}, [&](Index r, Index first, Values run) {
        for (Index c = 0; c < std::ssize(run); ++c) {
            if (-run[c] >= *nearest.floors(r) && first + c != r)
                nearest.offer(r, first + c, -run[c]);
        }
    });
    std::vector<Edge> found;
    for (Index r = 0; r < std::ssize(rows); ++r) {
        for (const Nominee& nominee : nearest.at(r)) {
            if (nominee.other == kNone) continue;
            const auto i = static_cast<Node>(rows[r]), j = static_cast<Node>(rows[nominee.other]);
            found.push_back({i, j, costs(i, j)});
            found.push_back({j, i, costs(j, i)});
        }
    }
    return found;
}

}  // namespace

std::vector<Edge> violated_edges(const Distances& costs, Indices targets, Values weights,
                                 double floor, int per_row, const Execution& execution) {
    Scan scan(costs, targets, weights, floor, per_row);
    scan.run(execution);
    return scan.edges();
}

std::vector<Edge> nearby_edges(const Distances& costs, const Execution& execution) {
    std::vector<Index> rows = index_range(0, costs.size);
    std::mt19937_64 random;
    std::vector<Edge> found;
    for (const Index size : kBlockSizes) {
        if (4 * size > costs.size) break;
        // Not std::shuffle, whose order differs between standard libraries.
        for (std::size_t k = 1; k < rows.size(); ++k) std::swap(rows[k], rows[random() % (k + 1)]);
        std::vector<std::vector<Edge>> blocks(ceil_div(costs.size, size));
        parallel_for(std::ssize(blocks), execution.within(costs.size / kRowsAThread), [&](Index b) {
            const Index length = std::min(size, costs.size - b * size);
            blocks[b] = nearest_within(costs, Indices(rows).subspan(b * size, length));
        });
        for (const auto& edges : blocks) found.insert(found.end(), edges.begin(), edges.end());
    }
    return found;
}

}  // namespace uvdro
