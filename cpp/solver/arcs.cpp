#include "solver/arcs.hpp"

#include <algorithm>

namespace uvdro {

void Arcs::clear(Node n_rows) {
    batches_.clear();
    vacancies_.assign(1, {0, 0});
    free_from_.assign(n_rows, 0);
}

std::size_t Arcs::first_open(std::size_t from) {
    while (vacancies_[from].next_open != from) {
        from = vacancies_[from].next_open = vacancies_[vacancies_[from].next_open].next_open;
    }
    if (from == batches_.size()) {
        Batch& batch = batches_.emplace_back();
        batch.sources.fill(static_cast<Node>(free_from_.size()));
        batch.targets = batch.sources;
        vacancies_.push_back({from + 1, 0});
    }
    return from;
}

std::size_t Arcs::add(const Arc& arc) {
    const std::size_t b = first_open(std::max(free_from_[arc.source], free_from_[arc.target]));
    free_from_[arc.source] = free_from_[arc.target] = static_cast<std::uint32_t>(b + 1);
    const int k = vacancies_[b].count++;
    if (k + 1 == kSize) vacancies_[b].next_open = b + 1;
    Batch& batch = batches_[b];
    batch.sources[k] = arc.source;
    batch.targets[k] = arc.target;
    batch.costs[k] = arc.cost;
    batch.source_parts[k] = arc.source_part;
    batch.pushes[k] = arc.push;
    return b * kSize + k;
}

void Arcs::sweep(std::span<float> weights) {
    for (Batch& batch : batches_) {
        std::array<float, kSize> high, low;
        for (int k = 0; k < kSize; ++k) high[k] = weights[batch.sources[k]];
        for (int k = 0; k < kSize; ++k) low[k] = weights[batch.targets[k]];
#pragma omp simd
        for (int k = 0; k < kSize; ++k) {
            const float violation = high[k] - low[k] - batch.costs[k], least = -batch.pushes[k];
            const float change = violation > least ? violation : least;
            const float fall = batch.source_parts[k] * change;
            high[k] -= fall;
            low[k] += change - fall;
            batch.pushes[k] += change;
            batch.sums[k] += batch.pushes[k];
        }
        for (int k = 0; k < kSize; ++k) weights[batch.sources[k]] = high[k];
        for (int k = 0; k < kSize; ++k) weights[batch.targets[k]] = low[k];
    }
}

}  // namespace uvdro
