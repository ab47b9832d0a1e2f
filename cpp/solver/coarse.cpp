#include "solver/coarse.hpp"

#include <functional>
#include <utility>

#include "solver/active_set.hpp"
#include "solver/disjoint_sets.hpp"

namespace uvdro {
namespace {

/// From each component to each other one, the edge with the least slack, in order of component.
std::vector<Edge> tightest_links(const Pool& pool, Values weights, std::span<const Node> components,
                                 Node n_components) {
    std::vector<Node> first_rows(n_components, kNone), next_rows(weights.size());
    for (auto v = static_cast<Node>(weights.size()); v-- > 0;) {
        next_rows[v] = std::exchange(first_rows[components[v]], v);
    }
    std::vector<Edge> links;
    std::vector<Pool::Choice> tightest(n_components);
    std::vector<Node> reached;
    for (Node a = 0; a < n_components; ++a) {
        for (Node v = first_rows[a]; v != kNone; v = next_rows[v]) {
            for (const Edge& edge : pool.edges_from(v)) {
                const Node b = components[edge.target];
                if (b == a) continue;
                const Pool::Choice choice{excess(edge, weights), &edge};
                if (!tightest[b].edge) reached.push_back(b);
                if (!tightest[b].edge || choice.violation > tightest[b].violation) {
                    tightest[b] = choice;
                }
            }
        }
        for (const Node b : reached) links.push_back(*std::exchange(tightest[b], {}).edge);
        reached.clear();
    }
    return links;
}

}  // namespace

Projection shift_components(const ProximalProblem& problem, const Pool& pool, Values weights,
                            std::vector<Flow> flows, double slack, const Execution& execution) {
    DisjointSets joined(static_cast<Node>(weights.size()));
    for (const Flow& flow : flows) joined.join(flow.edge.source, flow.edge.target);
    const std::vector<Node> components = joined.labels();
    const Node size = std::ranges::max(components) + 1;
    std::vector<double> shares(size);
    for (std::size_t v = 0; v < weights.size(); ++v) shares[components[v]] += problem.shares[v];
    const auto means = [&](Values values) {
        std::vector<double> sums(size);
        for (std::size_t v = 0; v < values.size(); ++v) {
            sums[components[v]] += problem.shares[v] * values[v];
        }
        std::ranges::transform(sums, shares, sums.begin(), std::divides{});
        return sums;
    };
    const std::vector<double> levels = means(weights);

    std::vector<double> floors(size);
    double within = 0, between = 0;  // the two parts of the mean square
    for (std::size_t v = 0; v < weights.size(); ++v) {
        const double level = levels[components[v]], offset = weights[v] - level;
        floors[components[v]] = std::max(floors[components[v]], std::min(-offset, level));
        within += problem.shares[v] * offset * offset;
        between += problem.shares[v] * level * level;
    }

    const std::vector<Edge> links = tightest_links(pool, weights, components, size);
    std::vector<Edge> bounds;
    for (const Edge& link : links) {
        const Node a = components[link.source], b = components[link.target];
        bounds.push_back({a, b, levels[a] - levels[b] + std::max(-excess(link, weights), 0.0)});
    }
    Pool contracted(size);
    contracted.extend(bounds);  // which keeps their order
    ActiveSet solver(contracted, shares, floors, std::max(problem.max_square - within, between));
    const Projection coarse =
        solver.project(means(problem.losses), means(problem.center), problem.mu, slack, execution);

    for (const auto& [used, amount] : coarse.flows) {
        const auto bounds_from = contracted.edges_from(used.source);
        const Edge* bound = &*std::ranges::find(bounds_from, used.target, &Edge::target);
        flows.push_back({links[bound - contracted.edges().data()], amount});
    }
    Projection result{{}, {}, std::move(flows), coarse.eta, coarse.norm_multiplier, true};
    for (std::size_t v = 0; v < weights.size(); ++v) {
        const Node c = components[v];
        result.weights.push_back(weights[v] + (coarse.weights[c] - levels[c]));
        result.trees.push_back(coarse.trees[c]);
    }
    return result;
}

}  // namespace uvdro
