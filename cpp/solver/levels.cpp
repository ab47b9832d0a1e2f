#include "solver/levels.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace uvdro {
namespace {

/// An edge is cut only if its flow is negative beyond rounding. Otherwise noise could cut an edge
/// that pricing then finds violated, for ever.
constexpr double kFlowRounding = 4e-15;

}  // namespace

Levels::Levels(Node size)
    : slots_(size),
      trees_(size),
      node_of_slot_(size),
      slot_of_node_(size),
      parents_(size, kNone),
      path_(size) {
    std::iota(node_of_slot_.begin(), node_of_slot_.end(), -1);
    node_of_slot_[0] = size - 1;
}

void Levels::load(const Forest& forest, Values shares, Values gains) {
    // The last order is nearly right still, which spares most of the climbing.
    last_order_ = node_of_slot_;
    std::ranges::fill(slot_of_node_, kNone);
    slot_of_node_[forest.ground()] = 0;
    Node n_placed = 1;
    const auto place = [&](Node v, Node parent) {
        const Forest::Link& link = forest[v];
        Slot& slot = slots_[n_placed];
        slot.share = shares[v];
        slot.gain = gains[v];
        slot.direction = static_cast<std::int8_t>(2 * link.upward - 1);
        slot.offset = parent == kNone ? 0 : slots_[parent].offset + slot.direction * link.cost;
        node_of_slot_[n_placed] = v;
        parents_[n_placed] = parent;
        return slot_of_node_[v] = n_placed++;
    };
    for (Node v : last_order_) {
        if (slot_of_node_[v] != kNone) continue;
        Node depth = 0, above = forest[v].parent;
        for (; above != kNone && slot_of_node_[above] == kNone; above = forest[v].parent) {
            path_[depth++] = std::exchange(v, above);
        }
        Node slot = place(v, above == kNone ? kNone : slot_of_node_[above]);
        while (depth > 0) slot = place(path_[--depth], slot);
    }
}

Moments Levels::solve(Multipliers at) {
    for (std::size_t k = 0; k < slots_.size(); ++k) slots_[k].parent = parents_[k];
    unsettled_.resize(slots_.size());
    std::iota(unsettled_.begin(), unsettled_.end(), 0);
    while (!unsettled_.empty()) {
        find_levels(at);
        find_flows(at);
        split_trees();
    }
    return moments();
}

void Levels::find_levels(Multipliers at) {
    for (const Node k : unsettled_) {
        Slot& slot = slots_[k];
        if (slot.parent == kNone) trees_[k] = {};
        slot.root = slot.parent == kNone ? k : slots_[slot.parent].root;
        Tree& tree = trees_[slot.root];
        tree.mass += slot.share;
        tree.gain += slot.share * slot.gain;
        tree.offset += slot.share * slot.offset;
    }
    for (const Node k : unsettled_) {
        Slot& slot = slots_[k];
        Tree& tree = trees_[slot.root];
        if (slot.parent == kNone && k != 0) {
            tree.gain /= tree.mass;
            tree.offset /= tree.mass;
            tree.level = (tree.gain - at.eta) / at.scale - tree.offset;
        }
        slot.outflow = slot.share * (slot.gain - at.eta - at.scale * (tree.level + slot.offset));
        slot.mass = slot.share;
    }
}

/// A branch whose flow would be negative pulls away from its parent, and passes nothing up.
void Levels::find_flows(Multipliers at) {
    const double rounding = kFlowRounding * (1 + std::abs(at.eta) + at.scale);
    for (auto k = unsettled_.rbegin(); k != unsettled_.rend(); ++k) {
        Slot& slot = slots_[*k];
        if (slot.parent == kNone) {
            slot.side = *k == 0 ? 0 : slot.outflow > 0 ? 1 : -1;
        } else if (slot.direction * slot.outflow < -rounding * slot.mass) {
            slot.side = static_cast<std::int8_t>(-slot.direction);
        } else {
            slot.side = 0;
            slots_[slot.parent].outflow += slot.outflow;
            slots_[slot.parent].mass += slot.mass;
        }
    }
}

void Levels::split_trees() {
    for (const Node k : unsettled_) {
        Slot& slot = slots_[k];
        if (slot.parent == kNone) continue;
        const std::int8_t parent_side = slots_[slot.parent].side;
        if (slot.side == 0) slot.side = parent_side;
        if (slot.side != parent_side) {
            slot.parent = kNone;
            trees_[slot.root].split = true;
        }
    }
    // What stays on the ground is on neither side, and is final.
    std::erase_if(unsettled_,
                  [&](Node k) { return slots_[k].side == 0 || !trees_[slots_[k].root].split; });
}

Moments Levels::moments() const {
    Moments sums;
    for (std::size_t k = 1; k < slots_.size(); ++k) {
        const Slot& slot = slots_[k];
        const Tree& tree = trees_[slot.root];
        const double fixed = slot.root == 0 ? slot.offset : slot.offset - tree.offset;
        sums.fixed_square += slot.share * fixed * fixed;
        if (slot.root == 0) sums.fixed_mean += slot.share * fixed;
        if (slot.parent != kNone) continue;
        const double step = tree.gain - sums.free_gain;
        sums.free_mass += tree.mass;
        sums.free_gain += step * (tree.mass / sums.free_mass);
        sums.free_scatter += tree.mass * step * (tree.gain - sums.free_gain);
    }
    return sums;
}

void Levels::store(Forest& forest, std::span<double> weights, std::span<Node> roots) const {
    for (std::size_t k = 0; k < slots_.size(); ++k) {
        const Slot& slot = slots_[k];
        const Node v = node_of_slot_[k];
        if (slot.parent == kNone) forest[v].parent = kNone;
        forest[v].flow = std::max(slot.direction * slot.outflow, 0.0);
        weights[v] = trees_[slot.root].level + slot.offset;
        roots[v] = node_of_slot_[slot.root];
    }
}

}  // namespace uvdro
