// The two types that a kernel's operands may have: float, and Bf16 where the instruction set has it.
//
// Products work on 32-bit words. A word is one float, or two bf16 numbers that follow each other along the
// depth of the product. Kernels are written once, for a type T, in terms of `Words<T>`. Sums are always float.
#pragma once

#include "simd.h"

namespace redetail {

template <class T>
constexpr Size kPerWord = sizeof(float) / sizeof(T);

template <class T>
constexpr Size words_for(Size count) {
  return ceil_div(count, kPerWord<T>);
}

template <class T>
struct Words;

template <>
struct Words<float> {
  // A vector of words from the vectors `numbers(0)`, ...: those that follow each other along a row.
  template <class Numbers>
  static INLINE Vec along(Numbers numbers) { return numbers(0); }

  // The same, from the same lanes of rows that follow each other. `part` takes such words apart.
  template <class Numbers>
  static INLINE Vec across(Numbers numbers) { return numbers(0); }
  static INLINE Vec part(Vec words, Size) { return words; }

  // Words that start with `numbers`, which T must hold exactly, and go on with the start of `words`.
  static INLINE Vec push_front(Vec numbers, Vec) { return numbers; }

  static INLINE Vec multiply_add(Vec sum, Vec a, Vec b) { return sum + a * b; }
  static INLINE Vec add(Vec sum, Vec words) { return sum + words; }
};

INLINE Vec load_words(const float* from, Size count) { return load(from, count); }
INLINE void store_words(float* to, Vec words, Size count) { store(to, words, count); }

#if defined(__AVX512BF16__)
struct Bf16 {
  uint16_t bits;
};

template <>
struct Words<Bf16> {
  template <class Numbers>
  static INLINE Vec along(Numbers numbers) {
    const Vec first = numbers(0), second = numbers(1);
    return (Vec)_mm512_cvtne2ps_pbh(second, first);
  }

  template <class Numbers>
  static INLINE Vec across(Numbers numbers) {
    const Ints order = lane_numbers(Lanes{}) * 0x10001 + (16 << 16);
    return (Vec)_mm512_permutexvar_epi16((__m512i)order, (__m512i)along(numbers));
  }

  static INLINE Vec part(Vec words, Size which) { return (Vec)(which ? (Bits)words & 0xffff0000 : (Bits)words << 16); }
  static INLINE Vec push_front(Vec numbers, Vec words) { return (Vec)((Bits)numbers >> 16 | (Bits)words << 16); }
  static INLINE Vec multiply_add(Vec sum, Vec a, Vec b) { return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b); }
  static INLINE Vec add(Vec sum, Vec words) { return multiply_add(sum, words, (Vec)(Bits{} + 0x3f803f80)); }
};

INLINE uint32_t first_bits(Size count) { return (uint64_t{1} << std::clamp<Size>(count, 0, 32)) - 1; }

// As for floats, these touch only the first `count` numbers.
INLINE Vec load(const Bf16* from, Size count) {
  const __m256i numbers = count >= kLanes ? _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(from))
                                          : _mm256_maskz_loadu_epi16(first_bits(count), from);
  return (Vec)((Bits)_mm512_maskz_cvtepu16_epi32(0xffff, numbers) << 16);
}

INLINE void store(Bf16* to, Vec v, Size count) {
  const __m256i numbers = (__m256i)_mm512_cvtneps_pbh(v);
  if (count >= kLanes) _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(to), numbers);
  else _mm256_mask_storeu_epi16(to, first_bits(count), numbers);
}

INLINE Vec load_words(const Bf16* from, Size count) {
  if (count >= 2 * kLanes) return load(reinterpret_cast<const float*>(from));
  return (Vec)_mm512_maskz_loadu_epi16(first_bits(count), from);
}

INLINE void store_words(Bf16* to, Vec words, Size count) {
  if (count >= 2 * kLanes) store(reinterpret_cast<float*>(to), words);
  else _mm512_mask_storeu_epi16(to, first_bits(count), (__m512i)words);
}
#endif

// A vector of words of T, from the first `count` numbers of a row of either type.
template <class T, class From>
INLINE Vec load_as(const From* from, Size count) {
  if constexpr (std::is_same_v<T, From>) return load_words(from, count);
  else return Words<T>::along([&](Size i) { return load(from + i * kLanes, count - i * kLanes); });
}

}  // namespace redetail
