#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace uvdro::simd {

template <class T>
struct CacheLineAllocator {
    using value_type = T;
    static constexpr std::align_val_t kLine{64};

    CacheLineAllocator() = default;
    template <class U>
    CacheLineAllocator(const CacheLineAllocator<U>&) {}

    T* allocate(std::size_t n) { return static_cast<T*>(::operator new(n * sizeof(T), kLine)); }
    void deallocate(T* first, std::size_t) { ::operator delete(first, kLine); }
    bool operator==(const CacheLineAllocator&) const = default;
};

/// For what kernels load by the register: a load that spans two cache lines costs two.
template <class T>
using AlignedVector = std::vector<T, CacheLineAllocator<T>>;

}  // namespace uvdro::simd
