// Views of the caller's buffers, and the padded scratch tiles that kernels work in.
#pragma once

#include <vector>

#include "simd.h"

namespace redetail {

struct Matrix {
  float* data = nullptr;
  Size rows = 0, cols = 0, stride = 0;

  explicit operator bool() const { return data; }
  float* operator[](Size row) const { return data + row * stride; }
  Matrix slice(Size first, Size count) const { return {(*this)[first], count, cols, stride}; }
  Matrix top(Size count) const { return slice(0, count); }
  Matrix left(Size count) const { return {data, rows, count, stride}; }
};

// The shape of a batch of maps, whose pixels are a matrix's rows.
struct Grid {
  Size batch, height, width;

  Size pixels() const { return height * width; }
};

// A zeroed matrix whose rows and columns both run on to a whole number of vectors.
class Tile : public Matrix {
 public:
  Tile() = default;
  Tile(Size rows, Size cols) { reshape(rows, cols); }
  Tile(const Tile&) = delete;

  void reshape(Size new_rows, Size new_cols) {
    rows = new_rows, cols = new_cols, stride = round_up(cols, kLanes);
    if (stride % 128 == 0) stride += kLanes;  // such rows would share a few cache sets
    storage_.resize(std::max<Size>(storage_.size(), round_up(rows, kLanes) * stride / kLanes));
    data = reinterpret_cast<float*>(storage_.data());
  }

  void clear() { std::fill(storage_.begin(), storage_.end(), Aligned{}); }

 private:
  struct alignas(sizeof(Vec)) Aligned {
    float lanes[kLanes];
  };
  std::vector<Aligned> storage_;
};

INLINE void copy_row(float* to, const float* from, Size count, float scale = 1.f) {
  for (Size c = 0; c < count; c += kLanes) store(to + c, load(from + c, count - c) * scale, count - c);
}

INLINE void add_row(float* to, const float* a, const float* b, Size count) {
  for (Size c = 0; c < count; c += kLanes)
    store(to + c, load(a + c, count - c) + load(b + c, count - c), count - c);
}

INLINE float dot(const float* a, const float* b, Size count) {
  Vec sum{};
  for (Size c = 0; c < count; c += kLanes) sum += load(a + c, count - c) * load(b + c, count - c);
  return total(sum)[0];
}

INLINE void prefetch_rows(Matrix from, Size first, Size count) {
  for (Size r = first; r < std::min(from.rows, first + count); r++)
    for (Size c = 0; c < from.cols; c += 16) __builtin_prefetch(from[r] + c, 0, 2);
}

inline void copy(Matrix to, Matrix from) {
  for (Size r = 0; r < from.rows; r++) copy_row(to[r], from[r], from.cols);
}

// Both must be tiles, since whole squares of vectors are moved.
inline void transpose(Matrix to, Matrix from) {
  for (Size r = 0; r < from.rows; r += kLanes)
    for (Size c = 0; c < from.cols; c += kLanes) {
      Vec square[kLanes];
      UNROLL for (Size i = 0; i < kLanes; i++) square[i] = load(from[r + i] + c);
      transpose(square, Lanes{});
      UNROLL for (Size i = 0; i < kLanes; i++) store(to[c + i] + r, square[i]);
    }
}

}  // namespace redetail
