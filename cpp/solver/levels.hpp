// The exact projection under the constraints of one forest.
//
// Write each weight as a level plus the offset that makes every edge tight. The edges then only
// order neighbouring levels, which is isotonic regression on a tree. One sweep up and one down
// find which nodes end above a tree's mean level and which below; the edges between them are cut
// and the pieces are solved again, until every flow is non-negative.
#pragma once

#include <span>
#include <vector>

#include "solver/forest.hpp"
#include "views.hpp"

namespace uvdro {

/// Weights are the projection of (gains - eta) / scale.
struct Multipliers {
    double eta, scale;
};

/// How the weights' two moments depend on the multipliers while the same edges stay tight.
/// A free tree is one that does not hold the ground; its gain is the mean over its rows.
struct Moments {
    double free_mass = 0, free_gain = 0, free_scatter = 0;
    double fixed_mean = 0, fixed_square = 0;

    double mean(Multipliers at) const {
        return fixed_mean + free_mass * (free_gain - at.eta) / at.scale;
    }
    double mean_square(Multipliers at) const {
        const double lead = free_gain - at.eta;
        return fixed_square + (free_scatter + free_mass * lead * lead) / (at.scale * at.scale);
    }
};

class Levels {
  public:
    /// For a forest of `size` nodes, with the ground.
    explicit Levels(Node size);

    /// Takes a snapshot of the forest, which `solve` may then be run on repeatedly.
    void load(const Forest& forest, Values shares, Values gains);
    Moments solve(Multipliers at);
    /// Writes the last solution: flows and cuts to the forest, and each node's weight and root.
    void store(Forest& forest, std::span<double> weights, std::span<Node> roots) const;

  private:
    /// Slots are ordered parents first, with the ground in slot 0.
    struct Slot {
        double share, gain, offset;
        double outflow, mass;  // of the subtree, less the branches that pull away
        Node parent, root;
        std::int8_t direction;  // +1 if the edge leaves this node, -1 if it enters
        std::int8_t side;       // of the trial level
    };
    struct Tree {
        double mass, gain, offset, level;
        bool split;
    };

    void find_levels(Multipliers at);
    void find_flows(Multipliers at);
    void split_trees();
    Moments moments() const;

    std::vector<Slot> slots_;
    std::vector<Tree> trees_;  // indexed by the root's slot
    std::vector<Node> node_of_slot_, slot_of_node_, parents_, path_, last_order_, unsettled_;
};

}  // namespace uvdro
