#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace uvdro {

/// Calls act(k) for each k below `size` where test(k) holds, in order. Tests run 64 at a time, into
/// a mask: a branch on each would be a coin toss, and a store to a counted place stalls later
/// loads.
void for_each_where(std::size_t size, auto test, auto act) {
    for (std::size_t first = 0; first < size; first += 64) {
        const std::size_t count = std::min<std::size_t>(64, size - first);
        std::uint64_t mask = 0;
        for (std::size_t k = count; k-- > 0;) mask = 2 * mask + (test(first + k) ? 1 : 0);
        for (; mask != 0; mask &= mask - 1) act(first + std::countr_zero(mask));
    }
}

}  // namespace uvdro
