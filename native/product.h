// The matrix product under every kernel. Operands are words of T (see precision.h), and sums are floats.
#pragma once

#include "lookahead.h"

namespace redetail {

// The operand whose words are broadcast, one for each row of the result. It must lie in a tile.
struct Left {
  const float* words;
  Size rows, depth, row_step, depth_step;

  template <class T>
  static Left of(Matrix<T> a) {
    return {reinterpret_cast<const float*>(a.data), a.rows, words_for<T>(a.cols), a.stride / kPerWord<T>, 1};
  }

  // `a` holds words that were made across rows.
  static Left transposed(Matrix<> a) { return {a.data, a.cols, a.rows, 1, a.stride}; }

  Left from_row(Size first) const { return {words + first * row_step, rows - first, depth, row_step, depth_step}; }
};

// The operand whose words are loaded as vectors, one lane for each column of the result.
struct Right {
  const float* words;
  Size vectors, depth_step, vector_step;

  static Right of(Matrix<> b) { return {b.data, ceil_div(b.cols, kLanes), b.stride, kLanes}; }
};

// A block of sums fills three quarters of the registers.
constexpr int kWidest = kLanes == 16 ? 4 : 2;
constexpr int tallest(int width) { return width < kWidest ? 8 : 6; }

template <class T, int Height, int Width>
INLINE void accumulate(Vec (&sums)[Height][Width], Left a, Right b, Lookahead::Fetcher& fetch) {
  for (Size k = 0; k < a.depth; k++, a.words += a.depth_step, b.words += b.depth_step) {
    fetch();
    Vec right[Width];
    UNROLL for (int j = 0; j < Width; j++) right[j] = load(b.words + j * b.vector_step);
    for_each<Height, Width>([&](int i, int j) {
      uint32_t word;
      std::memcpy(&word, a.words + i * a.row_step, sizeof word);
      sums[i][j] = Words<T>::multiply_add(sums[i][j], (Vec)(word + Bits{}), right[j]);
    });
  }
}

template <class T, int Width, int Height = tallest(Width)>
FLATTEN void multiply_panel(const Left& left, const Right& right, Matrix<> result, Matrix<> start, Size row = 0) {
  {
    const Left a = left;
    const Right b = right;
    Lookahead::Fetcher fetch(Lookahead::of_this_thread());
    for (; row + Height <= round_up(a.rows, 2); row += Height) {
      Vec sums[Height][Width];
      if (start) for_each<Height, Width>([&](int i, int j) { sums[i][j] = load(start[row + i] + j * kLanes); });
      else for_each<Height, Width>([&](int i, int j) { sums[i][j] = Vec{}; });
      accumulate<T>(sums, a.from_row(row), b, fetch);
      for_each<Height, Width>([&](int i, int j) { store(result[row + i] + j * kLanes, sums[i][j]); });
    }
  }
  if constexpr (Height > 2)
    if (row < left.rows) multiply_panel<T, Width, (Height > 4 ? 4 : 2)>(left, right, result, start, row);
}

template <class T, int Width = kWidest>
INLINE void multiply_any_panel(const Left& a, const Right& b, Matrix<> result, Matrix<> start) {
  if constexpr (Width > 1)
    if (b.vectors < Width) return multiply_any_panel<T, Width - 1>(a, b, result, start);
  multiply_panel<T, Width>(a, b, result, start);
}

// Cuts `b` into panels that are as equal as can be, and calls `use(panel, its first column)` for each.
template <class Use>
INLINE void for_each_panel(Right b, Use use) {
  for (Size panels = ceil_div(b.vectors, kWidest), first = 0; panels > 0; panels--) {
    const Size width = ceil_div(b.vectors - first, panels);
    use(Right{b.words + first * b.vector_step, width, b.depth_step, b.vector_step}, first * kLanes);
    first += width;
  }
}

// result = start + a · b, where `result` is a tile. `start` may be absent, `result` itself, or one row with stride 0.
template <class T>
FLATTEN void multiply(Left a, Right b, Matrix<> result, Matrix<> start = {}) {
  for_each_panel(b, [&](Right panel, Size column) {
    multiply_any_panel<T>(a, panel, result.columns(column, 0), start.columns(column, 0));
  });
}

// A linear map as Python packed it: [vectors of outputs][words of inputs][lanes], and a bias padded to match.
template <class T>
struct Weights {
  const float* words;
  float* bias;
  Size outputs, inputs;

  Right columns() const { return {words, ceil_div(outputs, kLanes), kLanes, words_for<T>(inputs) * kLanes}; }

  void apply(Matrix<T> rows, Matrix<> result) const {
    multiply<T>(Left::of(rows), columns(), result, {bias, rows.rows, outputs, 0});
  }
};

}  // namespace redetail
