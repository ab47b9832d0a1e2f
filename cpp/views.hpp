#pragma once

#include <cstdint>
#include <span>

namespace uvdro {

using Index = std::int64_t;
using Values = std::span<const double>;
using Indices = std::span<const Index>;

/// Row-major and not owning.
template <class T>
struct MatrixView {
    T* data = nullptr;
    Index rows = 0;
    Index cols = 0;

    T* row(Index i) const { return data + i * cols; }
};

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

}  // namespace uvdro
