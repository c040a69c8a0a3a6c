// Depthwise convolution with zero padding, one vector of channels and one patch of the map at a time.
#pragma once

#include "epilogue.h"
#include "parallel.h"

namespace redetail {

// A patch of the map, and a copy of one vector of its channels with a border around it.
class Patch {
 public:
  static constexpr Size kSide = 16;
  Size rows = 0, cols = 0;

  Patch(Grid grid, Size reach) : grid_(grid), reach_(reach), plane_(kSide + 2 * reach, (kSide + 2 * reach) * kLanes) {}

  static Size count(Grid grid) { return grid.batch * ceil_div(grid.height, kSide) * ceil_div(grid.width, kSide); }

  void select(Size index) {
    const Size across = ceil_div(grid_.width, kSide), down = ceil_div(grid_.height, kSide);
    top_ = index / across % down * kSide, left_ = index % across * kSide;
    corner_ = index / (across * down) * grid_.pixels() + top_ * grid_.width + left_;
    rows = std::min(kSide, grid_.height - top_), cols = std::min(kSide, grid_.width - left_);
  }

  Size pixel(Size y, Size x) const { return corner_ + y * grid_.width + x; }

  // Reading one vector of each pixel is too sparse for the processor to see coming.
  void prefetch(Matrix from) const {
    for (Size y = 0; y < rows; y++) prefetch_rows(from, pixel(y, 0), cols);
  }

  Matrix read(Matrix from, Size channel) const {
    const Matrix plane = plane_;
    const Size reach = reach_, first = std::max(-reach, -left_), last = std::min(kSide + reach, grid_.width - left_);
    const Size count = from.cols - channel;
    for (Size y = -reach; y < rows + reach; y++) {
      float* line = plane[y + reach] + reach * kLanes;
      Size x = -reach;
      if (top_ + y >= 0 && top_ + y < grid_.height) {
        for (; x < first; x++) store(line + x * kLanes, Vec{});
        const Size start = pixel(y, 0);
        for (; x < last; x++) store(line + x * kLanes, load(from[start + x] + channel, count));
      }
      for (; x < kSide + reach; x++) store(line + x * kLanes, Vec{});
    }
    return plane;
  }

 private:
  Grid grid_;
  Size reach_, top_ = 0, left_ = 0, corner_ = 0;
  Tile plane_;
};

constexpr Size kRun = 8;  // independent sums, enough to hide the latency of a multiply-add

// Calls `body` with the kernel's side as a constant where it is a usual one, so that the loops over taps unroll.
template <class Body>
void with_side(Size kernel, Body body) {
  if (kernel == 5) body(std::integral_constant<Size, 5>{});
  else if (kernel == 7) body(std::integral_constant<Size, 7>{});
  else body(kernel);
}

// `weight` has a row for each tap.
template <class Side>
void depthwise(Matrix x, Grid grid, Side kernel, Matrix weight, Epilogue epilogue, int threads) {
  in_parallel(Patch::count(grid), threads, [&](Jobs& jobs) {
    const Epilogue finish = epilogue;
    const Size side = kernel;
    Patch patch(grid, kernel / 2);
    Tile tile(weight.rows, weight.cols);
    const Matrix taps = tile;
    copy(taps, weight);
    for (Size job; jobs.take(job);) {
      patch.select(job);
      for (const Matrix& used : {x, finish.onto, finish.out, finish.slope}) patch.prefetch(used);
      for (Size c = 0; c < x.cols; c += kLanes) {
        const Matrix plane = patch.read(x, c);
        for (Size row = 0; row < patch.rows; row++)
          for (Size first = 0; first < patch.cols; first += kRun) {
            Vec sums[kRun] = {};
            for (Size dy = 0; dy < kernel; dy++)
              UNROLL for (Size dx = 0; dx < side; dx++) {
                const Vec tap = load(taps[dy * kernel + dx] + c);
                UNROLL for (Size i = 0; i < kRun; i++) sums[i] += tap * load(plane[row + dy] + (first + dx + i) * kLanes);
              }
            const Size start = patch.pixel(row, first), count = patch.cols - first;
            UNROLL for (Size i = 0; i < kRun; i++)
              if (i < count) finish(start + i, c, sums[i]);
          }
      }
    }
  });
}

// Each part of the sum adds to its own rows of `grads`: one for each tap, then one for the bias.
inline void depthwise_weight_grad(Matrix x, Grid grid, Size kernel, Matrix out_grad, Matrix grads, int threads) {
  const Size taps = kernel * kernel;
  in_parallel(kParts, threads, [&](Jobs& jobs) {
    Patch input(grid, kernel / 2), output(grid, 0);
    for (Size part; jobs.take(part);)
      for (auto [job, last] = part_of(Patch::count(grid), part); job < last; job++) {
        input.select(job), output.select(job);
        input.prefetch(x), output.prefetch(out_grad);
        for (Size c = 0; c < x.cols; c += kLanes) {
          const Matrix plane = input.read(x, c), grad = output.read(out_grad, c);
          const auto add_up = [&](Size target, auto factor) {
            Vec sums[kRun] = {};
            for (Size row = 0; row < output.rows; row++)
              UNROLL for (Size i = 0; i < Patch::kSide; i++) sums[i % kRun] += load(grad[row] + i * kLanes) * factor(row, i);
            float* to = grads[part * (taps + 1) + target] + c;
            Vec sum = load(to, x.cols - c);
            UNROLL for (Size i = 0; i < kRun; i++) sum += sums[i];
            store(to, sum, x.cols - c);
          };
          for (Size dy = 0; dy < kernel; dy++)
            for (Size dx = 0; dx < kernel; dx++)
              add_up(dy * kernel + dx, [&](Size row, Size i) { return load(plane[row + dy] + (dx + i) * kLanes); });
          add_up(taps, [](Size, Size) { return splat(1.f); });
        }
      }
  });
}

}  // namespace redetail
