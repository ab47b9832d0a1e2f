// One register of the instruction set being compiled, for the loops that compilers vectorise badly
// on their own. Without GCC's vector types, it is a single number. Only kernels.cpp includes this.
#pragma once

#include <math.h>
#include <string.h>

#include <cstdint>

#if defined(__GNUC__) && defined(__SSE2__)
#include <immintrin.h>
#endif

namespace uvdro::simd::UVDRO_TARGET {
namespace {

inline float root(float x) { return sqrtf(x); }
inline double root(double x) { return sqrt(x); }
inline double magnitude(double x) { return fabs(x); }

#ifdef __GNUC__
#if defined(__AVX512F__)
constexpr int kBytes = 64;
#elif defined(__AVX2__)
constexpr int kBytes = 32;
#else
constexpr int kBytes = 16;
#endif
typedef float Floats __attribute__((vector_size(kBytes)));
typedef double Doubles __attribute__((vector_size(kBytes)));
typedef std::int64_t Bits __attribute__((vector_size(kBytes)));

inline Doubles magnitude(Doubles x) { return (Doubles)((Bits)x & INT64_MAX); }
inline int count_bits(std::uint64_t word) { return __builtin_popcountll(word); }
#else
using Floats = float;
using Doubles = double;

inline int count_bits(std::uint64_t word) { return word ? 1 + count_bits(word & (word - 1)) : 0; }
#endif

constexpr int kFloats = sizeof(Floats) / sizeof(float);
constexpr int kDoubles = sizeof(Doubles) / sizeof(double);

// `not_below` sets a bit for each lane where a < b is false, as it is for NaN.
#if defined(__GNUC__) && defined(__AVX512F__)
inline Floats root(Floats x) { return _mm512_maskz_sqrt_ps(0xFFFF, x); }
/// The divider would take five times as long as these steps from a 14-bit estimate, which double
/// its digits and then mend the last bit. Requires a finite x.
inline Doubles root(Doubles x) {
    const Doubles inverse =
        _mm512_maskz_rsqrt14_pd(_mm512_cmp_pd_mask(x, Doubles{}, _CMP_GT_OQ), x);
    Doubles guess = x * inverse, half_inverse = 0.5 * inverse;
    const Doubles error = _mm512_fnmadd_pd(guess, half_inverse, 0.5 - Doubles{});
    guess = _mm512_fmadd_pd(guess, error, guess);
    half_inverse = _mm512_fmadd_pd(half_inverse, error, half_inverse);
    return _mm512_fmadd_pd(_mm512_fnmadd_pd(guess, guess, x), half_inverse, guess);
}
inline unsigned not_below(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ); }
#elif defined(__GNUC__) && defined(__AVX2__)
inline Floats root(Floats x) { return _mm256_sqrt_ps(x); }
inline Doubles root(Doubles x) { return _mm256_sqrt_pd(x); }
inline unsigned not_below(Floats a, Floats b) {
    return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_NLT_UQ));
}
#elif defined(__GNUC__) && defined(__SSE2__)
inline Floats root(Floats x) { return _mm_sqrt_ps(x); }
inline Doubles root(Doubles x) { return _mm_sqrt_pd(x); }
inline unsigned not_below(Floats a, Floats b) { return _mm_movemask_ps(_mm_cmpnlt_ps(a, b)); }
#elif defined(__GNUC__)
inline Floats root(Floats x) { return Floats{root(x[0]), root(x[1]), root(x[2]), root(x[3])}; }
inline Doubles root(Doubles x) { return Doubles{root(x[0]), root(x[1])}; }
inline unsigned not_below(Floats a, Floats b) {
    const auto below = a < b;
    return 15 ^ ((below[0] & 1) | (below[1] & 2) | (below[2] & 4) | (below[3] & 8));
}
#else
inline unsigned not_below(float a, float b) { return !(a < b); }
#endif

template <class Lanes, class T>
Lanes load_as(const T* from) {
    Lanes lanes;
    memcpy(&lanes, from, sizeof lanes);
    return lanes;
}
inline Floats load(const float* from) { return load_as<Floats>(from); }
inline Doubles load(const double* from) { return load_as<Doubles>(from); }

template <class Lanes, class T>
void store(T* to, Lanes lanes) {
    memcpy(to, &lanes, sizeof lanes);
}

inline double total(Doubles x) {
    double lanes[kDoubles];
    store(lanes, x);
    double sum = 0;
    for (int k = 0; k < kDoubles; ++k) sum += lanes[k];
    return sum;
}

inline Floats repeat(float x) { return x - Floats{}; }

}  // namespace
}  // namespace uvdro::simd::UVDRO_TARGET
