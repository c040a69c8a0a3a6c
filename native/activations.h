// The exponential and GELU, each as exact as the type that will hold its result.
#pragma once

#include <cmath>

#include "precision.h"

namespace redetail {

constexpr float kLog2E = 1.44269504f;
constexpr float kRounder = 12582912.f;  // 1.5 * 2^23: adding it leaves the nearest integer in the low bits
constexpr int kLeastExponent = -64;     // keeps later products clear of slow subnormal numbers

// 2^x to a relative 2e-7, for x within ±64.
INLINE Vec exp2(Vec x) {
  x = min(splat(-kLeastExponent), max(splat(kLeastExponent), x));
  const Vec rounded = x + kRounder, f = x - (rounded - kRounder);
  const Vec p = 1.f + f * (0.693146978f + f * (0.240222421f + f * (0.0555073375f + f * (0.00967151431f + f * 0.0013264729f))));
  return (Vec)((Bits)p + ((Bits)rounded << 23));
}

struct Gelu {
  Vec value, slope;
};

template <class T>
struct Activations;

template <>
struct Activations<float> {
  // Words of e^x, across rows, from `exponents(row)`, which gives x times `kUnit`.
  static constexpr float kUnit = kLog2E;
  template <class Exponents>
  static INLINE Vec exp_across(Exponents exponents) { return exp2(exponents(0)); }

  // With erf from Abramowitz and Stegun 7.1.26, which is good to 1.5e-7.
  static INLINE Gelu gelu(Vec x) {
    const Vec t = 1.f / (1.f + 0.23164189f * max(x, -x));
    const Vec bell = exp2(x * x * (-0.5f * kLog2E));
    const Vec series = 0.127414796f + t * (-0.142248368f + t * (0.710706871f + t * (-0.726576014f + t * 0.530702715f)));
    const Vec tail = bell * t * series;
    const Vec below = x < 0.f ? tail : 1.f - tail;
    return {x * below, below + x * bell * 0.39894228f};
  }
};

#if defined(__AVX512BF16__)
template <>
struct Activations<Bf16> {
  // Counted in 128ths, a power of two is nearly the bits of its own result: the whole part is the exponent, and a
  // table bends the fraction into the mantissa. That takes eight integer instructions for 32 numbers.
  static constexpr float kUnit = 128 * kLog2E;
  template <class Exponents>
  static INLINE Vec exp_across(Exponents exponents) {
    const __m512i even = _mm512_maskz_cvtps_epi32(0xffff, exponents(0)), odd = _mm512_maskz_cvtps_epi32(0xffff, exponents(1));
    const Ints interleave = (lane_numbers(Lanes{}) & 3) * 0x02020202 + 0x09080100;
    __m512i x = _mm512_shuffle_epi8(_mm512_packs_epi32(even, odd), (__m512i)interleave);
    x = _mm512_max_epi16(x, _mm512_set1_epi16(128 * kLeastExponent));
    return (Vec)_mm512_adds_epi16(x, _mm512_permutex2var_epi16(kBends.low, _mm512_srli_epi16(x, 1), kBends.high));
  }

  // GELU(x) = max(x, 0) - gap(|x|), and the gap is one of 16 parabolas. It is good to 1.2e-4.
  static INLINE Gelu gelu(Vec x) {
    const Vec a = min((Vec)((Bits)x & 0x7fffffff), splat(15 * kStep));
    const Ints piece = (Ints)(a * (1 / kStep) + kRounder);
    const auto of_piece = [&](Vec table) { return (Vec)_mm512_maskz_permutexvar_ps(0xffff, (__m512i)piece, table); };
    const Vec square = of_piece(kGap.square), inner = of_piece(kGap.linear) + a * square, tilt = inner + a * square;
    return {max(Vec{}, x) - of_piece(kGap.constant) - a * inner, x < 0.f ? tilt : 1.f - tilt};
  }

 private:
  static constexpr float kStep = 0.3f;

  struct Bends {
    __m512i low, high;

    Bends() {
      int16_t table[64];
      for (int i = 0; i < 64; i++) {
        const double fraction = (2 * i + 0.5) / 128;
        table[i] = std::lround(128 * (127 + std::exp2(fraction) - 1 - fraction));
      }
      low = _mm512_loadu_si512(table), high = _mm512_loadu_si512(table + 32);
    }
  };

  struct Parabolas {
    Vec constant{}, linear{}, square{};

    Parabolas() {
      const auto gap = [](double a) { return a * std::erfc(a / std::sqrt(2.)) / 2; };
      for (int i = 0; i < 16; i++) {
        const double middle = i * kStep, reach = kStep * std::sqrt(3.) / 4;  // Chebyshev's three points
        const double before = gap(middle - reach), at = gap(middle), after = gap(middle + reach);
        const double slope = (after - before) / (2 * reach), bend = (after - 2 * at + before) / (2 * reach * reach);
        square[i] = bend, linear[i] = slope - 2 * bend * middle, constant[i] = at - (slope - bend * middle) * middle;
      }
    }
  };

  static inline const Bends kBends;
  static inline const Parabolas kGap;
};
#endif

}  // namespace redetail
