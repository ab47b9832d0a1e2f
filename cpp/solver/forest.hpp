// The support of the transport plan, kept as a forest of parent pointers.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace uvdro {

using Node = std::int32_t;
inline constexpr Node kNone = -1;

/// The constraint weight[source] - weight[target] <= cost. Its multiplier is a flow along it.
struct Edge {
    Node source, target;
    double cost;
};

/// Nodes 0 .. n - 1 are rows. Node n is the ground, whose weight is 0, so that a free edge from the
/// ground to a row says that the row's weight is not negative. The ground is always a root.
class Forest {
  public:
    /// A node's edge to its parent.
    struct Link {
        double cost = 0, flow = 0;
        Node parent = kNone;
        bool upward = false;  // the edge leaves this node
    };

    explicit Forest(Node n_rows);

    Node size() const { return static_cast<Node>(links_.size()); }
    Node ground() const { return size() - 1; }
    Link& operator[](Node node) { return links_[node]; }
    const Link& operator[](Node node) const { return links_[node]; }

    /// Must precede a batch of `offer` calls if links were changed from outside.
    /// roots[v] is the root of v's tree.
    void begin_offers(const std::vector<Node>& roots);
    /// Adds `flow` along the edge, and keeps a forest without changing any other net outflow. If
    /// the edge closes a cycle, flow goes round that in the cheaper direction until an edge is
    /// empty, and that edge leaves; a saving below `tolerance` a unit does not count as cheaper.
    /// Returns whether the edge entered.
    bool offer(const Edge& edge, double flow, double tolerance);

  private:
    struct Visit {
        std::uint32_t visit = 0, place = 0;  // which climb came by last, and at which step
    };

    Node find_tree(Node node);
    std::array<std::span<const Node>, 2> paths_to_apex(Node a, Node b);
    bool push_round_cycle(const Edge& edge, double flow, double tolerance);
    void rehang(Node node, Link link, Node last);

    std::vector<Link> links_;
    std::vector<Node> trees_, tree_sizes_;  // union-find
    std::vector<Visit> visits_;
    std::array<std::vector<Node>, 2> paths_;
    std::uint32_t visit_ = 0;
};

}  // namespace uvdro
