#include "solver/pricing.hpp"

#include <cmath>
#include <limits>
#include <mutex>
#include <random>

#include "simd/dispatch.hpp"
#include "tiles.hpp"

namespace uvdro {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// With this few of a tile's pairs still in the running, the other terms are cheaper pair by pair.
constexpr int kFewPairs = kTileSize / 32;
constexpr Index kSmallestBlock = 16, kBlockGrowth = 8;
constexpr double kMargin = 1e-11;
constexpr Index kRowsAThread = 256;
constexpr int kNeighbours = 2;

/// Small jobs get few threads: waking one can take milliseconds while those of BLAS still spin.
Execution team_for(Index n_rows, const Execution& execution) {
    const Index n_threads = std::clamp<Index>(n_rows / kRowsAThread, 1, execution.n_threads);
    return {static_cast<int>(n_threads), std::cref(execution.poll)};
}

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
        : length_(length), nominees_(n * length), floors_(ceil_div(n, kTileCols) * kTileCols) {
        std::fill_n(floors_.begin(), n, floor);
        std::fill(floors_.begin() + n, floors_.end(), kInfinity);
    }

    /// What a newcomer has to reach, less a margin for the rounding of a tile.
    const double* floors(Index position) const { return &floors_[position]; }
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
    }

  private:
    int length_;
    std::vector<Nominee> nominees_;
    std::vector<double> floors_;
};

/// Rows are sorted by weight, so a tile whose weights are too close to matter is skipped whole.
class Scan {
  public:
    Scan(const Distances& costs, Indices rows, Values weights, double floor, int per_row)
        : costs_(costs),
          size_(std::ssize(rows)),
          order_(sorted_rows(rows, weights)),
          panels_(costs, order_),
          weights_(panels_.count() * kTileCols, weights[order_.back()]),
          outgoing_(size_, per_row, floor),
          incoming_(size_, per_row, floor),
          panel_locks_(panels_.count()) {
        for (Index k = 0; k < size_; ++k) weights_[k] = weights[order_[k]];
    }

    void run(const Execution& execution) {
        const Index n_blocks = ceil_div(size_, kTileRows);
        parallel_workers(n_blocks, team_for(size_, execution), [&] {
            return [&, tiler = Tiler(panels_)](Index task) mutable {
                const Index block = n_blocks - 1 - task;  // heavy rows raise the floors fastest
                tiler.set_rows(row_block(order_, block));
                for (Index p = 0; p < panels_.count(); ++p) scan_tile(tiler, block * kTileRows, p);
            };
        });
    }

    std::vector<Edge> edges() const {
        std::vector<Edge> found;
        const auto add = [&](Index from, Index to) {
            const Index i = order_[from], j = order_[to];
            found.push_back({static_cast<Node>(i), static_cast<Node>(j), costs_(i, j)});
        };
        for (Index k = 0; k < size_; ++k) {
            for (const Nominee& nominee : outgoing_.at(k)) {
                if (nominee.other != kNone) add(k, nominee.other);
            }
            for (const Nominee& nominee : incoming_.at(k)) {
                if (nominee.other != kNone) add(nominee.other, k);
            }
        }
        return found;
    }

  private:
    static std::vector<Index> sorted_rows(Indices rows, Values weights) {
        std::vector<Index> order(rows.begin(), rows.end());
        std::ranges::stable_sort(order, {}, [&](Index i) { return weights[i]; });
        return order;
    }

    void scan_tile(Tiler& tiler, Index top, Index panel) {
        const Index left = panel * kTileCols;
        std::array<double, kTileCols> col_floors;  // a stale floor only lets more pairs through
        {
            const std::lock_guard lock(panel_locks_[panel]);
            std::copy_n(incoming_.floors(left), kTileCols, col_floors.begin());
        }
        const double* row_floors = outgoing_.floors(top);
        const double spread = weights_[top + kTileRows - 1] - weights_[left];
        const auto in_reach = [&](double floor) { return spread >= floor; };
        if (std::none_of(row_floors, row_floors + kTileRows, in_reach) &&
            std::ranges::none_of(col_floors, in_reach)) {
            return;
        }

        // Terms only add cost, so a pair that is out after some of them stays out.
        std::array<int, kTileSize + 1> cells;
        const std::size_t n_terms = costs_.terms.size();
        std::size_t n_added = 0;
        int n_cells = 0;
        tiler.clear();
        do {
            if (n_added < n_terms) tiler.add_term(n_added++, panel);
            n_cells = simd::kernels().select(
                tiler.tile(), &weights_[top], row_floors, &weights_[left], col_floors.data(),
                n_added < n_terms ? kFewPairs : kTileSize, cells.data());
        } while (n_added < n_terms && n_cells > kFewPairs);
        if (n_cells == 0) return;

        const std::lock_guard lock(panel_locks_[panel]);
        for (const int cell : std::span(cells).first(n_cells)) {
            const Index from = top + cell / kTileCols, to = left + cell % kTileCols;
            if (from == to || from >= size_ || to >= size_) continue;
            const double difference = weights_[from] - weights_[to];
            const double floor = std::min(*outgoing_.floors(from), *incoming_.floors(to));
            if (difference - tiler.tile()[cell] < floor) continue;
            // Tiles round differently from single pairs, and timing decides which a term took.
            const double cost =
                n_terms == 1 ? tiler.tile()[cell] : costs_(order_[from], order_[to]);
            const double excess = difference - cost;
            outgoing_.offer(from, to, excess);
            incoming_.offer(to, from, excess);
        }
    }

    const Distances& costs_;
    const Index size_;
    const std::vector<Index> order_;
    const Panels panels_;
    std::vector<double> weights_;
    Shortlists outgoing_, incoming_;
    std::vector<std::mutex> panel_locks_;  // each guards its columns' part of `incoming_`
};

}  // namespace

std::vector<Edge> violated_edges(const Distances& costs, Values weights, double floor, int per_row,
                                 const Execution& execution) {
    Scan scan(costs, index_range(0, costs.size), weights, floor, per_row);
    scan.run(execution);
    return scan.edges();
}

std::vector<Edge> nearby_edges(const Distances& costs, const Execution& execution) {
    const std::vector<double> equal_weights(costs.size);
    std::vector<Index> rows = index_range(0, costs.size);
    std::mt19937_64 random;
    std::vector<Edge> found;
    for (Index size = kSmallestBlock; 4 * size <= costs.size; size *= kBlockGrowth) {
        // Not std::shuffle, whose order differs between standard libraries.
        for (std::size_t k = 1; k < rows.size(); ++k) std::swap(rows[k], rows[random() % (k + 1)]);
        std::vector<std::vector<Edge>> blocks(ceil_div(costs.size, size));
        const auto search = [&](Index b, const Execution& within) {
            const Indices block =
                Indices(rows).subspan(b * size, std::min(size, costs.size - b * size));
            Scan scan(costs, block, equal_weights, -kInfinity, kNeighbours);
            scan.run(within);
            blocks[b] = scan.edges();
        };
        if (size <= kTileCols) {
            parallel_for(std::ssize(blocks), team_for(costs.size, execution),
                         [&](Index b) { search(b, {}); });
        } else {
            for (Index b = 0; b < std::ssize(blocks); ++b) search(b, execution);
        }
        for (const auto& edges : blocks) found.insert(found.end(), edges.begin(), edges.end());
    }
    return found;
}

}  // namespace uvdro
