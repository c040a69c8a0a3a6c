// The types that a product's operands may have: float, and Bf16 and Int16 where the instruction set has them.
//
// Products work on 32-bit words. A word is one float, or two 16-bit numbers that follow each other along the
// depth of the product. Kernels are written once, for a type T, in terms of `Words<T>`. Results are always float.
#pragma once

#include "simd.h"

namespace redetail {

// Numbers become integers only on their way into a product; see operands.h.
struct Int16 {
  int16_t value;
};

template <class T>
constexpr bool kIsInteger = std::is_same_v<T, Int16>;

// The type of the maps between products.
template <class T>
using Stored = std::conditional_t<kIsInteger<T>, float, T>;

template <class T>
constexpr Size kPerWord = sizeof(float) / sizeof(T);

template <class T>
constexpr Size words_for(Size count) {
  return ceil_div(count, kPerWord<T>) + kIsInteger<T>;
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

// Its sums are integers too, until a product ends.
template <>
struct Words<Int16> {
  using Halves = int16_t __attribute__((vector_size(kLanes * 4)));

  template <class Numbers>
  static INLINE Vec along(Numbers numbers) { return low_halves(rounded(numbers(0)), rounded(numbers(1)), Lanes{}); }

  template <class Numbers>
  static INLINE Vec across(Numbers numbers) {
    const Bits low = (Bits)rounded(numbers(0)), high = (Bits)rounded(numbers(1));
#if defined(__AVX512F__)
    const Ints low_to_high = (lane_numbers(Lanes{}) & 3) * 0x04040000 + 0x01000000;
    return (Vec)_mm512_mask_shuffle_epi8((__m512i)low, 0xcccccccccccccccc, (__m512i)high, (__m512i)low_to_high);
#else
    return (Vec)((low & 0xffff) | high << 16);
#endif
  }

#if defined(__AVX512VNNI__)
  // GCC copies the sum back and forth around the intrinsic.
  static INLINE Vec multiply_add(Vec sum, Vec a, Vec b) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
#elif defined(__AVX2__)
  static INLINE Vec multiply_add(Vec sum, Vec a, Vec b) {
    asm("vpaddd %1, %0, %0" : "+x"(sum) : "x"(_mm256_madd_epi16((__m256i)a, (__m256i)b)));
    return sum;
  }
#endif

 private:
  static INLINE Halves rounded(Vec x) { return (Halves)(x + kRounder); }

  template <size_t... I>
  static INLINE Vec low_halves(Halves a, Halves b, std::index_sequence<I...>) {
    return (Vec)__builtin_shufflevector(a, b, (2 * I)..., (2 * (kLanes + I))...);
  }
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
