#include "search/conditions.hpp"

#include <cmath>
#include <limits>

namespace uvdro {
namespace {

struct alignas(32) Tally {
    Index count = 0, variance = 0, hardness = 0, lean = 0;

    Tally operator+(const Tally& b) const {
        return {count + b.count, variance + b.variance, hardness + b.hardness, lean + b.lean};
    }
    Tally operator-(const Tally& b) const {
        return {count - b.count, variance - b.variance, hardness - b.hardness, lean - b.lean};
    }
};

struct Scored {
    double score;
    Index condition;

    bool operator<(const Scored& b) const {
        return score != b.score ? score > b.score : condition < b.condition;
    }
};

double score(const Tally& sum, const SearchSettings& settings) {
    const auto variance = static_cast<double>(sum.variance);
    const auto hardness = static_cast<double>(sum.hardness), lean = static_cast<double>(sum.lean);
    const double spread = variance * (1 - variance / static_cast<double>(settings.total_variance));
    const double hard = hardness * hardness;
    if (hardness <= 0) return -hard / spread;
    const double u =
        settings.skew * hardness / std::sqrt(variance * static_cast<double>(sum.count));
    const double shrinkage = u > 0.01 ? 2 * ((1 + u) * std::log(1 + u) - u) / (u * u) : 1;
    return shrinkage * (hard + std::min(lean * lean, 4 * hard)) / spread;
}

/// Leaves in below[b] the sum over the bins before b, and returns the parent's count.
Index accumulate(const BinnedRows& rows, Indices parent, std::vector<Tally>& below) {
    std::ranges::fill(below, Tally{});
    Tally* const histogram = below.data() + 1;
    const auto spare = static_cast<std::uint32_t>(below.size() - 2);
    const Index width = rows.bins.cols;
    Index count = 0;
    for (const Index i : parent) {
        const Index* const own = rows.tallies.row(i);
        const Tally tally{own[0], own[1], own[2], own[3]};
        const auto add = [&](std::span<const Bin> bins) {
            for (const Bin bin : bins) {
                Tally& sum = histogram[std::min(static_cast<std::uint32_t>(bin), spare)];
                sum = sum + tally;
            }
        };
        add({rows.bins.row(i), static_cast<std::size_t>(width)});
        add(rows.terms.subspan(rows.term_starts[i], rows.term_starts[i + 1] - rows.term_starts[i]));
        count += tally.count;
    }
    for (std::size_t b = 1; b < below.size(); ++b) below[b] = below[b] + below[b - 1];
    return count;
}

}  // namespace

void best_conditions(const BinnedRows& rows, MatrixView<const Index> conditions,
                     const std::vector<Indices>& parents, SearchSettings settings,
                     MatrixView<Index> chosen, MatrixView<double> scores,
                     const Execution& execution) {
    Index n_bins = 0;
    for (Index c = 0; c < conditions.rows; ++c) n_bins = std::max(n_bins, conditions.row(c)[1]);

    parallel_workers(std::ssize(parents), execution, [&] {
        return [&, below = std::vector<Tally>(n_bins + 2),
                best = std::vector<Scored>()](Index p) mutable {
            const Index most =
                std::min(settings.max_count, accumulate(rows, parents[p], below) - 1);
            best.clear();
            for (Index c = 0; c < conditions.rows; ++c) {
                const Index* const condition = conditions.row(c);
                const Tally sum = below[condition[1]] - below[condition[0]];
                if (sum.count < settings.min_count || sum.count > most) continue;
                if (sum.variance <= 0 || sum.variance >= settings.total_variance) continue;
                const Scored found{score(sum, settings), c};
                if (best.empty() || conditions.row(best.back().condition)[2] != condition[2]) {
                    best.push_back(found);
                } else {
                    best.back() = std::min(best.back(), found);
                }
            }
            best.resize(std::max(std::ssize(best), static_cast<std::ptrdiff_t>(chosen.cols)),
                        {-std::numeric_limits<double>::infinity(), -1});
            std::partial_sort(best.begin(), best.begin() + chosen.cols, best.end());
            for (Index k = 0; k < chosen.cols; ++k) {
                chosen.row(p)[k] = best[k].condition;
                scores.row(p)[k] = best[k].score;
            }
        };
    });
}

}  // namespace uvdro
