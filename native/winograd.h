// 3 x 3 convolutions by Winograd's F(2 x 2, 3 x 3), which takes 16 products for four pixels and not 36.
//
// A square of 2 x 2 results comes from the 4 x 4 pixels around it. Those, and the weights, are each turned into
// 16 terms; like terms are multiplied; and the 16 products are turned into the results.
#pragma once

#include "parallel.h"
#include "product.h"

namespace redetail {

constexpr Size kTerms = 16;

class Squares {
 public:
  explicit Squares(Grid grid) : grid_(grid), across_(ceil_div(grid.width, 2)), down_(ceil_div(grid.height, 2)) {}

  Size count() const { return grid_.batch * down_ * across_; }
  Size top(Size square) const { return square / across_ % down_ * 2; }
  Size left(Size square) const { return square % across_ * 2; }
  Size corner(Size square) const { return square / (across_ * down_) * grid_.pixels() + top(square) * grid_.width + left(square); }

  // Calls `use(square, first pixel, pixels, lines)` for each stretch of squares that lie side by side.
  template <class Use>
  void for_each_stretch(Size first, Size last, Use use) const {
    for (Size square = first; square < last; square += across_ - square % across_)
      use(square, corner(square), std::min(2 * (last - square), grid_.width - left(square)),
          std::min<Size>(2, grid_.height - top(square)));
  }

 private:
  Grid grid_;
  Size across_, down_;
};

// Writes a square's terms side by side, `step` apart. `around` has the 16 pixels.
template <class T>
FLATTEN void to_terms(T* terms, Size step, const float* const* around, Size channels) {
  for (Size c = 0; c < channels; c += kLanes) {
    const auto combine = [](int term, auto at) {
      return term == 0 ? at(0) - at(2) : term == 1 ? at(1) + at(2) : term == 2 ? at(2) - at(1) : at(1) - at(3);
    };
    const auto transform = [&](Size rest) {
      Vec lines[4][4];
      for_each<4, 4>([&](int y, int term) { lines[y][term] = combine(term, [&](int x) { return load(around[4 * y + x] + c, rest); }); });
      for_each<4, 4>([&](int term, int x) {
        store(terms + (4 * term + x) * step + c, combine(term, [&](int y) { return lines[y][x]; }), kLanes);
      });
    };
    if (c + kLanes <= channels) transform(kLanes);
    else transform(channels - c);
  }
}

// From each row of `products`, whose terms are `step` apart, makes two pixels of `upper` and two of `lower`.
FLATTEN inline void from_terms(Matrix<> products, Size step, const float* bias, Matrix<> upper, Matrix<> lower) {
  const auto combine = [](int pixel, auto at) { return pixel == 0 ? at(0) + at(1) + at(2) : at(1) - at(2) - at(3); };
  for (Size i = 0; i < products.rows; i++)
    for (Size c = 0; c < step; c += kLanes) {
      Vec lines[4][2];
      for_each<4, 2>([&](int y, int x) { lines[y][x] = combine(x, [&](int term) { return load(products[i] + (4 * y + term) * step + c); }); });
      for_each<2, 2>([&](int y, int x) {
        store((y ? lower : upper)[2 * i + x] + c, load(bias + c) + combine(y, [&](int term) { return lines[term][x]; }));
      });
    }
}

// The parts of `weights` are the 16 terms. `output` is as in convolution.h.
template <class T, class Output>
void winograd(Matrix<> x, Grid grid, Weights<T> weights, const Output& output, int threads) {
  constexpr Size kChunk = 24;
  const Squares squares(grid);
  const Size step = round_up(x.cols, kLanes);
  in_parallel(squares.count(), kChunk, threads, [&](Jobs& jobs) {
    Tile<Stored<T>> terms(kChunk, kTerms * step);
    Tile<> products(kChunk, kTerms * kWidest * kLanes), upper(2 * kChunk, weights.outputs), lower(2 * kChunk, weights.outputs);
    Tile<> outside(1, x.cols);
    Lookahead& lookahead = Lookahead::of_this_thread();
    for (Range job; jobs.take(job);)
      for (Size first = job.first; first < job.last; first += kChunk) {
        const Size count = std::min(kChunk, job.last - first);
        lookahead.restart();
        squares.for_each_stretch(first + count, first + 2 * count, [&](Size, Size pixel, Size pixels, Size lines) {
          for (Size y = 0; y < lines; y++) lookahead.expect(x, pixel + (y + 1) * grid.width, pixels + 1);
          for (Size y = 0; y < lines; y++) output.expect(lookahead, pixel + y * grid.width, pixels);
        });

        for (Size i = 0; i < count; i++) {
          const Size top = squares.top(first + i), left = squares.left(first + i), corner = squares.corner(first + i);
          const float* around[kTerms];
          for_each<4, 4>([&](int y, int dx) {
            const bool inside = top + y > 0 && top + y <= grid.height && left + dx > 0 && left + dx <= grid.width;
            around[4 * y + dx] = inside ? x[corner + (y - 1) * grid.width + dx - 1] : outside.data;
          });
          to_terms(terms[i], step, around, x.cols);
        }

        Left operands[kTerms];
        for (Size term = 0; term < kTerms; term++)
          operands[term] = Left::of(along_in_place<T>(terms.top(count).columns(term * step, x.cols)));

        // A panel of outputs at a time, so that its products stay in cache.
        for_each_panel(weights.columns(), [&](Right panel, Size column) {
          const Size width = panel.vectors * kLanes;
          for (Size term = 0; term < kTerms; term++, panel.words += weights.part_step())
            multiply<T>(operands[term], panel, products.columns(term * width, width));
          from_terms(products.top(count), width, weights.bias() + column, upper.columns(column, width), lower.columns(column, width));
        });

        squares.for_each_stretch(first, first + count, [&](Size square, Size pixel, Size pixels, Size lines) {
          for (Size y = 0; y < lines; y++) output.write(pixel + y * grid.width, (y ? lower : upper).slice(2 * (square - first), pixels));
        });
      }
  });
}

}  // namespace redetail
