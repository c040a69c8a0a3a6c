// Views of the caller's arrays, the padded scratch tiles that kernels work in, and copies between them.
#pragma once

#include <variant>
#include <vector>

#include "precision.h"

namespace redetail {

template <class T = float>
struct Matrix {
  T* data = nullptr;
  Size rows = 0, cols = 0, stride = 0;

  explicit operator bool() const { return data; }
  T* operator[](Size row) const { return data + row * stride; }
  Matrix slice(Size first, Size count) const { return {(*this)[first], count, cols, stride}; }
  Matrix top(Size count) const { return slice(0, count); }
  Matrix columns(Size first, Size count) const { return {data ? data + first : data, rows, count, stride}; }
  Matrix left(Size count) const { return columns(0, count); }
};

#if defined(__AVX512BF16__)
using AnyMatrix = std::variant<Matrix<float>, Matrix<Bf16>>;
#else
using AnyMatrix = std::variant<Matrix<float>>;
#endif

// The shape of a batch of maps, whose pixels are a matrix's rows.
struct Grid {
  Size batch, height, width;

  Size pixels() const { return height * width; }
  Size rows() const { return batch * pixels(); }
};

// A zeroed matrix whose rows and columns both run on to a whole number of vectors.
template <class T = float>
class Tile : public Matrix<T> {
 public:
  Tile(Size rows, Size cols) {
    Size vectors = ceil_div(words_for<T>(cols), kLanes);
    if (vectors * kLanes % 128 == 0) vectors++;  // such rows would share a few cache sets
    storage_.resize(round_up(rows, 2 * kLanes) * vectors);
    Matrix<T>::operator=({reinterpret_cast<T*>(storage_.data()), rows, cols, vectors * kLanes * kPerWord<T>});
  }
  Tile(const Tile&) = delete;

  void clear() { std::fill_n(storage_.begin(), this->rows * this->stride / (kLanes * kPerWord<T>), Aligned{}); }

 private:
  struct alignas(sizeof(Vec)) Aligned {
    float lanes[kLanes];
  };
  std::vector<Aligned> storage_;
};

// Writes `numbers(column, rest)` along a row. Only the first `rest` lanes of each count.
template <class T, class Numbers>
INLINE void fill_row(T* to, Size count, Numbers numbers) {
  constexpr Size kStep = kLanes * kPerWord<T>;
  Size c = 0;
  for (; c + kStep <= count; c += kStep)
    store_words(to + c, Words<T>::along([&](Size i) { return numbers(c + i * kLanes, kLanes); }), kStep);
  for (; c < count; c += kLanes) store(to + c, numbers(c, count - c), count - c);
}

template <class T, class From>
INLINE void copy_row(T* to, const From* from, Size count) {
  for_each_vector<kLanes * kPerWord<T>>(count, [=](Size c, Size rest) { store_words(to + c, load_as<T>(from + c, rest), rest); });
}

template <class T, class A, class B>
INLINE void add_rows(T* to, const A* a, const B* b, Size count) {
  fill_row(to, count, [=](Size c, Size rest) { return load(a + c, rest) + load(b + c, rest); });
}

template <class T, class From>
void copy(Matrix<T> to, Matrix<From> from) {
  for (Size r = 0; r < from.rows; r++) copy_row(to[r], from[r], from.cols);
}

inline void add_to(Matrix<> total, Matrix<> part) {
  for (Size r = 0; r < total.rows; r++) add_rows(total[r], total[r], part[r], total.cols);
}

INLINE float dot(const float* a, const float* b, Size count) {
  Vec sum{};
  for (Size c = 0; c < count; c += kLanes) sum += load(a + c, count - c) * load(b + c, count - c);
  return total(sum)[0];
}

template <class T>
auto rows_of(Matrix<T> matrix) {
  return [=](Size i) { return matrix[i]; };
}

}  // namespace redetail
