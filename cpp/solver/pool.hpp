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

    /// Adds the edges that are new, with no flow.
    void extend(std::span<const Edge> edges);
    /// Grouped by source.
    std::span<const Edge> edges() const { return edges_; }
    std::span<const Edge> edges_from(Node row) const {
        return edges().subspan(starts_[row], starts_[row + 1] - starts_[row]);
    }
    /// One for each edge. The pool only keeps them, for `Relaxation`.
    std::span<double> flows() { return flows_; }

    /// About how far from violation an edge can be, and still be among the tightest `per_row` times
    /// the number of rows. Not negative.
    double reach(Values weights, int per_row) const;
    /// Makes the edges within `reach` of violation the active ones, until the next call.
    void activate(Values weights, double reach);
    /// Finds each row's most violated edge in each direction, among those beyond `tolerance`.
    void choose(Scope scope, Values weights, double tolerance, const Execution& execution);
    const Choice& outgoing(Node row) const { return outgoing_[row]; }
    const Choice& incoming(Node row) const { return incoming_[row]; }
    /// Lowers weights as little as the edges require, and returns the rows that moved.
    std::vector<Index> lower(std::span<double> weights, double tolerance) const;

  private:
    std::vector<Edge> edges_;
    std::vector<double> flows_;
    std::vector<std::size_t> starts_;
    std::vector<Edge> active_;
    std::size_t n_active_ = 0;
    std::vector<const Edge*> violated_;
    std::vector<Choice> outgoing_, incoming_;
};

}  // namespace uvdro
