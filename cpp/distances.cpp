#include "distances.hpp"

#include <algorithm>
#include <cmath>

#include "simd/dispatch.hpp"

namespace uvdro {
namespace {

double penalty(Metric metric, double difference) {
    return metric == simd::kManhattan ? std::abs(difference) : difference * difference;
}

}  // namespace

double Points::operator()(Index a, Index b) const {
    return simd::kernels().distance[metric](points.row(a), points.row(b), points.cols);
}

double SparsePoints::operator()(Index a, Index b) const {
    Index p = starts[a], q = starts[b];
    double sum = 0;
    while (p < starts[a + 1] || q < starts[b + 1]) {
        const Index next_a = p < starts[a + 1] ? features[p] : width;
        const Index next_b = q < starts[b + 1] ? features[q] : width;
        const double x = next_a <= next_b ? values[p++] : 0;
        const double y = next_b <= next_a ? values[q++] : 0;
        sum += penalty(metric, x - y);
    }
    return metric == simd::kEuclidean ? std::sqrt(sum) : sum;
}

double SparsePoints::norm(Index a) const {
    double sum = 0;
    for (Index p = starts[a]; p < starts[a + 1]; ++p) sum += penalty(metric, values[p]);
    return sum;
}

double Term::operator()(Index i, Index j) const {
    const Index a = item_of_row[i], b = item_of_row[j];
    return weight * std::visit([&](const auto& kind) { return kind(a, b); }, items);
}

double Distances::operator()(Index i, Index j) const {
    double sum = 0;
    for (const Term& term : terms) sum += term(i, j);
    return sum;
}

void Distances::prefetch([[maybe_unused]] Index row) const {
#ifdef __GNUC__
    constexpr Index kLine = 8, kMost = 4 * kLine;  // the hardware fetches the rest of a long point
    for (const Term& term : terms) {
        const auto* kind = std::get_if<Points>(&term.items);
        if (!kind) continue;
        const double* point = kind->points.row(term.item_of_row[row]);
        for (Index k = 0; k < std::min(kind->points.cols, kMost); k += kLine) {
            __builtin_prefetch(point + k);
        }
    }
#endif
}

}  // namespace uvdro
