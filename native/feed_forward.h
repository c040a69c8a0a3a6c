// The feed-forward network in two passes: u = [GELU(fc1(norm(x))), δ], then x + fc2(u + GELU(depthwise(u))).
//
// For training, each pass also keeps the slope of its GELU.
#pragma once

#include "activations.h"
#include "convolution.h"
#include "patch.h"

namespace redetail {

// The output of the first pass's convolution. δ is the row of `embeddings` for a pixel's category, if there are any.
template <class T>
struct Expanded {
  Matrix<Stored<T>> u, slopes;
  Matrix<> embeddings;
  const int32_t* categories;

  void expect(Lookahead& lookahead, Size first, Size count) const {
    lookahead.expect(u, first, count), lookahead.expect(slopes, first, count);
  }

  FLATTEN void write(Size first, Matrix<> sums) const {
    for (Size i = 0, r = first; i < sums.rows; i++, r++) {
      float* row = sums[i];
      if (slopes) {
        fill_row(u[r], sums.cols, [=](Size c, Size) {
          const Gelu active = gelu<T>(load(row + c));
          return store(row + c, active.slope), active.value;
        });
        copy_row(slopes[r], row, sums.cols);
        fill_row(slopes[r] + sums.cols, embeddings.cols, [](Size, Size) { return splat(1.f); });
      } else {
        fill_row(u[r], sums.cols, [=](Size c, Size) { return gelu<T>(load(row + c)).value; });
      }
      if (embeddings) copy_row(u[r] + sums.cols, embeddings[categories[r]], embeddings.cols);
    }
  }
};

// A depthwise convolution as Python packed it: a row for each vector of channels, with its taps and then its bias.
struct Depthwise {
  Matrix<> weights;
  Size kernel;

