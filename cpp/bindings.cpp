// Guards memory, releases the GIL and calls. Values are validated in Python.
#include "bindings.hpp"

#include <limits>

#include "objective.hpp"
#include "pairwise.hpp"
#include "simd/dispatch.hpp"
#include "solver/projector.hpp"

namespace uvdro {
namespace {

Metric parse_metric(const std::string& name) {
    if (name == "euclidean") return simd::kEuclidean;
    if (name == "sqeuclidean") return simd::kSquaredEuclidean;
    require(name == "manhattan", "unknown metric");
    return simd::kManhattan;
}

/// Reads a sequence of `uvdro._solver.backend.Term`, and keeps its arrays alive.
class BoundDistances : public Distances {
  public:
    BoundDistances(Index n_rows, const py::sequence& source) : Distances{n_rows, {}} {
        require(0 < size && size < std::numeric_limits<Node>::max(), "unsupported number of rows");
        for (const py::handle term : source) {
            terms.push_back(
                {read_items(term.attr("metric").cast<std::string>(), term.attr("items")),
                 vector_view(hold<Index>(term.attr("item_of_row")), size),
                 term.attr("weight").cast<double>()});
            require_below(terms.back().item_of_row,
                          std::visit([](auto& kind) { return kind.size(); }, terms.back().items));
        }
    }

  private:
    template <class T>
    Array<T> hold(const py::object& source) {
        const Array<T> array(source);
        arrays_.push_back(array);
        return array;
    }

    decltype(Term::items) read_items(const std::string& metric, const py::object& items) {
        if (metric == "labels") return Labels{vector_view(hold<double>(items))};
        if (metric == "table") {
            const auto table = matrix_view(hold<double>(items));
            return Table{square(table, table.rows)};
        }
        if (py::isinstance<py::array>(items)) {
            return Points{matrix_view(hold<double>(items)), parse_metric(metric)};
        }
        const Indices starts = vector_view(hold<Index>(items.attr("indptr")));
        const Indices features = vector_view(hold<Index>(items.attr("indices")));
        const auto width = items.attr("shape").cast<std::pair<Index, Index>>().second;
        require_below(starts, std::ssize(features) + 1);
        require_below(features, width);
        require(items.attr("has_canonical_format").cast<bool>(), "sparse rows must be sorted");
        return SparsePoints{starts, features,
                            vector_view(hold<double>(items.attr("data")), std::ssize(features)),
                            width, parse_metric(metric)};
    }

