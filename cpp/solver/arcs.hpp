// The edges that `Relaxation` sweeps, in float32.
//
// One edge's update would have to wait for the last one's, which may have changed its rows. So the
// edges are dealt into batches within which no two share a row.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "solver/forest.hpp"

namespace uvdro {

/// An edge's `push` is by how much its flow narrows the difference of its two weights.
struct Arc {
    Node source, target;
    float cost, source_part, push;  // the source moves by its part of the push
};

class Arcs {
  public:
    /// Weights have one more entry than there are rows, for the batches' empty places.
    void clear(Node n_rows);
    /// Returns the arc's place.
    std::size_t add(const Arc& arc);
    /// Changes each push in turn, as little as makes its edge tight or the push 0.
    void sweep(std::span<float> weights);
    /// Over the sweeps since `clear`.
    float push_sum(std::size_t place) const { return batches_[place / kSize].sums[place % kSize]; }

  private:
    static constexpr int kSize = 8;
    struct Batch {
        std::array<Node, kSize> sources, targets;
        std::array<float, kSize> costs, source_parts, pushes, sums;
    };
    struct Vacancy {
        std::size_t next_open;  // a batch that has room points to itself
        int count;
    };

    std::size_t first_open(std::size_t from);

    std::vector<Batch> batches_;
    std::vector<Vacancy> vacancies_;
    std::vector<std::uint32_t> free_from_;  // for each row, the batch after its last
};

}  // namespace uvdro
