// LayerNorm over each row.
#pragma once

#include <cmath>

#include "matrix.h"
#include "parallel.h"

namespace redetail {

struct Moments {
  Vec mean, inverse_deviation;

  template <class T>
  INLINE Moments(const T* row, Size width) {
    const float share = 1.f / width;
    const Size whole = width / kLanes * kLanes;
    const Vec tail = load(row + whole, width - whole);
    Vec sum = tail;
    for (Size c = 0; c < whole; c += kLanes) sum += load(row + c, kLanes);
    mean = total(sum) * share;
    Vec squares = first_lanes((tail - mean) * (tail - mean), width - whole);
    for (Size c = 0; c < whole; c += kLanes) {
      const Vec centred = load(row + c, kLanes) - mean;
      squares += centred * centred;
    }
    inverse_deviation = splat(1.f / std::sqrt(total(squares)[0] * share + 1e-5f));
  }

  INLINE Vec standardise(Vec x) const { return (x - mean) * inverse_deviation; }
};

// Calls `use(row, moments)` for each row. Moments are found for several rows first, so that their long waits overlap.
template <class T, class Use>
INLINE void with_moments(Matrix<T> x, Use use) {
  Size r = 0;
  for (; r + 4 <= x.rows; r += 4) {
    const Moments moments[] = {{x[r], x.cols}, {x[r + 1], x.cols}, {x[r + 2], x.cols}, {x[r + 3], x.cols}};
    for (Size i = 0; i < 4; i++) use(r + i, moments[i]);
  }
  for (; r < x.rows; r++) use(r, Moments(x[r], x.cols));
}

// The norm without its gain and offset, which the weights that follow it have taken in.
template <class T, class From>
FLATTEN void standardise(Matrix<T> to, Matrix<From> x) {
  with_moments(x, [&](Size r, Moments moments) {
    fill_row(to[r], x.cols, [&](Size c, Size rest) { return moments.standardise(load(x[r] + c, rest)); });
  });
}

inline void layer_norm(Matrix<> x, const float* gain, const float* offset, Matrix<> out, int threads) {
  in_parallel(x.rows, 256, threads, [=](Jobs& jobs) FLATTEN {
    for (Range job; jobs.take(job);)
      with_moments(x.slice(job.first, job.last - job.first), [&](Size i, Moments moments) {
        fill_row(out[job.first + i], x.cols, [&](Size c, Size rest) {
          return moments.standardise(load(x[job.first + i] + c, rest)) * load(gain + c, rest) + load(offset + c, rest);
        });
      });
  });
}

// x_grad = shortcut + what passes back through the norm. Without `gain`, the norm is `standardise`; with it,
// the gradients of the gain and of the offset are added to the two rows of `grads`.
inline void layer_norm_backward(Matrix<> x, const float* gain, Matrix<> out_grad, Matrix<> shortcut, Matrix<> x_grad,
                                Matrix<> grads, int threads) {
  sum_in_parallel(x.rows, 256, threads, [=](Jobs& jobs) FLATTEN {
    Tile<> sums(2, x.cols);
    for (Range job; jobs.take(job);) {
      sums.clear();
      with_moments(x.slice(job.first, job.last - job.first), [&](Size i, Moments moments) {
        const Size r = job.first + i;
        const auto standard = [&](Size c, Size rest) { return moments.standardise(load(x[r] + c, rest)); };
        const auto scaled = [&](Size c, Size rest) {
          return gain ? load(out_grad[r] + c, rest) * load(gain + c, rest) : load(out_grad[r] + c, rest);
        };
        Vec level{}, tilt{};
        for (Size c = 0, rest = x.cols; rest > 0; c += kLanes, rest -= kLanes) {
          level += scaled(c, rest), tilt += scaled(c, rest) * standard(c, rest);
          if (!gain) continue;
          store(sums[0] + c, load(sums[0] + c) + load(out_grad[r] + c, rest) * standard(c, rest));
          store(sums[1] + c, load(sums[1] + c) + load(out_grad[r] + c, rest));
        }
        level = total(level) * (1.f / x.cols), tilt = total(tilt) * (1.f / x.cols);
        fill_row(x_grad[r], x.cols, [&](Size c, Size rest) {
          const Vec grad = (scaled(c, rest) - level - tilt * standard(c, rest)) * moments.inverse_deviation;
          return shortcut ? grad + load(shortcut[r] + c, rest) : grad;
        });
      });
      if (gain) jobs.in_order(job, [&] { add_to(grads, sums); });
    }
  });
}

}  // namespace redetail
