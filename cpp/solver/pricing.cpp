#include "solver/pricing.hpp"

#include <atomic>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <mutex>
#include <optional>
#include <random>
#include <utility>

#include "simd/dispatch.hpp"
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
/// The order of weight rules out half of the pairs, and more with labels. Another must do better.
constexpr int kSampledPairs = 1024, kFewInDoubt = kSampledPairs / 4;

struct Nominee {
    double excess = -kInfinity;
    Node other = kNone;
    std::uint32_t lot = 0;  // breaks ties, differently for each row, so that no row becomes a hub
    bool is_new = false;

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

    void offer(Index position, Index other, double excess, bool is_new = true) {
        if (excess < floors_[position]) return;
        const auto lot = static_cast<std::uint32_t>(other - position) * 2654435761u;
        const Nominee nominee{excess, static_cast<Node>(other), lot, is_new};
        Nominee* list = &nominees_[position * length_];
        int k = length_ - 1;
        if (!nominee.beats(list[k])) return;
        if (std::ranges::count(at(position), nominee.other, &Nominee::other) > 0) return;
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

/// Some of the rows in order of their keys.
struct Sorted {
    Sorted(Indices unsorted, Values all_keys, Values all_weights) {
        std::vector<std::pair<double, Index>> keyed;
        for (const Index i : unsorted) keyed.emplace_back(all_keys[i], i);
        std::ranges::sort(keyed);
        for (const auto& [key, i] : keyed) {
            rows.push_back(i);
            keys.push_back(key);
            weights.push_back(all_weights[i]);
        }
        for (auto* values : {&keys, &weights}) {
            values->resize(ceil_div(size(), kTileCols) * kTileCols, double{values->back()});
        }
    }
    Index size() const { return std::ssize(rows); }

    std::vector<Index> rows;
    std::vector<double> keys, weights;  // padded to whole tiles
};

struct Search {
    Values weights;
    Values source_keys, target_keys;  // no excess of interest is above their difference
    double floor;
    int per_row, stride;
};

/// A tile is skipped if its keys are too close to matter, and is otherwise screened in float32.
/// Exact tiles are computed only where that leaves many pairs.
class Scan {
  public:
    Scan(const Distances& costs, std::span<const RoughTerm> rough, Indices targets,
         const Search& search)
        : costs_(costs),
          search_(search),
          sources_(index_range(0, costs.size), search.source_keys, search.weights),
          targets_(targets, search.target_keys, search.weights),
          screen_(costs, rough, sources_.rows, targets_.rows, search.weights),
          outgoing_(sources_.size(), search.per_row, search.floor),
          incoming_(targets_.size(), search.per_row, search.floor),
          panel_locks_(ceil_div(targets_.size(), kTileCols)) {}

    /// Good nominees from the start raise the floors, and so spare most of the exact costs.
    void nominate_known(std::span<const Edge> known) {
        std::vector<Node> from(costs_.size), to(costs_.size, kNone);
        for (Node k = 0; k < sources_.size(); ++k) from[sources_.rows[k]] = k;
        for (Node k = 0; k < targets_.size(); ++k) to[targets_.rows[k]] = k;
        for (const Edge& edge : known) {
            const Index i = from[edge.source], j = to[edge.target];
            if (j == kNone) continue;
            const double excess = difference(i, j) - edge.cost;
            if (excess < search_.floor) continue;
            outgoing_.offer(i, j, excess, false);
            incoming_.offer(j, i, excess, false);
        }
    }

    void run(const Execution& execution) {
        const Index n_blocks = ceil_div(sources_.size(), kTileRows);
        parallel_workers(n_blocks, execution.within(sources_.size() / kRowsAThread), [&] {
            return [&, tiler = std::optional<Tiler>()](Index task) mutable {
                const Index block = n_blocks - 1 - task;  // heavy rows raise the floors fastest
                const double top_key = sources_.keys[(block + 1) * kTileRows - 1];
                bool has_rows = false;
                for (Index panel = block % search_.stride; panel < std::ssize(panel_locks_);
                     panel += search_.stride) {
                    if (top_key - targets_.keys[panel * kTileCols] < search_.floor) break;
                    if (screen_tile(block, panel)) continue;
                    if (!tiler) tiler.emplace(panels());
                    if (!std::exchange(has_rows, true)) {
                        tiler->set_rows(row_block(sources_.rows, block));
                    }
                    scan_tile(*tiler, block * kTileRows, panel);
                }
            };
        });
    }

    std::vector<Edge> edges() const {
        std::vector<Edge> found;
        const auto add = [&](Index from, Index to) {
            const auto i = static_cast<Node>(sources_.rows[from]);
            const auto j = static_cast<Node>(targets_.rows[to]);
            found.push_back({i, j, costs_(i, j)});
        };
        for (Index k = 0; k < sources_.size(); ++k) {
            for (const Nominee& nominee : outgoing_.at(k)) {
                if (nominee.is_new) add(k, nominee.other);
            }
        }
        for (Index k = 0; k < targets_.size(); ++k) {
            for (const Nominee& nominee : incoming_.at(k)) {
                if (nominee.is_new) add(nominee.other, k);
            }
        }
        return found;
    }

    /// An edge that is on neither list has an excess below both floors, and so below their mean.
    void record_reach(std::span<double> from, std::span<double> into) const {
        const auto half = [](const double* floor, double weight) {
            return *floor / 2 + 2 * kMargin * (1 + std::abs(*floor) + std::abs(weight));
        };
        for (Index k = 0; k < sources_.size(); ++k) {
            const double weight = sources_.weights[k];
            from[sources_.rows[k]] = weight - half(outgoing_.floors(k), weight);
        }
        for (Index k = 0; k < targets_.size(); ++k) {
            const double weight = targets_.weights[k];
            into[targets_.rows[k]] = weight + half(incoming_.floors(k), weight);
        }
    }

  private:
    const Panels& panels() {
        const std::lock_guard lock(packing_);
        return panels_ ? *panels_ : panels_.emplace(costs_, targets_.rows);
    }

    /// Returns whether that dealt with the tile. Terms only add cost, so a pair that is out after
    /// some of them stays out.
    bool screen_tile(Index block, Index panel) {
        const Screen::Overview overview = screen_.overview(block, panel);
        const float spread = overview.bound;
        if (spread < search_.floor) return true;
        const Index top = block * kTileRows, left = panel * kTileCols;
        const auto col_floors = incoming_.rough_floors<float, kTileCols>(left);
        const auto row_floors = outgoing_.rough_floors<float, kTileRows>(top);
        int n_in_reach = 0;
        for (int r = 0; r < kTileRows; ++r) n_in_reach += !(spread < row_floors[r]);
        for (const float floor : col_floors) n_in_reach += !(spread < floor);
        if (n_in_reach == 0) return true;

        Screen::Tile tile;
        const int n_cells = screen_.mark(block, panel, overview, row_floors.data(),
                                         col_floors.data(), kFewScreened, tile);
        if (n_cells == 0) return true;
        if (n_cells > (screen_.n_terms() == costs_.terms.size() ? kManyScreened : kFewPairs)) {
            return false;
        }
        // Points lie far apart in memory, so all of a tile's are asked for before any is used.
        std::array<std::pair<int, float>, kManyScreened> hopeful;
        std::size_t count = 0;
        for (int first = 0; first < kTileSize; first += 64) {
            for (std::uint64_t word = tile.marks[first / 64]; word != 0; word &= word - 1) {
                const int cell = first + std::countr_zero(word);
                const Index from = top + cell / kTileCols, to = left + cell % kTileCols;
                const float bound = screen_.bound(block, panel, tile, cell);
                if (!could_enter(from, to, bound)) continue;
                costs_.prefetch(targets_.rows[to]);
                hopeful[count++] = {cell, bound};
            }
        }
        for (const auto& [cell, bound] : std::span(hopeful).first(count)) {
            const Index from = top + cell / kTileCols, to = left + cell % kTileCols;
            if (could_enter(from, to, bound)) nominate(from, to, cost(from, to));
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
    const Search search_;
    const Sorted sources_, targets_;
    const Screen screen_;
    std::optional<Panels> panels_;  // packed only if some tile needs them
    std::mutex packing_;
    Shortlists outgoing_, incoming_;
    std::vector<std::mutex> panel_locks_;  // each guards its columns' part of `incoming_`
};

/// Edges both ways between each of the rows and the nearest few of the others.
std::vector<Edge> nearest_within(const Distances& costs, Indices rows) {
    Shortlists nearest(std::ssize(rows), kNeighbours, -kInfinity);
    for_each_run(costs, rows, rows, false, {}, [&](Index r, Index first, Values run) {
        double limit = -*nearest.floors(r);
        for (Index c = 0; c < std::ssize(run); ++c) {
            if (run[c] > limit || first + c == r) continue;
            nearest.offer(r, first + c, -run[c]);
            limit = -*nearest.floors(r);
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

std::vector<Edge> Pricer::survey(Values weights, double floor, int per_row, int stride,
                                 std::span<const Edge> known, const Execution& execution) {
    Scan scan(costs_, rough_, index_range(0, costs_.size),
              {weights, weights, weights, floor, per_row, stride});
    scan.nominate_known(known);
    scan.run(execution);
    std::vector<Edge> found = scan.edges();
    if (stride == 1) {
        reach_from_.resize(weights.size());
        reach_into_.resize(weights.size());
        scan.record_reach(reach_from_, reach_into_);
    }
    return found;
}

bool Pricer::is_fresh(Values weights) const {
    if (reach_from_.empty()) return false;
    std::mt19937_64 random;
    int n_in_doubt = 0;
    for (int k = 0; k < kSampledPairs; ++k) {
        const std::size_t i = random() % weights.size(), j = random() % weights.size();
        n_in_doubt += weights[i] - reach_from_[i] > weights[j] - reach_into_[j];
    }
    return n_in_doubt < kFewInDoubt;
}

std::vector<Edge> Pricer::violated_edges(Indices targets, Values weights, double floor, int per_row,
                                         const Execution& execution) const {
    std::vector<double> source_keys(weights.begin(), weights.end()), target_keys = source_keys;
    if (is_fresh(weights)) {
        std::ranges::transform(weights, reach_from_, source_keys.begin(), std::minus{});
        std::ranges::transform(weights, reach_into_, target_keys.begin(), std::minus{});
    }
    Scan scan(costs_, rough_, targets, {weights, source_keys, target_keys, floor, per_row, 1});
    scan.run(execution);
    return scan.edges();
}

std::vector<Edge> nearby_edges(const Distances& costs, Index largest_block,
                               const Execution& execution) {
    std::vector<Index> rows = index_range(0, costs.size);
    std::mt19937_64 random;
    std::vector<Edge> found;
    for (const Index size : kBlockSizes) {
        if (4 * size > costs.size || size > largest_block) break;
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
