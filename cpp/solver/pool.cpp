#include "solver/pool.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tiles.hpp"

namespace uvdro {
namespace {

constexpr Index kEdgesATask = 1 << 14, kTasksAThread = 2;

}  // namespace

void Pool::extend(std::span<const Edge> edges) {
    std::vector<std::size_t> ends(starts_.size());
    for (const Edge& edge : edges) ++ends[edge.source];
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), std::size_t{0});
    std::vector<Edge> grouped(edges.size());
    for (const Edge& edge : edges) grouped[ends[edge.source]++] = edge;

    Pool merged(static_cast<Node>(starts_.size() - 1));
    merged.edges_.reserve(edges_.size() + edges.size());
    merged.flows_.reserve(edges_.size() + edges.size());
    std::vector<Node> last_source_into(starts_.size(), kNone);
    const auto add = [&](const Edge& edge, double flow) {
        if (std::exchange(last_source_into[edge.target], edge.source) == edge.source) return;
        merged.edges_.push_back(edge);
        merged.flows_.push_back(flow);
    };
    for (std::size_t v = 0, next = 0; v + 1 < starts_.size(); ++v) {
        for (std::size_t k = starts_[v]; k < starts_[v + 1]; ++k) add(edges_[k], flows_[k]);
        for (; next < ends[v]; ++next) add(grouped[next], 0);
        merged.starts_[v + 1] = merged.edges_.size();
    }
    *this = std::move(merged);
}

double Pool::reach(Values weights, int per_row) const {
    constexpr std::size_t kSampleSize = 1024;
    const std::size_t stride = 1 + edges_.size() / kSampleSize;
    std::vector<double> slacks{0};
    for (std::size_t k = 0; k < edges_.size(); k += stride) {
        slacks.push_back(std::max(-excess(edges_[k], weights), 0.0));
    }
    const std::size_t rank = std::min(per_row * weights.size() / stride, slacks.size() - 1);
    std::ranges::nth_element(slacks, slacks.begin() + rank);
    return slacks[rank];
}

// These filters store every edge and advance past the chosen ones, since a branch is a coin toss.

void Pool::activate(Values weights, double reach) {
    active_.resize(edges_.size());
    std::size_t count = 0;
    for (const Edge& edge : edges_) {
        active_[count] = edge;
        count += excess(edge, weights) > -reach;
    }
    n_active_ = count;
}

void Pool::choose(Scope scope, Values weights, double tolerance, const Execution& execution) {
    const auto edges = scope == kAll ? std::span(edges_) : std::span(active_).first(n_active_);
    violated_.resize(edges_.size());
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
