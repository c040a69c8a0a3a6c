// The exponential and GELU, each as exact as the type of the product that will take its result.
#pragma once

#include <cmath>

#include "precision.h"

namespace redetail {

constexpr float kLog2E = 1.44269504f;
constexpr int kLeastExponent = -64;  // keeps later products clear of slow subnormal numbers

// 2^x to a relative 2e-7, or if `Rough` 8e-5, for x within ±64.
template <bool Rough = false>
INLINE Vec exp2(Vec x) {
#if defined(__AVX512F__)
  const auto of_fraction = [](Vec f) {
    if (Rough) return 0.99992528f + f * (0.695833132f + f * (0.226067736f + f * 0.0780243571f));
    return 0.999999925f + f * (0.693153072f + f * (0.240153624f + f * (0.0558263076f + f * (0.00898934372f + f * 0.00187757805f))));
  };
  return _mm512_maskz_scalef_ps(0xffff, of_fraction(_mm512_maskz_reduce_ps(0xffff, x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)), x);
#else
  const auto of_rest = [](Vec f) {  // within ±1/2
    if (Rough) return 0.999928061f + f * (0.693261019f + f * (0.242611357f + f * 0.055171552f));
    return 1.00000007f + f * (0.693146967f + f * (0.240221196f + f * (0.0555071329f + f * (0.00967554633f + f * 0.00132764817f))));
  };
  x = min(splat(-kLeastExponent), max(splat(kLeastExponent), x));
  const Vec shifted = x + kRounder;
  return (Vec)((Bits)of_rest(x - (shifted - kRounder)) + ((Bits)shifted << 23));
#endif
}

struct Gelu {
  Vec value, slope;
};

#if defined(__AVX512F__)
// GELU(x) = max(x, 0) - gap(|x|), and the gap is one of 16 polynomials. Degree 2 is good to 1.2e-4, 3 to 2e-5 and 5 to 3e-7.
template <int Degree>
class GeluTable {
 public:
  GeluTable() {
    for (int piece = 0; piece < 16; piece++) {
      // Newton's form through Chebyshev's points, multiplied out.
      double points[Degree + 1], differences[Degree + 1], powers[Degree + 1] = {};
      for (int i = 0; i <= Degree; i++) {
        points[i] = kStep * (piece + std::cos(std::acos(-1.) * (i + 0.5) / (Degree + 1)) / 2);
        differences[i] = points[i] * std::erfc(points[i] / std::sqrt(2.)) / 2;
      }
      for (int order = 1; order <= Degree; order++)
        for (int i = Degree; i >= order; i--) differences[i] = (differences[i] - differences[i - 1]) / (points[i] - points[i - order]);
      for (int i = Degree; i >= 0; i--)
        for (int n = Degree; n >= 0; n--) powers[n] = (n ? powers[n - 1] : differences[i]) - points[i] * powers[n];
      for (int n = 0; n <= Degree; n++) factors_[n][piece] = powers[n];
    }
  }

  INLINE Gelu operator()(Vec x) const {
    const Vec a = min((Vec)((Bits)x & 0x7fffffff), splat(15.49f * kStep));
    const auto factor = [&, piece = (__m512i)(a * (1 / kStep) + kRounder)](int n) {
      return (Vec)_mm512_maskz_permutexvar_ps(0xffff, piece, factors_[n]);
    };
    Vec tilt = factor(Degree), gap = tilt * a + factor(Degree - 1);
    UNROLL for (int n = Degree - 2; n >= 0; n--) tilt = tilt * a + gap, gap = gap * a + factor(n);
    return {max(Vec{}, x) - gap, x < 0.f ? tilt : 1.f - tilt};
  }

 private:
  static constexpr float kStep = Degree > 2 ? 0.375f : 0.3f;
  Vec factors_[Degree + 1] = {};
};

template <int Degree>
inline const GeluTable<Degree> kGeluTable;

template <class T>
INLINE Gelu gelu(Vec x) {
  return kGeluTable<std::is_same_v<T, float> ? 5 : kIsInteger<T> ? 3 : 2>(x);
}
#else
// 1/2 and an odd polynomial, within ±4.4.
template <int Terms>
INLINE Vec odd_about_half(Vec x, const float (&factors)[Terms]) {
  const Vec bounded = min(splat(4.4f), max(splat(-4.4f), x)), squared = bounded * bounded;
  Vec sum = splat(factors[Terms - 1]);
  UNROLL for (int n = Terms - 2; n >= 0; n--) sum = sum * squared + factors[n];
  return 0.5f + bounded * sum;
}

// For integers, minimax fits that are good to 3e-5, and for the slope to 5e-4. For floats, erf from Abramowitz and
// Stegun 7.1.26, which is good to 1.5e-7.
template <class T>
INLINE Gelu gelu(Vec x) {
  if constexpr (kIsInteger<T>) {
    constexpr float kBelow[] = {0.398761358f, -0.0660761043f, 0.00964287081f, -0.00105495408f, 8.42876701e-05f,
                                -4.72442647e-06f, 1.74063277e-07f, -3.75348331e-09f, 3.56880443e-11f};
    constexpr float kSlope[] = {0.797046778f, -0.263075856f, 0.0568946235f, -0.00809870653f, 0.000778951126f,
                                -4.99215653e-05f, 2.03028675e-06f, -4.71613604e-08f, 4.74740458e-10f};
    return {max(splat(-4.4f), x) * odd_about_half(x, kBelow), odd_about_half(x, kSlope)};
  }
  const Vec t = 1.f / (1.f + 0.23164189f * max(x, -x));
  const Vec bell = exp2(x * x * (-0.5f * kLog2E));
  const Vec series = 0.127414796f + t * (-0.142248368f + t * (0.710706871f + t * (-0.726576014f + t * 0.530702715f)));
  const Vec tail = bell * t * series;
  const Vec below = x < 0.f ? tail : 1.f - tail;
  return {x * below, below + x * bell * 0.39894228f};
}
#endif

template <class T>
struct Exponential {
  // Words of e^x as Stored<T>, across rows, from `exponents(row)`, which gives x times `kUnit`.
  static constexpr float kUnit = kLog2E;
  template <class Exponents>
  static INLINE Vec across(Exponents exponents) { return exp2<kIsInteger<T>>(exponents(0)); }
};

#if defined(__AVX512BF16__)
template <>
struct Exponential<Bf16> {
  // Counted in 128ths, a power of two is nearly the bits of its own result: the whole part is the exponent, and a
  // table bends the fraction into the mantissa. That takes eight integer instructions for 32 numbers.
  static constexpr float kUnit = 128 * kLog2E;
  template <class Exponents>
  static INLINE Vec across(Exponents exponents) {
    const __m512i even = _mm512_maskz_cvtps_epi32(0xffff, exponents(0)), odd = _mm512_maskz_cvtps_epi32(0xffff, exponents(1));
    const Ints interleave = (lane_numbers(Lanes{}) & 3) * 0x02020202 + 0x09080100;
    __m512i x = _mm512_shuffle_epi8(_mm512_packs_epi32(even, odd), (__m512i)interleave);
    x = _mm512_max_epi16(x, _mm512_set1_epi16(128 * kLeastExponent));
    return (Vec)_mm512_adds_epi16(x, _mm512_permutex2var_epi16(kBends.low, _mm512_srli_epi16(x, 1), kBends.high));
  }

 private:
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

  static inline const Bends kBends;
};
#endif

}  // namespace redetail
