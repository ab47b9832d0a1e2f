#include "solver/pool.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tiles.hpp"

namespace uvdro {
namespace {

constexpr Index kEdgesATask = 1 << 14, kTasksAThread = 2;

}  // namespace

void Pool::extend(std::vector<Edge> edges) {
    edges.insert(edges.end(), edges_.begin(), edges_.end());
    std::vector<std::size_t> next(starts_.size());
    for (const Edge& edge : edges) ++next[edge.source];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), std::size_t{0});
    edges_.resize(edges.size());
    for (const Edge& edge : edges) edges_[next[edge.source]++] = edge;

    std::vector<Node> last_source_into(starts_.size(), kNone);
    std::erase_if(edges_, [&](const Edge& edge) {
        return std::exchange(last_source_into[edge.target], edge.source) == edge.source;
    });
    std::ranges::fill(starts_, 0);
    for (const Edge& edge : edges_) ++starts_[edge.source + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    active_.resize(edges_.size());
    violated_.resize(edges_.size());
}

// These filters store every edge and advance past the chosen ones, since a branch is a coin toss.

void Pool::activate(Values weights, double reach) {
    std::size_t count = 0;
    for (const Edge& edge : edges_) {
        active_[count] = edge;
        count += excess(edge, weights) > -reach;
    }
    n_active_ = count;
}

void Pool::choose(Scope scope, Values weights, double tolerance, const Execution& execution) {
    const auto edges = scope == kAll ? std::span(edges_) : std::span(active_).first(n_active_);
    std::vector<Index> ends(ceil_div(std::ssize(edges), kEdgesATask));
    parallel_for(std::ssize(ends), execution.within(std::ssize(ends) / kTasksAThread),
                 [&](Index t) {
                     const Index first = t * kEdgesATask;
                     Index end = first;
                     for (const Edge& edge :
                          edges.subspan(first, std::min(kEdgesATask, std::ssize(edges) - first))) {
                         violated_[end] = &edge;
                         end += excess(edge, weights) > tolerance;
                     }
                     ends[t] = end;
                 });
    outgoing_.assign(starts_.size(), {tolerance, nullptr});
    incoming_.assign(starts_.size(), {tolerance, nullptr});
    for (Index t = 0; t < std::ssize(ends); ++t) {
        for (Index k = t * kEdgesATask; k < ends[t]; ++k) {
            const Edge* edge = violated_[k];
            const double violation = excess(*edge, weights);
            for (Choice* best : {&outgoing_[edge->source], &incoming_[edge->target]}) {
                best->edge = violation > best->violation ? edge : best->edge;
                best->violation = std::max(violation, best->violation);
            }
        }
    }
}

std::vector<Index> Pool::lower(std::span<double> weights, double tolerance) const {
    std::vector<Index> order = index_range(0, std::ssize(weights));
    const std::vector<double> before(weights.begin(), weights.end());
    for (bool moved = true; std::exchange(moved, false);) {
        // A bound comes from a lighter row, so in this order few sweeps are needed.
        std::ranges::stable_sort(order, {}, [&](Index v) { return weights[v]; });
        for (const Index v : order) {
            for (std::size_t k = starts_[v]; k < starts_[v + 1]; ++k) {
                const double bound = weights[edges_[k].target] + edges_[k].cost;
                if (!(weights[v] - bound > tolerance)) continue;
                weights[v] = bound;
                moved = true;
            }
        }
    }
    std::erase_if(order, [&](Index v) { return weights[v] == before[v]; });
    return order;
}

}  // namespace uvdro
