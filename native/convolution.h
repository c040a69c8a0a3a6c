// Dense convolutions with zero padding. A linear map is the one whose kernel is 1 wide.
#pragma once

#include "epilogue.h"
#include "parallel.h"
#include "product.h"

namespace redetail {

// Copies each pixel's neighbourhood into a row, as [y][x][channel].
inline void unfold(Matrix to, Matrix x, Grid grid, Size kernel, Size first) {
  if (kernel == 1) return copy(to, x.slice(first, to.rows));
  const Size reach = kernel / 2;
  for (Size i = 0; i < to.rows; i++) {
    const Size pixel = first + i, row = pixel / grid.width % grid.height, column = pixel % grid.width;
    float* target = to[i];
    for (Size dy = -reach; dy <= reach; dy++)
      for (Size dx = -reach; dx <= reach; dx++, target += x.cols) {
        const bool inside = row + dy >= 0 && row + dy < grid.height && column + dx >= 0 && column + dx < grid.width;
        if (inside) copy_row(target, x[pixel + dy * grid.width + dx], x.cols);
        else std::fill_n(target, x.cols, 0.f);
      }
  }
}

// `weight` has a row for each output channel.
inline void convolution(Matrix x, Grid grid, Size kernel, Matrix weight, Epilogue epilogue, bool bf16, int threads) {
  // Few rows at a time let memory keep pace with small weights; large weights must serve more rows for each reading.
  const Size chunk = weight.rows * weight.cols > 32768 ? 48 : 24, job_rows = 16 * chunk;
  Tile turned(weight.cols, weight.rows), strip(kLanes, weight.cols);
  for (Size r = 0; r < weight.rows; r += kLanes) {
    copy(strip, weight.slice(r, std::min(kLanes, weight.rows - r)));
    transpose({turned.data + r, turned.rows, kLanes, turned.stride}, strip);
  }
  in_parallel(ceil_div(x.rows, job_rows), threads, [&](Jobs& jobs) {
    const Epilogue finish = epilogue;
    Tile patches(kernel > 1 ? chunk : 0, weight.cols), tile(chunk, weight.rows);
    const Matrix sums = tile;
    Product product(bf16);
    product.right(turned);
    for (Size job; jobs.take(job);)
      for (Size first = job * job_rows; first < std::min(x.rows, (job + 1) * job_rows); first += chunk) {
        const Size count = std::min(chunk, x.rows - first);
        prefetch_rows(x, first + chunk + kernel / 2 * grid.width, chunk);
        for (const Matrix& later : {finish.onto, finish.out, finish.slope}) prefetch_rows(later, first, count);
        if (kernel > 1) unfold(patches.top(count), x, grid, kernel, first);
        product.left(kernel > 1 ? patches.top(count) : x.slice(first, count)).into(sums);
        for (Size i = 0; i < count; i++)
          for (Size c = 0; c < sums.cols; c += kLanes) finish(first + i, c, load(sums[i] + c));
      }
  });
}

// Each part of the sum fills a weight's worth of rows of `weight_grads`, and one row of `bias_grads`.
inline void convolution_weight_grad(Matrix x, Grid grid, Size kernel, Matrix out_grad, Matrix weight_grads,
                                    Matrix bias_grads, bool bf16, int threads) {
  constexpr Size kRows = 64;
  const Size outputs = out_grad.cols;
  in_parallel(kParts, threads, [&](Jobs& jobs) {
    Tile patches(kRows, weight_grads.cols), grads(kRows, outputs), sums(outputs, weight_grads.cols);
    Product product(bf16);
    for (Size part; jobs.take(part);) {
      sums.clear();
      for (auto [first, last] = part_of(x.rows, part); first < last; first += kRows) {
        const Size count = std::min(kRows, last - first);
        unfold(patches.top(count), x, grid, kernel, first);
        copy(grads, out_grad.slice(first, count));
        prefetch_rows(x, first + kRows, kRows), prefetch_rows(out_grad, first + kRows, kRows);
        product.left_transposed(grads.top(count)).right(patches.top(count)).into(sums, true);
        for (Size c = 0; c < outputs; c += kLanes) {
          Vec sum = load(bias_grads[part] + c, outputs - c);
          for (Size i = 0; i < count; i++) sum += load(grads[i] + c);
          store(bias_grads[part] + c, sum, outputs - c);
        }
      }
      copy(weight_grads.slice(part * outputs, outputs), sums);
    }
  });
}

}  // namespace redetail
