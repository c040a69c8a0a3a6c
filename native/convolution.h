// Dense convolutions with zero padding. A linear map is the one whose kernel is 1 wide.
#pragma once

#include "norm.h"
#include "product.h"

namespace redetail {

// A map as a convolution sees it: a row for each pixel's neighbourhood, as [y][x][channel].
struct Neighbourhoods {
  AnyMatrix map;
  Grid grid;
  Size kernel;
  bool standardised;  // only with a kernel of 1

  // These two give the words of as many rows as the tile `to` has, from row `first` on.
  template <class T>
  Matrix<> along(Matrix<Stored<T>> to, Size first) const {
    if constexpr (kIsInteger<T>) return pack_along<T>(to, to.rows, to.cols, rows_of(read_unless_ready(to, first)));
    else return read(to, first), along_in_place<T>(to);
  }

  template <class T>
  Matrix<> across(Matrix<> words, Matrix<Stored<T>> to, Size first) const {
    return pack_across<T>(words, to.rows, rows_of(read_unless_ready(to, first)));
  }

  void expect(Lookahead& lookahead, Size first, Size count) const {
    lookahead.expect(map, first + kernel / 2 * (grid.width + 1), count);
  }

 private:
  template <class T>
  Matrix<T> read_unless_ready(Matrix<T> to, Size first) const {
    const Matrix<T>* ready = kernel > 1 || standardised ? nullptr : std::get_if<Matrix<T>>(&map);
    return ready ? ready->slice(first, to.rows) : (read(to, first), to);
  }

  template <class T>
  void read(Matrix<T> to, Size first) const {
    const auto read_from = [&](auto x) {
      if (kernel > 1) unfold(to, x, first);
      else if (standardised) standardise(to, x.slice(first, to.rows));
      else copy(to, x.slice(first, to.rows));
    };
    std::visit(read_from, map);
  }

  template <class T, class From>
  FLATTEN void unfold(Matrix<T> to, Matrix<From> x, Size first) const {
    const Size reach = kernel / 2;
    Size row = first / grid.width % grid.height, column = first % grid.width;
    for (Size i = 0; i < to.rows; i++) {
      const Size left = std::max(-reach, -column), right = std::min(reach, grid.width - 1 - column);
      const Size top = std::max(-reach, -row), bottom = std::min(reach, grid.height - 1 - row);
      if (right - left + bottom - top < 4 * reach) std::memset(to[i], 0, to.cols * sizeof(T));
      for (Size dy = top; dy <= bottom; dy++)
        for (Size dx = left; dx <= right; dx++)
          copy_row(to[i] + ((dy + reach) * kernel + dx + reach) * x.cols, x[first + i + dy * grid.width + dx], x.cols);
      if (++column == grid.width) column = 0, row = (row + 1) % grid.height;
    }
  }
};

// Hands `output.write(first, sums)` the sums of a few pixels at a time, while they are in cache.
template <class T, class Output>
void convolution(const Neighbourhoods& input, Weights<T> weights, const Output& output, int threads) {
  // Weights that overflow the second cache must serve more rows for each reading.
  const Size chunk = weights.inputs * weights.outputs * sizeof(T) > (1 << 19) ? 96 : 24;
  in_parallel(input.grid.rows(), chunk, threads, [&](Jobs& jobs) {
    Tile<Stored<T>> rows(chunk, weights.inputs);
    Tile<> sums(chunk, weights.outputs);
    Lookahead& lookahead = Lookahead::of_this_thread();
    for (Range job; jobs.take(job);)
      for (Size first = job.first; first < job.last; first += chunk) {
        const Size count = std::min(chunk, job.last - first);
        lookahead.restart();
        input.expect(lookahead, first + chunk, chunk);
        output.expect(lookahead, first + chunk, chunk);
        weights.apply(input.along<T>(rows.top(count), first), sums);
        output.write(first, sums.top(count));
      }
  });
}

// out = shortcut + sums, where the shortcut may be absent, or `out` itself.
//
// A `factor` above 1 makes a pixel shuffle of sums that are ordered as [y][x][channel]. A row of `out` is then `factor`
// pixels side by side, and `width` is that of the map before the shuffle.
struct Written {
  AnyMatrix out;
  Matrix<> shortcut;
  Size factor = 1, width = 1;

