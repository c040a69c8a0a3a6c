// Vectors of floats, as wide as the instruction set that this file is compiled for.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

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

INLINE Vec splat(float x) { return x - Vec{}; }
INLINE Vec max(Vec a, Vec b) { return a > b ? a : b; }

INLINE Vec load(const float* from) {
  Vec v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

INLINE void store(float* to, Vec v) { std::memcpy(to, &v, sizeof v); }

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
  _mm256_maskstore_ps(to, (__m256i)(Ints{0, 1, 2, 3, 4, 5, 6, 7} < int32_t(count)), v);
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

constexpr float kLog2E = 1.44269504f;

// 2^x to a relative 2e-7. The floor keeps later products clear of slow subnormal numbers.
INLINE Vec exp2(Vec x) {
  constexpr float kRounder = 12582912.f;  // 1.5 * 2^23: adding it leaves the integer in the low bits
  x = max(splat(-64.f), x);
  const Vec rounded = x + kRounder, f = x - (rounded - kRounder);
  const Vec p = 1.f + f * (0.693146978f + f * (0.240222421f + f * (0.0555073375f + f * (0.00967151431f + f * 0.0013264729f))));
  return (Vec)((Bits)p + ((Bits)rounded << 23));
}

struct Gelu {
  Vec value, slope;
};

// The exact GELU, with erf from Abramowitz and Stegun 7.1.26 (good to 1.5e-7).
INLINE Gelu gelu(Vec x) {
  const Vec t = 1.f / (1.f + 0.23164189f * max(x, -x));
  const Vec bell = exp2(x * x * (-0.5f * kLog2E));
  const Vec series = 0.127414796f + t * (-0.142248368f + t * (0.710706871f + t * (-0.726576014f + t * 0.530702715f)));
  const Vec tail = bell * t * series;
  const Vec below = x < 0.f ? tail : 1.f - tail;
  return {x * below, below + x * bell * 0.39894228f};
}

}  // namespace redetail
