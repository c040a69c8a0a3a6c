// Depthwise convolution with zero padding, one vector of channels and one patch of the map at a time.
#pragma once

#include "lookahead.h"

namespace redetail {

// A patch of the map, and a copy of one vector of its channels with a border around it. Each pixel of the copy is
// a word of T, made across that pixel and those to its right.
template <class T>
class Patch {
 public:
  static constexpr Size kWidth = 16, kHeight = 16;
  static constexpr Size kRun = 8;  // independent sums, enough to hide the latency of a multiply-add
  Size rows = 0, cols = 0;

  Patch(Grid grid, Size kernel)
      : grid_(grid), kernel_(kernel), reach_(kernel / 2), plane_(kHeight + 2 * reach_, (kWidth + 2 * reach_) * kLanes) {}

  static Size count(Grid grid) { return grid.batch * ceil_div(grid.height, kHeight) * ceil_div(grid.width, kWidth); }

  // Patches are numbered down each column, so that most of a border has just been read.
  void select(Size index) {
    const Size across = ceil_div(grid_.width, kWidth), down = ceil_div(grid_.height, kHeight);
    top_ = index % down * kHeight, left_ = index / down % across * kWidth;
    corner_ = index / (across * down) * grid_.pixels() + top_ * grid_.width + left_;
    rows = std::min(kHeight, grid_.height - top_), cols = std::min(kWidth, grid_.width - left_);
  }

  Size pixel(Size y, Size x) const { return corner_ + y * grid_.width + x; }

  template <class Map>
  void expect(Lookahead& lookahead, Map map) const {
    for (Size y = 0; y < rows; y++) lookahead.expect(map, pixel(y, 0), cols);
  }

  // What `read` needs that the patch above did not.
  template <class Map>
  void expect_with_border(Lookahead& lookahead, Map map) const {
    for (Size y = top_ ? reach_ : 0; y < rows + reach_; y++) lookahead.expect(map, pixel(y, -reach_), cols + 2 * reach_);
  }

  // Fills the copy with `numbers(pixel)`, which T must hold exactly.
  template <class Numbers>
  INLINE void read(Numbers numbers) {
    const Size reach = reach_, first = std::max(-reach, -left_), last = std::min(kWidth + reach, grid_.width - left_);
    for (Size y = -reach; y < rows + reach; y++) {
      float* line = plane_[y + reach] + reach * kLanes;
      Size x = kWidth + reach - 1;
      Vec words{};
      const auto put = [&](Vec pixel) { store(line + x * kLanes, words = Words<T>::push_front(pixel, words)); };
      if (top_ + y >= 0 && top_ + y < grid_.height) {
        for (; x >= last; x--) put(Vec{});
        for (const Size start = pixel(y, 0); x >= first; x--) put(numbers(start + x));
      }
      for (; x >= -reach; x--) put(Vec{});
    }
  }

  INLINE Vec at(Size y, Size x) const { return Words<T>::part(load(plane_[y + reach_] + (x + reach_) * kLanes), 0); }

  // Calls `use(y, x, start + the convolution there)` for each pixel. `taps` has the words made across each
  // line of taps.
  template <class Use>
  INLINE void convolve(const float* taps, Vec start, Use use) const {
    Lookahead::Fetcher fetch(Lookahead::of_this_thread());
    for (Size y = 0; y < rows; y++)
      for (Size first = 0; first < cols; first += kRun) {
        Vec sums[kRun];
        UNROLL for (Vec& sum : sums) sum = start;
        // With a constant side the loop over taps unrolls, and each pixel is loaded once.
        if (kernel_ == 5) add_taps(sums, std::integral_constant<Size, 5>{}, taps, y, first, fetch);
        else if (kernel_ == 7) add_taps(sums, std::integral_constant<Size, 7>{}, taps, y, first, fetch);
        else add_taps(sums, kernel_, taps, y, first, fetch);
        UNROLL for (Size i = 0; i < kRun; i++)
          if (first + i < cols) use(y, first + i, sums[i]);
      }
  }

  // For each tap, adds to its vector of `sums` the sum over the patch of `factors` times the pixel under the tap.
  FLATTEN void correlate(const Patch& factors, float* sums) const {
    Lookahead::Fetcher fetch(Lookahead::of_this_thread());
    for (Size y = 0; y < rows; y++) {
      Vec line[kWidth];
      UNROLL for (Size x = 0; x < kWidth; x++) line[x] = factors.at(y, x);
      float* sum = sums;
      for (Size dy = 0; dy < kernel_; dy++)
        for (Size dx = 0; dx < kernel_; dx++, sum += kLanes) {
          fetch();
          Vec parts[4] = {load(sum)};
          UNROLL for (Size x = 0; x < kWidth; x++) parts[x % 4] += line[x] * load(plane_[y + dy] + (dx + x) * kLanes);
          store(sum, (parts[0] + parts[1]) + (parts[2] + parts[3]));
        }
    }
  }

 private:
  template <class Side>
  INLINE void add_taps(Vec (&sums)[kRun], Side side, const float* taps, Size y, Size first, Lookahead::Fetcher& fetch) const {
    const float* line = plane_[y] + first * kLanes;
    for (Size dy = 0; dy < side; dy++, line += plane_.stride) {
      fetch();
      for (Size dx = 0; dx < side; dx += kPerWord<T>, taps += kLanes)
        UNROLL for (Size i = 0; i < kRun; i++) sums[i] = Words<T>::multiply_add(sums[i], load(taps), load(line + (dx + i) * kLanes));
    }
  }

  Grid grid_;
  Size kernel_, reach_, top_ = 0, left_ = 0, corner_ = 0;
  Tile<> plane_;
};

}  // namespace redetail
