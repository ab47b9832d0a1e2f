#include "../bindings.hpp"

#include "search/conditions.hpp"

namespace uvdro {

void bind_search(py::module_& m) {
    m.def(
        "best_conditions",
        [](const Array<Bin>& bins, const Array<Index>& term_starts, const Array<Bin>& terms,
           const Array<Index>& tallies, const Array<Index>& conditions,
           const std::vector<Array<Index>>& parents,
           std::tuple<Index, Index, Index, double> settings, Index keep, int n_threads) {
            const Index n = matrix_view(bins).rows;
            const BinnedRows rows{matrix_view(bins), vector_view(term_starts, n + 1),
                                  vector_view(terms), matrix_view(tallies)};
            require(rows.tallies.rows == n && rows.tallies.cols == 4, "expected 4 tallies a row");
            require(std::ranges::is_sorted(rows.term_starts), "term_starts must not fall");
            require_below(rows.term_starts, terms.size() + 1);
            const auto runs = matrix_view(conditions);
            require(runs.cols == 3, "expected 3 numbers a condition");
            for (Index c = 0; c < runs.rows; ++c) {
                const Index first = runs.row(c)[0], stop = runs.row(c)[1];
                require(0 <= first && first <= stop && stop <= INT32_MAX, "not a run of bins");
            }
            std::vector<Indices> groups;
            for (const auto& parent : parents) {
                require_below(groups.emplace_back(vector_view(parent)), n);
            }
            const std::array<Index, 2> shape{std::ssize(groups), keep};
            Array<Index> chosen(shape);
            Doubles scores(shape);
            const auto which = writable_view(chosen);
            const auto how_good = writable_view(scores);
            const auto search =
                std::apply([](auto... v) { return SearchSettings{v...}; }, settings);
            run(n_threads, [&](auto& on) {
                best_conditions(rows, runs, groups, search, which, how_good, on);
            });
            return py::make_tuple(chosen, scores);
        },
        in_place("bins"), "term_starts"_a, in_place("terms"), "tallies"_a, "conditions"_a,
        "parents"_a, "settings"_a, "keep"_a, "n_threads"_a);
}

}  // namespace uvdro
