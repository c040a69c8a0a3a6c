// The matrix product under every kernel. Sums are always fp32; operands are fp32, or rounded to bf16.
//
// Two bf16 numbers that follow each other along the depth fill one 32-bit word, so after packing
// the same loop serves both precisions, at half the depth.
#pragma once

#include "matrix.h"

namespace redetail {

#if defined(__AVX512BF16__)
constexpr bool kHasBf16 = true;

INLINE Vec pack_neighbours(Vec first, Vec second) { return (Vec)_mm512_cvtne2ps_pbh(second, first); }

INLINE Vec pack_across(Vec even, Vec odd) {
  const Ints order = Ints{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x10001 + (16 << 16);
  return (Vec)_mm512_permutexvar_epi16((__m512i)order, (__m512i)pack_neighbours(even, odd));
}
#else
constexpr bool kHasBf16 = false;
#endif

template <bool Bf16>
INLINE Vec multiply_add(Vec sum, Vec a, Vec b) {
#if defined(__AVX512BF16__)
  if constexpr (Bf16) return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#endif
  return sum + a * b;
}

// Set each operand when it changes, then call `into`. The right operand and the result must be tiles.
class Product {
 public:
  explicit Product(bool bf16) : bf16_(bf16 && kHasBf16) {}

  Product& left(Matrix a) {
    if (bf16_) a = pack_rows(a, packed_left_);
    left_ = {a.data, a.rows, a.cols, a.stride, 1};
    return *this;
  }

  // `a` must be a tile.
  Product& left_transposed(Matrix a) {
    if (bf16_) a = pack_columns(a, packed_left_);
    left_ = {a.data, a.cols, a.rows, 1, a.stride};
    return *this;
  }

  Product& right(Matrix b) {
    right_ = bf16_ ? pack_columns(b, packed_right_) : b;
    return *this;
  }

  void into(Matrix result, bool add = false) const {
    const Size vectors = ceil_div(right_.cols, kLanes), width = ceil_div(vectors, ceil_div(vectors, kWidest));
    for (Size v = 0; v < vectors; v += width) {
      const Panel panel{left_, right_.data + v * kLanes, right_.stride, result.data + v * kLanes, result.stride, add};
      if (bf16_) multiply_panel<kHasBf16, kWidest>(panel, std::min(width, vectors - v));
      else multiply_panel<false, kWidest>(panel, std::min(width, vectors - v));
    }
  }

 private:
  struct Left {
    const float* data;
    Size rows, depth, row_step, depth_step;
  };

  struct Panel {
    Left a;
    const float* b;
    Size b_stride;
    float* c;
    Size c_stride;
    bool add;
  };

  // A block of sums fills three quarters of the registers.
  static constexpr int kWidest = kLanes == 16 ? 4 : 2;
  static constexpr int tallest(int width) { return kLanes == 16 && width < 4 ? 8 : 6; }

  template <bool Bf16, int Width>
  static void multiply_panel(const Panel& panel, Size width) {
    if constexpr (Width > 1)
      if (width < Width) return multiply_panel<Bf16, Width - 1>(panel, width);
    multiply_rows<Bf16, Width, tallest(Width)>(panel, 0);
  }

  template <bool Bf16, int Width, int Height>
  static void multiply_rows(const Panel& panel, Size row) {
    const Panel p = panel;  // a copy, which the stores below cannot alias
    for (; row + Height <= p.a.rows; row += Height) {
      Vec sums[Height][Width];
      float* c = p.c + row * p.c_stride;
      UNROLL for (int i = 0; i < Height; i++)
        UNROLL for (int j = 0; j < Width; j++) sums[i][j] = p.add ? load(c + i * p.c_stride + j * kLanes) : Vec{};
      const float *a = p.a.data + row * p.a.row_step, *b = p.b;
      for (Size k = 0; k < p.a.depth; k++, a += p.a.depth_step, b += p.b_stride) {
        Vec right[Width];
        UNROLL for (int j = 0; j < Width; j++) right[j] = load(b + j * kLanes);
        UNROLL for (int i = 0; i < Height; i++) {
          uint32_t word;
          std::memcpy(&word, a + i * p.a.row_step, sizeof word);
          const Vec left = (Vec)(word + Bits{});
          UNROLL for (int j = 0; j < Width; j++) sums[i][j] = multiply_add<Bf16>(sums[i][j], left, right[j]);
        }
      }
      UNROLL for (int i = 0; i < Height; i++)
        UNROLL for (int j = 0; j < Width; j++) store(c + i * p.c_stride + j * kLanes, sums[i][j]);
    }
    if constexpr (Height > 1)
      if (row < p.a.rows) multiply_rows<Bf16, Width, Height - 1>(panel, row);
  }

  static Matrix pack_rows([[maybe_unused]] Matrix from, Tile& tile) {
#if defined(__AVX512BF16__)
    tile.reshape(from.rows, ceil_div(from.cols, 2));
    const Matrix to = tile;
    for (Size r = 0; r < from.rows; r++)
      for (Size c = 0; c < from.cols; c += 2 * kLanes) {
        const Size rest = from.cols - c;
        store(to[r] + c / 2, pack_neighbours(load(from[r] + c, rest), load(from[r] + c + kLanes, rest - kLanes)));
      }
#endif
    return tile;
  }

  static Matrix pack_columns([[maybe_unused]] Matrix from, Tile& tile) {
#if defined(__AVX512BF16__)
    tile.reshape(ceil_div(from.rows, 2), from.cols);
    const Matrix to = tile;
    for (Size r = 0; r < from.rows; r += 2)
      for (Size c = 0; c < from.cols; c += kLanes)
        store(to[r / 2] + c, pack_across(load(from[r] + c), r + 1 < from.rows ? load(from[r + 1] + c) : Vec{}));
#endif
    return tile;
  }

  const bool bf16_;
  Left left_{};
  Matrix right_;
  Tile packed_left_, packed_right_;
};

}  // namespace redetail
