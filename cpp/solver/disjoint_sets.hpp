#pragma once

#include <numeric>
#include <utility>
#include <vector>

#include "solver/forest.hpp"

namespace uvdro {

class DisjointSets {
  public:
    explicit DisjointSets(Node size) : leaders_(size), sizes_(size, 1) {
        std::iota(leaders_.begin(), leaders_.end(), 0);
    }

    Node find(Node v) {
        while (leaders_[v] != v) v = leaders_[v] = leaders_[leaders_[v]];
        return v;
    }
    /// Returns whether they were apart.
    bool join(Node a, Node b) {
        a = find(a), b = find(b);
        if (a == b) return false;
        if (sizes_[a] < sizes_[b]) std::swap(a, b);
        leaders_[b] = a;
        sizes_[a] += sizes_[b];
        return true;
    }
    /// Numbers the sets 0, 1, ..., and gives each element's.
    std::vector<Node> labels() {
        std::vector<Node> labels(leaders_.size());
        for (Node v = 0, count = 0; v < std::ssize(labels); ++v) {
            if (leaders_[v] == v) labels[v] = count++;
        }
        for (Node v = 0; v < std::ssize(labels); ++v) labels[v] = labels[find(v)];
        return labels;
    }

  private:
    std::vector<Node> leaders_, sizes_;
};

}  // namespace uvdro