  float* taps(Size channel) const { return weights[channel / kLanes]; }
  float* bias(Size channel) const { return taps(channel) + kernel * kernel * kLanes; }
};

// One vector of channels of u + GELU(depthwise(u)), and of the slopes if they are wanted, in a row for each pixel.
template <class T, class S = Stored<T>>
FLATTEN void mix_neighbours(Patch<S>& patch, Matrix<S> u, const float* taps, Vec bias, Size c, Matrix<S> mixed, Matrix<S> slopes) {
  if (c + kLanes <= u.cols) patch.read([=](Size pixel) { return load(u[pixel] + c, kLanes); });
  else patch.read([=](Size pixel) { return load(u[pixel] + c, u.cols - c); });
  patch.convolve(taps, bias, [&, cols = patch.cols](Size y, Size x, Vec sum) {
    const Gelu active = gelu<T>(sum);
    store(mixed[y * cols + x] + c, patch.at(y, x) + active.value, kLanes);
    if (slopes) store(slopes[y * cols + x] + c, active.slope, kLanes);
  });
}

// The second pass. `kept_mixed`, which is fc2's input, and `kept_slopes` are both given or both absent.
template <class T, class S = Stored<T>>
void contract(Matrix<S> u, Grid grid, Depthwise depthwise, Weights<T> fc2, Matrix<> x, Matrix<> out, Matrix<S> kept_mixed,
              Matrix<S> kept_slopes, int threads) {
  constexpr Size kPixels = Patch<S>::kHeight * Patch<S>::kWidth, kLines = 3;
  const Written output{out, x};
  const Size side = depthwise.kernel;
  Tile<> taps(depthwise.weights.rows, side * words_for<S>(side) * kLanes);
  for (Size c = 0; c < u.cols; c += kLanes)
    for (Size y = 0; y < side; y++) {
      const Matrix<> line{taps[c / kLanes] + y * words_for<S>(side) * kLanes, side, kLanes, kLanes};
      pack_across<S>(line, side, rows_of<float>({depthwise.taps(c) + y * side * kLanes, side, kLanes, kLanes}));
    }
  in_parallel(Patch<S>::count(grid), 1, threads, [&](Jobs& jobs) {
    Patch<S> patch(grid, depthwise.kernel), next(grid, depthwise.kernel);
    Tile<S> mixed(kPixels, u.cols), slopes(kept_slopes ? kPixels : 0, u.cols);
    Tile<> sums(kLines * Patch<S>::kWidth, out.cols);
    Lookahead& lookahead = Lookahead::of_this_thread();
    for (Range job; jobs.take(job);)
      for (Size index = job.first; index < job.last; index++) {
        patch.select(index), next.select(index + 1);
        lookahead.restart();
        for (Size y = 0; y < patch.rows; y++) output.expect(lookahead, patch.pixel(y, 0), patch.cols);
        patch.expect(lookahead, kept_mixed), patch.expect(lookahead, kept_slopes);
        next.expect_with_border(lookahead, u);
        for (Size c = 0; c < u.cols; c += kLanes)
          mix_neighbours<T>(patch, u, taps[c / kLanes], load(depthwise.bias(c)), c, mixed, slopes);
        for (Size top = 0; top < patch.rows; top += kLines) {
          const Size bottom = std::min(top + kLines, patch.rows), cols = patch.cols;
          for (Size y = top; kept_slopes && y < bottom; y++) {
            copy(kept_mixed.slice(patch.pixel(y, 0), cols), mixed.slice(y * cols, cols));
            copy(kept_slopes.slice(patch.pixel(y, 0), cols), slopes.slice(y * cols, cols));
          }
          fc2.apply(along_in_place<T>(mixed.slice(top * cols, (bottom - top) * cols)), sums);
          for (Size y = top; y < bottom; y++) output.write(patch.pixel(y, 0), sums.slice((y - top) * cols, cols));
        }
      }
  });
}

// From the gradient of fc2's input to that of fc1's output and of δ. `flipped` has its taps in reverse order,
// and so has `grads`, which is added to.
template <class T>
void depthwise_backward(Matrix<T> u, Grid grid, Depthwise flipped, Matrix<T> first_slopes, Matrix<T> second_slopes,
                        Matrix<T> mixed_grad, Matrix<T> expanded_grad, Matrix<> grads, int threads) {
  sum_in_parallel(Patch<float>::count(grid), 1, threads, [=](Jobs& jobs) FLATTEN {
    Patch<float> sum_grads(grid, flipped.kernel), next(grid, flipped.kernel), inputs(grid, 1);
    Tile<> tile(grads.rows, grads.cols);
    const Depthwise sums{tile, flipped.kernel};
    Lookahead& lookahead = Lookahead::of_this_thread();
    for (Range job; jobs.take(job);) {
      tile.clear();
      for (Size index = job.first; index < job.last; index++) {
        sum_grads.select(index), inputs.select(index), next.select(index + 1);
        lookahead.restart();
        for (const Matrix<T>& map : {second_slopes, mixed_grad}) next.expect_with_border(lookahead, map);
        for (const Matrix<T>& map : {u, first_slopes, expanded_grad}) next.expect(lookahead, map);
        for (Size c = 0, rest = u.cols; rest > 0; c += kLanes, rest -= kLanes) {
          sum_grads.read([&](Size p) { return load(mixed_grad[p] + c, rest) * load(second_slopes[p] + c, rest); });
          inputs.read([&](Size p) { return load(u[p] + c, rest); });
          sum_grads.correlate(inputs, sums.taps(c));
          Vec bias_grad = load(sums.bias(c));
          sum_grads.convolve(flipped.taps(c), Vec{}, [&](Size y, Size x, Vec sum) {
            const Size p = inputs.pixel(y, x);
            store(expanded_grad[p] + c, (load(mixed_grad[p] + c, rest) + sum) * load(first_slopes[p] + c, rest), rest);
            bias_grad += sum_grads.at(y, x);
          });
          store(sums.bias(c), bias_grad);
        }
      }
      jobs.in_order(job, [&] { add_to(grads, tile); });
    }
  });
}

}  // namespace redetail
