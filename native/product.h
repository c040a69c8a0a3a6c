// The matrix product under every kernel. Operands are words of T (see precision.h), and results are floats.
#pragma once

#include "lookahead.h"
#include "operands.h"

namespace redetail {

// The operand whose words are broadcast, one for each row of the result. It must lie in a tile.
struct Left {
  const float* words;
  Size rows, depth, row_step, depth_step;

  // From words that were made along rows, and across rows.
  static Left of(Matrix<> a) { return {a.data, a.rows, a.cols, a.stride, 1}; }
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

// sums = start(row, vector) + a · b
template <class T, int Height, int Width, class Start>
INLINE void multiply_block(Vec (&sums)[Height][Width], Left a, Right b, Start start, Lookahead::Fetcher& fetch) {
  for_each<Height, Width>([&](int i, int j) { sums[i][j] = kIsInteger<T> ? Vec{} : start(i, j); });
  for (Size k = kIsInteger<T>; k < a.depth; k++, a.words += a.depth_step, b.words += b.depth_step) {
    fetch();
    Vec right[Width];
    UNROLL for (int j = 0; j < Width; j++) right[j] = load(b.words + j * b.vector_step);
    for_each<Height, Width>([&](int i, int j) {
      uint32_t word;
      std::memcpy(&word, a.words + i * a.row_step, sizeof word);
      sums[i][j] = Words<T>::multiply_add(sums[i][j], (Vec)(word + Bits{}), right[j]);
    });
  }
  if constexpr (kIsInteger<T>)
    for_each<Height, Width>([&](int i, int j) {
      const Vec whole = __builtin_convertvector((Ints)sums[i][j], Vec);
      sums[i][j] = whole * a.words[i * a.row_step] * load(b.words + j * b.vector_step) + start(i, j);
    });
}

template <class T, int Width, int Height = tallest(Width)>
FLATTEN void multiply_panel(const Left& left, const Right& right, const Matrix<>& to, const Matrix<>& from, Size row = 0) {
  {
    const Left a = left;
    const Right b = right;
    const Matrix<> result = to, start = from;
    Lookahead::Fetcher fetch(Lookahead::of_this_thread());
    for (; row + Height <= round_up(a.rows, 2); row += Height) {
      Vec sums[Height][Width];
      multiply_block<T>(sums, a.from_row(row), b, [&](int i, int j) { return load(start[row + i] + j * kLanes); }, fetch);
      for_each<Height, Width>([&](int i, int j) { store(result[row + i] + j * kLanes, sums[i][j]); });
    }
  }
  if constexpr (Height > 2)
    if (row < left.rows) multiply_panel<T, Width, (Height > 4 ? 4 : 2)>(left, right, to, from, row);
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
  alignas(Vec) static float zeros[kWidest * kLanes];
  for_each_panel(b, [&](Right panel, Size column) {
    multiply_any_panel<T>(a, panel, result.columns(column, 0), start ? start.columns(column, 0) : Matrix<>{zeros});
  });
}

// A linear map, packed as [vectors of outputs][parts][words of inputs][lanes], and then its bias. Each part is an
// operand of its own; only Winograd's convolution has more than one.
template <class T>
struct Weights {
  float* words;
  Size outputs, inputs, parts;

  Size vectors() const { return ceil_div(outputs, kLanes); }
  Size part_step() const { return words_for<T>(inputs) * kLanes; }
  Size size() const { return vectors() * (parts * part_step() + kLanes); }
  float* bias() const { return words + vectors() * parts * part_step(); }
  Right columns() const { return {words, vectors(), kLanes, parts * part_step()}; }

  // `rows` has the parts of each output side by side. `offsets` may be absent.
  void pack(Matrix<> rows, Matrix<> offsets) const {
    Tile<> columns(inputs, kLanes);
    float* to = words;
    for (Size first = 0; first < outputs; first += kLanes)
      for (Size part = 0; part < parts; part++, to += part_step()) {
        rows_to_columns<T>(columns, outputs - first, inputs, rows_of(rows.slice(first, kLanes).columns(part * inputs, inputs)));
        std::copy_n(columns.data, part_step(), to);
      }
    std::fill(bias(), words + size(), 0.f);
    if (offsets) std::copy_n(offsets.data, outputs, bias());
  }

  // `rows` has words that were made along rows.
  void apply(Matrix<> rows, Matrix<> result) const { multiply<T>(Left::of(rows), columns(), result, {bias(), rows.rows, outputs, 0}); }
};

}  // namespace redetail