  void expect(Lookahead& lookahead, Size first, Size count) const {
    if (shortcut.data != std::visit([](auto to) -> void* { return to.data; }, out)) lookahead.expect(shortcut, first, count);
    for (Size y = 0; y < factor; y++) lookahead.expect(out, place(first, y), count);
  }

  void write(Size first, Matrix<> sums) const {
    const auto write_to = [&](auto to) {
      if (shortcut)
        for (Size i = 0; i < sums.rows; i++) add_rows(to[first + i], shortcut[first + i], sums[i], sums.cols);
      else if (factor == 1) copy(to.slice(first, sums.rows), sums);
      else
        for (Size i = 0; i < sums.rows; i++)
          for (Size y = 0, top = place(first + i, 0); y < factor; y++) copy_row(to[top + y * width], sums[i] + y * to.cols, to.cols);
    };
    std::visit(write_to, out);
  }

 private:
  Size place(Size pixel, Size y) const { return (pixel / width * factor + y) * width + pixel % width; }
};

// The output of a product whose sums are the gradient of a standardised `x`, which also went around the norm.
struct ThroughNorm {
  Matrix<> x, shortcut_grad, x_grad;

  void expect(Lookahead& lookahead, Size first, Size count) const {
    for (const Matrix<>& map : {x, shortcut_grad, x_grad}) lookahead.expect(map, first, count);
  }

  void write(Size first, Matrix<> sums) const {
    standardise_backward(x.slice(first, sums.rows), sums, shortcut_grad.slice(first, sums.rows), x_grad.slice(first, sums.rows));
  }
};

// Adds to `weight_grad`, which has a row for each output channel, and to `bias_grad`.
template <class T>
void convolution_weight_grad(const Neighbourhoods& input, const AnyMatrix& out_grad, Matrix<> weight_grad,
                             Matrix<> bias_grad, int threads) {
  constexpr Size kChunk = 48 * kPerWord<T>;
  const Size outputs = weight_grad.rows, inputs = weight_grad.cols;
  sum_in_parallel(input.grid.rows(), 384, threads, [&](Jobs& jobs) {
    Tile<Stored<T>> rows(kChunk, inputs);
    Tile<> input_words(words_for<T>(kChunk), inputs), grad_words(words_for<T>(kChunk), outputs);
    Tile<> weight_sums(outputs, inputs), bias_sums(1, outputs);
    Lookahead& lookahead = Lookahead::of_this_thread();
    for (Range job; jobs.take(job);) {
      bias_sums.clear();
      for (Size first = job.first; first < job.last; first += kChunk) {
        const Size count = std::min(kChunk, job.last - first);
        lookahead.restart();
        input.expect(lookahead, first + kChunk, kChunk);
        lookahead.expect(out_grad, first + kChunk, kChunk);
        const Matrix<> x = input.across<T>(input_words, rows.top(count), first);
        const auto pack = [&](auto all) FLATTEN {
          const auto grads = all.slice(first, count);
          for_each_vector(outputs, [&](Size c, Size rest) {
            store(bias_sums[0] + c, load(bias_sums[0] + c) + sum_of(count, [=](Size r) { return load(grads[r] + c, rest); }));
          });
          return pack_across<T>(grad_words, count, rows_of(grads));
        };
        multiply<T>(Left::transposed(std::visit(pack, out_grad)), Right::of(x), weight_sums, first > job.first ? weight_sums : Matrix<>{});
      }
      jobs.in_order(job, [&] { add_to(weight_grad, weight_sums), add_to(bias_grad, bias_sums); });
    }
  });
}

}  // namespace redetail
