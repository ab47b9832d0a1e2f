// What the binding files share: views of arrays, and running without the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>

#include "parallel.hpp"

namespace py = pybind11;
using namespace py::literals;

namespace uvdro {

template <class T>
using Array = py::array_t<T, py::array::c_style>;
using Doubles = Array<double>;

/// An array argument that is never copied behind the caller's back.
inline py::arg in_place(const char* name) { return py::arg(name).noconvert(); }

inline void require(bool condition, const char* message) {
    if (!condition) throw py::value_error(message);
}

template <class T>
std::span<const T> vector_view(const Array<T>& array) {
    require(array.ndim() == 1, "expected a 1-d array");
    return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class T>
std::span<const T> vector_view(const Array<T>& array, Index size) {
    require(array.size() == size, "an array has the wrong length");
    return vector_view(array);
}

inline std::span<double> output_view(Doubles& array) {
    return {array.mutable_data(), static_cast<std::size_t>(array.size())};
}

template <class T>
MatrixView<const T> matrix_view(const Array<T>& array) {
    require(array.ndim() == 2, "expected a 2-d array");
    return {array.data(), array.shape(0), array.shape(1)};
}

template <class T>
MatrixView<T> writable_view(Array<T>& array) {
    const auto view = matrix_view(array);
    return {array.mutable_data(), view.rows, view.cols};
}

template <class T>
MatrixView<T> square(MatrixView<T> view, Index size) {
    require(view.rows == size && view.cols == size, "expected an n-by-n array");
    return view;
}

inline void require_below(Indices indices, Index size) {
    require(std::ranges::all_of(indices, [&](Index k) { return 0 <= k && k < size; }),
            "an index is out of range");
}

/// Calls compute(execution) without the GIL, taking it back now and then to notice Ctrl-C.
template <class Compute>
auto run(int n_threads, Compute compute) {
    using Clock = std::chrono::steady_clock;
    const Execution execution{n_threads, [last = Clock::now()]() mutable {
                                  if (Clock::now() - last < std::chrono::milliseconds(100)) return;
                                  const py::gil_scoped_acquire locked;
                                  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
                                  last = Clock::now();
                              }};
    const py::gil_scoped_release unlocked;
    return compute(execution);
}

void bind_search(py::module_& m);

}  // namespace uvdro
