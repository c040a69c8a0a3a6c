// Makes rows of numbers into the words that a product takes. Rows are given as `row(i)`, a pointer, so that they can
// be gathered. Each function fills the tile `to`, and gives the part that it filled.
//
// For Int16, each line of numbers along the depth of the product is scaled to a length of 2^15, and its scale follows
// it as one more word. No sum of products can then overflow, and an error is about 2^-17 of the line's length.
#pragma once

#include "matrix.h"

namespace redetail {

constexpr float kLongest = 32760;  // short of 2^15, to allow for rounding

// What one step of the integers is worth, in lines whose squares add up to `squares`.
INLINE Vec step_for(Vec squares) { return square_root(squares + 1e-30f) * (1 / kLongest); }

// The depth runs along each row. `to` may be the rows' own tile.
template <class T, class Row>
FLATTEN Matrix<> pack_along(Matrix<> to, Size count, Size width, Row row) {
  const Matrix<> words = to.top(count).left(words_for<T>(width));
  if constexpr (kIsInteger<T>) {
    for (Size first = 0; first < count; first += kRowsAtOnce) {
      const float* from[kRowsAtOnce];
      UNROLL for (Size i = 0; i < kRowsAtOnce; i++) from[i] = row(std::min(first + i, count - 1));
      const Vec steps = step_for(row_sums(width, [&](Size i, Size c, Size rest) { return square(load(from[i] + c, rest)); }));
      const Vec factors = 1.f / steps;
      for (Size i = 0; i < std::min(kRowsAtOnce, count - first); i++) {
        float* target = words[first + i];
        const auto put = [target, numbers = from[i], factor = factors[i]](Size c, Size rest) {
          store(target + c / 2, Words<T>::along([&](Size j) { return load(numbers + c + j * kLanes, rest - j * kLanes) * factor; }));
        };
        for_each_vector<2 * kLanes>(width, put);
        target[words.cols - 1] = steps[i];
      }
    }
  } else {
    for (Size r = 0; r < count; r++) copy_row(reinterpret_cast<T*>(words[r]), row(r), width);
  }
  return words;
}

// The same for rows that are in a tile already, which then no longer holds their numbers.
template <class T>
Matrix<> along_in_place(Matrix<Stored<T>> tile) {
  if constexpr (kIsInteger<T>) return pack_along<T>(tile, tile.rows, tile.cols, rows_of(tile));
  else return {reinterpret_cast<float*>(tile.data), tile.rows, words_for<T>(tile.cols), tile.stride / kPerWord<T>};
}

// A few vectors of columns as Int16, across rows that are given as `numbers(row, vector)`.
template <Size Vectors, class Numbers>
INLINE void narrow_across(Matrix<> to, Size count, const Vec (&steps)[Vectors], Numbers numbers) {
  Vec factors[Vectors];
  UNROLL for (Size v = 0; v < Vectors; v++) factors[v] = 1.f / steps[v];
  const auto put = [&](Size r, Size rest) {
    UNROLL for (Size v = 0; v < Vectors; v++)
      store(to[r >> 1] + v * kLanes, Words<Int16>::across([&](Size i) { return i < rest ? numbers(r + i, v) * factors[v] : Vec{}; }));
  };
  for_each_vector<2>(count, put);
  UNROLL for (Size v = 0; v < Vectors; v++) store(to[words_for<Int16>(count) - 1] + v * kLanes, steps[v]);
}

// The depth runs across the rows. For Int16, `to` may be the rows' own tile.
template <class T, class Row>
FLATTEN Matrix<> pack_across(Matrix<> to, Size count, Row row) {
  if constexpr (kIsInteger<T>) {
    const auto narrow = [&](auto vectors, Size c, Size rest) {
      constexpr Size kVectors = decltype(vectors)::value;
      const auto numbers = [=](Size r, Size v) { return load(row(r) + c + v * kLanes, rest); };
      Vec steps[kVectors] = {};
      for (Size r = 0; r < count; r++) UNROLL for (Size v = 0; v < kVectors; v++) steps[v] += square(numbers(r, v));
      for (Vec& step : steps) step = step_for(step);
      narrow_across(to.columns(c, 0), count, steps, numbers);
    };
    Size c = 0;
    for (; c + 4 * kLanes <= to.cols; c += 4 * kLanes) narrow(std::integral_constant<Size, 4>{}, c, kLanes);
    for (; c + 2 * kLanes <= to.cols; c += 2 * kLanes) narrow(std::integral_constant<Size, 2>{}, c, kLanes);
    for (; c < to.cols; c += kLanes) narrow(std::integral_constant<Size, 1>{}, c, to.cols - c);
  } else {
    for (Size r = 0; r < count; r += kPerWord<T>) {
      const Size last = std::min(r + kPerWord<T>, count) - 1;
      const decltype(row(0)) from[] = {row(r), row(last)};
      for_each_vector(to.cols, [&, target = to[r / kPerWord<T>]](Size c, Size rest) {
        store(target + c, Words<T>::across([&](Size i) { return r + i > last ? Vec{} : load(from[i] + c, rest); }));
      });
    }
  }
  return to.top(words_for<T>(count));
}

// The depth runs along each row, and each row becomes a column. `to` needs `width` rows; its other columns become zero.
template <class T, class Row>
FLATTEN void rows_to_columns(Matrix<> to, Size count, Size width, Row row) {
  using S = Stored<T>;
  for (Size first = 0; first < to.cols; first += kLanes)
    for (Size word = 0; word < words_for<S>(width); word += kLanes) {
      const Size c = word * kPerWord<S>;
      Vec block[kLanes];
      UNROLL for (Size i = 0; i < kLanes; i++) block[i] = first + i < count ? load_as<S>(row(first + i) + c, width - c) : Vec{};
      transpose(block, Lanes{});
      UNROLL for (Size i = 0; i < kLanes; i++) store(to[word + i] + first, block[i]);
    }
  if constexpr (kIsInteger<T>) pack_across<T>(to, width, rows_of(to));
}

// Makes the first `count` columns of the tile `from`, each times its lane of `scales`, into rows.
template <class Row>
FLATTEN void columns_to_rows(Row row, Size count, Matrix<> from, const Vec* scales) {
  using T = std::remove_pointer_t<decltype(row(0))>;
  for (Size first = 0; first < count; first += kLanes)
    for (Size c = 0; c < from.rows; c += kLanes * kPerWord<T>) {
      const Vec scale = scales[first / kLanes];
      Vec block[kLanes];
      UNROLL for (Size i = 0; i < kLanes; i++) {
        const Size r = c + i * kPerWord<T>;
        block[i] = r < from.rows ? Words<T>::across([&](Size j) { return load(from[r + j] + first) * scale; }) : Vec{};
      }
      transpose(block, Lanes{});
      UNROLL for (Size i = 0; i < kLanes; i++)
        if (first + i < count) store_words(row(first + i) + c, block[i], from.rows - c);
    }
}

}  // namespace redetail
