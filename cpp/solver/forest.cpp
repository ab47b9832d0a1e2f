#include "solver/forest.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace uvdro {
namespace {

constexpr double kSigns[2] = {1, -1};  // a look-up, since a branch here is a coin toss

}  // namespace

Forest::Forest(Node n_rows) : links_(n_rows + 1) {
    for (auto& path : paths_) path.resize(links_.size());
}

void Forest::begin_offers(const std::vector<Node>& roots) {
    trees_ = roots;
    tree_sizes_.assign(size(), 0);
    for (const Node root : roots) ++tree_sizes_[root];
    visits_.assign(size(), {});
    visit_ = 0;
}

Node Forest::find_tree(Node node) {
    while (trees_[node] != node) node = trees_[node] = trees_[trees_[node]];
    return node;
}

bool Forest::offer(const Edge& edge, double flow, double tolerance) {
    Node moved = find_tree(edge.source), kept = find_tree(edge.target);
    if (moved == kept) return push_round_cycle(edge, flow, tolerance);

    if (kept == ground() || (moved != ground() && tree_sizes_[moved] <= tree_sizes_[kept])) {
        rehang(edge.source, {edge.cost, flow, edge.target, true}, kNone);
    } else {
        rehang(edge.target, {edge.cost, flow, edge.source, false}, kNone);
        std::swap(moved, kept);
    }
    trees_[moved] = kept;
    tree_sizes_[kept] += tree_sizes_[moved];
    return true;
}

/// Climbs from both ends in turn, so that the cost is the cycle's length, not the tree's depth.
/// Following parents is the slow part, so it is done once, and the two climbs overlap in time.
std::array<std::span<const Node>, 2> Forest::paths_to_apex(Node a, Node b) {
    ++visit_;
    Node ends[2] = {a, b};
    std::size_t lengths[2] = {0, 0};
    while (true) {
        for (const int side : {0, 1}) {
            const Node v = ends[side];
            if (v == kNone) continue;
            if (visits_[v].visit == visit_) {
                lengths[1 - side] = visits_[v].place;
                return {std::span(paths_[0]).first(lengths[0]),
                        std::span(paths_[1]).first(lengths[1])};
            }
            visits_[v] = {visit_, static_cast<std::uint32_t>(lengths[side])};
            paths_[side][lengths[side]++] = v;
            ends[side] = links_[v].parent;
        }
    }
}

/// The cycle runs along the edge, up from its target to the apex, and down to its source.
bool Forest::push_round_cycle(const Edge& edge, double flow, double tolerance) {
    const auto paths = paths_to_apex(edge.source, edge.target);
    struct Bottleneck {
        double room;
        Node node = kNone;
        bool above_source = false;
    };
    Bottleneck limits[2] = {{flow}, {std::numeric_limits<double>::infinity()}};  // back, forward
    double unit_cost = edge.cost;
    for (const bool climbing : {false, true}) {
        for (const Node v : paths[climbing]) {
            const Link& link = links_[v];
            const bool against = link.upward != climbing;
            unit_cost += kSigns[against] * link.cost;
            if (link.flow < limits[against].room) limits[against] = {link.flow, v, !climbing};
        }
    }
    const bool forward = unit_cost < -tolerance;
    if (!forward && flow == 0) return false;

    const Bottleneck& limit = limits[forward];
    const double amount = forward ? limit.room : -limit.room;
    for (const bool climbing : {false, true}) {
        for (const Node v : paths[climbing]) {
            links_[v].flow += kSigns[links_[v].upward != climbing] * amount;
        }
    }
    if (limit.node == kNone) return false;
    if (limit.above_source) {
        rehang(edge.source, {edge.cost, flow + amount, edge.target, true}, limit.node);
    } else {
        rehang(edge.target, {edge.cost, flow + amount, edge.source, false}, limit.node);
    }
    return true;
}

/// Gives `node` a new link and reverses its path up to `last`, whose old link is dropped, or else
/// up to the root.
void Forest::rehang(Node node, Link link, Node last) {
    while (true) {
        const Link old = std::exchange(links_[node], link);
        if (node == last || old.parent == kNone) return;
        link = {old.cost, old.flow, node, !old.upward};
        node = old.parent;
    }
}

}  // namespace uvdro
