// The pair constraints that the solver knows of, and the choice of which to offer to the forest.
#pragma once

#include <span>
#include <vector>

#include "parallel.hpp"
#include "solver/forest.hpp"

namespace uvdro {

inline double excess(const Edge& edge, Values weights) {
    return weights[edge.source] - weights[edge.target] - edge.cost;
}

class Pool {
  public:
    struct Choice {
        double violation;
        const Edge* edge;  // null if none is violated
    };
    enum Scope { kActive, kAll };

    explicit Pool(Node n_rows) : starts_(n_rows + 1) {}

    void extend(std::vector<Edge> edges);
    /// Makes the edges within `reach` of violation the active ones, until the next call.
    void activate(Values weights, double reach);
    /// Finds each row's most violated edge in each direction, among those beyond `tolerance`.
    void choose(Scope scope, Values weights, double tolerance, const Execution& execution);
    const Choice& outgoing(Node row) const { return outgoing_[row]; }
    const Choice& incoming(Node row) const { return incoming_[row]; }
    /// Lowers weights as little as the edges require, and returns the rows that moved.
    std::vector<Index> lower(std::span<double> weights, double tolerance) const;

  private:
    std::vector<Edge> edges_;  // grouped by source
    std::vector<std::size_t> starts_;
    std::vector<Edge> active_;
    std::size_t n_active_ = 0;
    std::vector<const Edge*> violated_;
    std::vector<Choice> outgoing_, incoming_;
};

}  // namespace uvdro
