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

  Matrix read(Matrix from, Size channel) const {
    const Matrix plane = plane_;
    const Size reach = reach_, first = std::max(-reach, -left_), last = std::min(kSide + reach, grid_.width - left_);
    for (Size y = -reach; y < rows + reach; y++) {
      const bool inside = top_ + y >= 0 && top_ + y < grid_.height;
      const Size start = pixel(y, 0);
      for (Size x = -reach; x < kSide + reach; x++)
        store(plane[y + reach] + (x + reach) * kLanes,
              inside && x >= first && x < last ? load(from[start + x] + channel, from.cols - channel) : Vec{});
    }
    return plane;
  }

 private:
  Grid grid_;
  Size reach_, top_ = 0, left_ = 0, corner_ = 0;
  Tile plane_;
};

constexpr Size kRun = 8;  // independent sums, enough to hide the latency of a multiply-add

// `weight` has a row for each tap.
inline void depthwise(Matrix x, Grid grid, Size kernel, Matrix weight, Epilogue epilogue, int threads) {
  in_parallel(Patch::count(grid), threads, [&](Jobs& jobs) {
    const Epilogue finish = epilogue;
    Patch patch(grid, kernel / 2);
    Tile tile(weight.rows, weight.cols);
    const Matrix taps = tile;
    copy(taps, weight);
    for (Size job; jobs.take(job);) {
      patch.select(job);
      for (Size c = 0; c < x.cols; c += kLanes) {
        const Matrix plane = patch.read(x, c);
        for (Size row = 0; row < patch.rows; row++)
          for (Size first = 0; first < patch.cols; first += kRun) {
            Vec sums[kRun] = {};
            for (Size dy = 0; dy < kernel; dy++)
              for (Size dx = 0; dx < kernel; dx++) {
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
