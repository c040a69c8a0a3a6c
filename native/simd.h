// Vectors of floats, as wide as the instruction set that this file is compiled for.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define FLATTEN __attribute__((flatten, noinline))
#define UNROLL _Pragma("GCC unroll 32")

namespace redetail {

using Size = std::ptrdiff_t;

#if defined(__AVX512F__)
constexpr Size kLanes = 16;
#elif defined(__AVX2__)
constexpr Size kLanes = 8;
#else
constexpr Size kLanes = 4;
#endif

using Vec = float __attribute__((vector_size(kLanes * 4)));
using Ints = int32_t __attribute__((vector_size(kLanes * 4)));
using Bits = uint32_t __attribute__((vector_size(kLanes * 4)));
using Lanes = std::make_index_sequence<kLanes>;

constexpr Size ceil_div(Size a, Size b) { return (a + b - 1) / b; }
constexpr Size round_up(Size a, Size b) { return ceil_div(a, b) * b; }

// Two nested loops as one. GCC unrolls an outer loop too late to keep the arrays that it indexes in registers.
template <int Rows, int Cols, class Body>
INLINE void for_each(Body body) {
  UNROLL for (int n = 0; n < Rows * Cols; n++) body(n / Cols, n % Cols);
}

// Calls `body(column, rest)` along a row. `rest` is a constant for all but a short last vector.
template <Size Step = kLanes, class Body>
INLINE void for_each_vector(Size count, Body body) {
  Size c = 0;
  for (; c + Step <= count; c += Step) body(c, Step);
  if (c < count) body(c, count - c);
}

constexpr float kRounder = 12582912.f;  // 1.5 * 2^23: adding it leaves the nearest integer in the low bits

INLINE Vec square(Vec x) { return x * x; }
INLINE Vec square_root(Vec x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#else
  return Vec{std::sqrt(x[0]), std::sqrt(x[1]), std::sqrt(x[2]), std::sqrt(x[3])};
#endif
}

INLINE Vec splat(float x) { return x - Vec{}; }

// Both give `b` if either is not a number.
#if defined(__AVX2__) && !defined(__AVX512F__)
// Beside a constant, GCC makes the plain form a comparison and a blend.
INLINE Vec max(Vec a, Vec b) { return _mm256_max_ps(a, b); }
INLINE Vec min(Vec a, Vec b) { return _mm256_min_ps(a, b); }
#else
INLINE Vec max(Vec a, Vec b) { return a > b ? a : b; }
INLINE Vec min(Vec a, Vec b) { return a < b ? a : b; }
#endif

// Unlike memcpy, a store of this type tells the compiler that no pointer or size has changed.
typedef float Unaligned __attribute__((vector_size(kLanes * 4), aligned(1)));

INLINE Vec load(const float* from) { return *reinterpret_cast<const Unaligned*>(from); }
INLINE void store(float* to, Vec v) { *reinterpret_cast<Unaligned*>(to) = v; }

// These two touch only the first `count` floats; the other lanes load as zero.
INLINE Vec load(const float* from, Size count) {
  if (__builtin_expect(count >= kLanes, true)) return load(from);
  if (count <= 0) return Vec{};
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps((1u << count) - 1, from);
#elif defined(__AVX2__)
  return _mm256_maskload_ps(from, (__m256i)(Ints{0, 1, 2, 3, 4, 5, 6, 7} < int32_t(count)));
#else
  Vec v{};
  for (Size i = 0; i < count; i++) v[i] = from[i];
  return v;
#endif
}

INLINE void store(float* to, Vec v, Size count) {
  if (__builtin_expect(count >= kLanes, true)) return store(to, v);
  if (count <= 0) return;
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, (1u << count) - 1, v);
#elif defined(__AVX2__)
  __m128 rest = _mm256_castps256_ps128(v);  // in pieces, since AMD's masked store is slow
  if (count & 4) _mm_storeu_ps(to, rest), rest = _mm256_extractf128_ps(v, 1), to += 4;
  if (count & 2) _mm_storeu_si64(to, (__m128i)rest), rest = _mm_movehl_ps(rest, rest), to += 2;
  if (count & 1) *to = rest[0];
#else
  for (Size i = 0; i < count; i++) to[i] = v[i];
#endif
}

template <size_t... I>
INLINE Ints lane_numbers(std::index_sequence<I...>) {
  return Ints{int32_t(I)...};
}

INLINE Vec first_lanes(Vec v, Size count) { return lane_numbers(Lanes{}) < int32_t(count) ? v : Vec{}; }

// The sum of the lanes, in every lane.
template <size_t Step = kLanes / 2, size_t... I>
INLINE Vec total(Vec v, std::index_sequence<I...> lanes) {
  v += __builtin_shufflevector(v, v, (I ^ Step)...);
  if constexpr (Step > 1) return total<Step / 2>(v, lanes);
  return v;
}

INLINE Vec total(Vec v) { return total(v, Lanes{}); }

// The sum of `term(i)` for each i below `count`.
template <class Term>
INLINE Vec sum_of(Size count, Term term) {
  Vec sums[4] = {};  // apart, so that none waits for another
  Size i = 0;
  for (; i + 4 <= count; i += 4) UNROLL for (Size j = 0; j < 4; j++) sums[j] += term(i + j);
  for (; i < count; i++) sums[0] += term(i);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

constexpr Size kRowsAtOnce = std::min<Size>(kLanes, 8);

template <size_t Step = kRowsAtOnce / 2, size_t... I>
INLINE Vec totals(Vec* rows, std::index_sequence<I...> lanes) {
  UNROLL for (size_t r = 0; r < Step; r++)
    rows[r] = __builtin_shufflevector(rows[r], rows[r + Step], (I & Step ? kLanes + I : I)...) +
              __builtin_shufflevector(rows[r], rows[r + Step], (I & Step ? kLanes + I - Step : I + Step)...);
  if constexpr (Step > 1) return totals<Step / 2>(rows, lanes);
  else if constexpr (kLanes > kRowsAtOnce) return rows[0] + __builtin_shufflevector(rows[0], rows[0], (I ^ kRowsAtOnce)...);
  else return rows[0];
}

// In lane i, the sum of `term(i, column, rest)` along a row. Rows share their shuffles, so each costs a few.
template <class Term>
INLINE Vec row_sums(Size width, Term term) {
  Vec sums[kRowsAtOnce] = {};
  for_each_vector(width, [&](Size c, Size rest) { UNROLL for (Size i = 0; i < kRowsAtOnce; i++) sums[i] += term(i, c, rest); });
  return totals(sums, Lanes{});
}

// Transposes a square of vectors by swapping ever smaller off-diagonal blocks.
template <size_t Step = kLanes / 2, size_t... I>
INLINE void transpose(Vec* rows, std::index_sequence<I...> lanes) {
  UNROLL for (size_t r = 0; r < kLanes; r++) {
    if (r & Step) continue;
    const Vec a = rows[r], b = rows[r + Step];
    rows[r] = __builtin_shufflevector(a, b, (I & Step ? kLanes + I - Step : I)...);
    rows[r + Step] = __builtin_shufflevector(a, b, (I & Step ? kLanes + I : I + Step)...);
  }
  if constexpr (Step > 1) transpose<Step / 2>(rows, lanes);
}

}  // namespace redetail