    std::vector<py::object> arrays_;
};

void bind_distances(py::module_& m) {
    py::class_<BoundDistances>(m, "Distances")
        .def(py::init<Index, const py::sequence&>(), "n_rows"_a, "terms"_a);
    m.def(
        "fill_distances",
        [](const BoundDistances& distances, Index first_column, Doubles out, int n_threads) {
            const auto view = writable_view(out);
            require(view.rows <= distances.size && first_column >= 0 &&
                        first_column + view.cols <= distances.size,
                    "the output is larger than the distances");
            run(n_threads, [&](auto& on) { fill_distances(distances, first_column, view, on); });
        },
        "distances"_a, "first_column"_a, in_place("out"), "n_threads"_a);
    m.def(
        "paired_distances",
        [](const BoundDistances& distances, const Array<Index>& rows, const Array<Index>& columns) {
            const Indices i = vector_view(rows), j = vector_view(columns, rows.size());
            require_below(i, distances.size);
            require_below(j, distances.size);
            Doubles result(rows.size());
            const auto out = output_view(result);
            run(1, [&](auto& on) {
                for (std::size_t k = 0; k < out.size(); ++k) {
                    if (k % 1024 == 0) on.poll();
                    out[k] = distances(i[k], j[k]);
                }
            });
            return result;
        },
        "distances"_a, "rows"_a, "columns"_a);
    m.def(
        "mean_distance",
        [](const BoundDistances& distances, const Doubles& shares, int n_threads) {
            const Values p = vector_view(shares, distances.size);
            return run(n_threads, [&](auto& on) { return mean_distance(distances, p, on); });
        },
        "distances"_a, "shares"_a, "n_threads"_a);
    m.def(
        "distances_from_gram",
        [](const Doubles& points, const std::string& metric, const Doubles& norms,
           Index first_column, double weight, Doubles gram, int n_threads) {
            const Points kind{matrix_view(points), parse_metric(metric)};
            const Values squares = vector_view(norms, kind.size());
            const auto view = writable_view(gram);
            require(view.rows == (first_column == 0 ? view.cols : first_column) &&
                        first_column + view.cols == kind.size(),
                    "the products do not match the points");
            run(n_threads, [&](auto& on) {
                distances_from_gram(kind, squares, first_column, weight, view, on);
            });
        },
        "points"_a, "metric"_a, "norms"_a, "first_column"_a, "weight"_a, in_place("gram"),
        "n_threads"_a);
}

template <class T>
void bind_adagrad(py::module_& m) {
    m.def(
        "adagrad_step",
        [](const Array<T>& distances, const Doubles& weights, double lipschitz,
           double learning_rate, double epsilon, Array<T> plan, Array<T> squares, int n_threads) {
            const Values w = vector_view(weights);
            const Index n = weights.size();
            const auto d = square(matrix_view(distances), n);
            const auto b = square(writable_view(plan), n), s = square(writable_view(squares), n);
            Doubles net_outflow(n);
            const auto out = output_view(net_outflow);
            const double cost = run(n_threads, [&](auto& on) {
                return adagrad_step(d, w, {lipschitz, learning_rate, epsilon}, b, s, out, on);
            });
            return py::make_tuple(net_outflow, cost);
        },
        in_place("distances"), "weights"_a, "lipschitz"_a, "learning_rate"_a, "epsilon"_a,
        in_place("plan"), in_place("squares"), "n_threads"_a);
}

void bind_objective(py::module_& m) {
    m.def(
        "tail_risk",
        [](const Doubles& residuals, const Doubles& shares, double alpha,
           std::optional<double> eta) {
            require(residuals.size() > 0, "no residuals");
            const Values r = vector_view(residuals), p = vector_view(shares, residuals.size());
            Doubles weights(residuals.size());
            const auto out = output_view(weights);
            const TailRisk risk = run(1, [&](auto&) { return tail_risk(r, p, alpha, eta, out); });
            return py::make_tuple(risk.value, risk.eta, weights);
        },
        "residuals"_a, "shares"_a, "alpha"_a, "eta"_a);
    m.def(
        "plan_sums",
        [](const BoundDistances& distances, const Doubles& plan, int n_threads) {
            const auto b = square(matrix_view(plan), distances.size);
            Doubles net_outflow(distances.size);
            const auto out = output_view(net_outflow);
            const double cost =
                run(n_threads, [&](auto& on) { return plan_sums(distances, b, out, on); });
            return py::make_tuple(net_outflow, cost);
        },
        "distances"_a, in_place("plan"), "n_threads"_a);
    bind_adagrad<float>(m);
    bind_adagrad<double>(m);
}

template <class T, class Items, class Field>
Array<T> column(const Items& items, Field field) {
    Array<T> out(std::ssize(items));
    std::ranges::transform(items, out.mutable_data(), field);
    return out;
}

/// In the order of the fields of `uvdro._solver.backend.Projection`.
py::tuple to_tuple(const Projection& p) {
    return py::make_tuple(
        column<double>(p.weights, std::identity{}), column<Index>(p.trees, std::identity{}),
        column<Index>(p.flows, [](auto& flow) { return flow.edge.source; }),
        column<Index>(p.flows, [](auto& flow) { return flow.edge.target; }),
        column<double>(p.flows, [](auto& flow) { return flow.edge.cost; }),
        column<double>(p.flows, &Flow::amount), p.eta, p.norm_multiplier, p.converged);
}

template <auto method>
py::tuple project_by(Projector& self, const Doubles& losses, const Doubles& center, double mu,
                     double slack, int n_threads) {
    const Values l = vector_view(losses, self.size()), c = vector_view(center, self.size());
    return to_tuple(run(n_threads, [&](auto& on) { return (self.*method)(l, c, mu, slack, on); }));
}

void bind_solver(py::module_& m) {
    py::class_<Projector>(m, "Projector")
        .def(py::init([](const BoundDistances& costs, const Doubles& shares, double alpha) {
                 return std::make_unique<Projector>(costs, vector_view(shares, costs.size), alpha);
             }),
             "costs"_a, "shares"_a, "alpha"_a, py::keep_alive<1, 2>())
        .def("project", &project_by<&Projector::project>, "losses"_a, "center"_a, "mu"_a, "slack"_a,
             "n_threads"_a)
        .def("relax", &project_by<&Projector::relax>, "losses"_a, "center"_a, "mu"_a, "slack"_a,
             "n_threads"_a)
        .def(
            "seed",
            [](Projector& self, Index largest_block, int n_threads) {
                run(n_threads, [&](auto& on) { self.seed(largest_block, on); });
            },
            "largest_block"_a, "n_threads"_a)
        .def(
            "scan",
            [](Projector& self, int per_row, int n_threads) {
                require(per_row > 0, "per_row must be positive");
                return run(n_threads, [&](auto& on) { return self.scan(per_row, on); });
            },
            "per_row"_a, "n_threads"_a)
        .def(
            "survey",
            [](Projector& self, int per_row, int stride, int n_threads) {
                require(per_row > 0 && stride > 0, "per_row and stride must be positive");
                run(n_threads, [&](auto& on) { self.survey(per_row, stride, on); });
            },
            "per_row"_a, "stride"_a, "n_threads"_a)
        .def(
            "repair",
            [](Projector& self, const Doubles& weights, int per_row, int n_threads) {
                require(per_row > 0, "per_row must be positive");
                auto result = column<double>(vector_view(weights, self.size()), std::identity{});
                const auto out = output_view(result);
                run(n_threads, [&](auto& on) { self.repair(out, per_row, on); });
                return result;
            },
            "weights"_a, "per_row"_a, "n_threads"_a);
}

}  // namespace
}  // namespace uvdro

PYBIND11_MODULE(_core, m) {
    uvdro::bind_distances(m);
    uvdro::bind_objective(m);
    uvdro::bind_solver(m);
    uvdro::bind_search(m);
    m.def("openmp_threads", &uvdro::openmp_threads);
    m.def("supported_targets", &uvdro::simd::supported_targets);
    m.def("current_target", &uvdro::simd::current_target);
    m.def("use_target", &uvdro::simd::use_target, "name"_a);
}
