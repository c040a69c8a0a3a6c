// LayerNorm over each row.
#pragma once

#include "matrix.h"
#include "parallel.h"

namespace redetail {

// A few rows of a map and their moments, each in a lane. Past the map's end, its last row repeats.
template <class T>
struct Moments {
  const Size count;
  Size numbers[kRowsAtOnce];
  const T* rows[kRowsAtOnce];
  Vec means, inverse_deviations;

  INLINE Moments(Matrix<T> x, Size first, Size last) : count(std::min(kRowsAtOnce, last - first)) {
    UNROLL for (Size i = 0; i < kRowsAtOnce; i++) rows[i] = x[numbers[i] = std::min(first + i, last - 1)];
    const float share = 1.f / x.cols;
    means = row_sums(x.cols, [&](Size i, Size c, Size rest) { return load(rows[i] + c, rest); }) * share;
    const Vec squares = row_sums(x.cols, [&](Size i, Size c, Size rest) { return square(centred(i, c, rest)); });
    inverse_deviations = 1.f / square_root(squares * share + 1e-5f);
  }

  // Lanes past `rest` are zero.
  INLINE Vec centred(Size i, Size c, Size rest) const {
    const Vec all = load(rows[i] + c, rest) - means[i];
    return rest < kLanes ? first_lanes(all, rest) : all;
  }

  // Gives row i, standardised, as a function for `fill_row`.
  INLINE auto standard(Size i) const {
    return [row = rows[i], mean = means[i], factor = inverse_deviations[i]](Size c, Size rest) {
      return (load(row + c, rest) - mean) * factor;
    };
  }
};

// The norm without its gain and offset, which the weights that follow it have taken in.
template <class T, class From>
FLATTEN void standardise(Matrix<T> to, Matrix<From> x) {
  for (Size first = 0; first < x.rows; first += kRowsAtOnce) {
    const Moments moments(x, first, x.rows);
    for (Size i = 0; i < moments.count; i++) fill_row(to[first + i], x.cols, moments.standard(i));
  }
}

inline void layer_norm(Matrix<> x, const float* gain, const float* offset, Matrix<> out, int threads) {
  in_parallel(x.rows, 256, threads, [=](Jobs& jobs) FLATTEN {
    for (Range job; jobs.take(job);)
      for (Size first = job.first; first < job.last; first += kRowsAtOnce) {
        const Moments moments(x, first, job.last);
        for (Size i = 0; i < moments.count; i++)
          fill_row(out[first + i], x.cols, [&, standard = moments.standard(i)](Size c, Size rest) {
            return standard(c, rest) * load(gain + c, rest) + load(offset + c, rest);
          });
      }
  });
}

// x_grad = shortcut + what passes back through `standardise`. The shortcut may be absent.
FLATTEN inline void standardise_backward(Matrix<> x, Matrix<> out_grad, Matrix<> shortcut, Matrix<> x_grad) {
  const float share = 1.f / x.cols;
  for (Size first = 0; first < x.rows; first += kRowsAtOnce) {
    const Moments moments(x, first, x.rows);
    const auto grad = [&](Size i, Size c, Size rest) { return load(out_grad[moments.numbers[i]] + c, rest); };
    const Vec levels = row_sums(x.cols, grad) * share;
    const Vec tilts = row_sums(x.cols, [&](Size i, Size c, Size rest) { return grad(i, c, rest) * moments.centred(i, c, rest); }) *
                      moments.inverse_deviations * share;
    for (Size i = 0, r = first; i < moments.count; i++, r++)
      fill_row(x_grad[r], x.cols, [=, standard = moments.standard(i), factor = moments.inverse_deviations[i]](Size c, Size rest) {
        const Vec own = (load(out_grad[r] + c, rest) - levels[i] - tilts[i] * standard(c, rest)) * factor;
        return shortcut ? own + load(shortcut[r] + c, rest) : own;
      });
  }
}

// Adds the gradients of the gain and of the offset to the two rows of `grads`.
inline void layer_norm_backward(Matrix<> x, const float* gain, Matrix<> out_grad, Matrix<> x_grad, Matrix<> grads, int threads) {
  constexpr Size kChunk = 32;
  sum_in_parallel(x.rows, 256, threads, [=](Jobs& jobs) FLATTEN {
    Tile<> sums(2, x.cols), rows(kChunk, x.cols);
    for (Range job; jobs.take(job);) {
      sums.clear();
      for (Size first = job.first; first < job.last; first += kChunk) {
        const Size count = std::min(kChunk, job.last - first);
        standardise<float>(rows, x.slice(first, count));
        for (Size i = 0; i < count; i++)
          for_each_vector(x.cols, [&](Size c, Size rest) {
            const Vec grad = load(out_grad[first + i] + c, rest);
            store(sums[0] + c, load(sums[0] + c) + grad * load(rows[i] + c)), store(sums[1] + c, load(sums[1] + c) + grad);
            store(rows[i] + c, grad * load(gain + c, rest));
          });
        standardise_backward(x.slice(first, count), rows, {}, x_grad.slice(first, count));
      }
      jobs.in_order(job, [&] { add_to(grads, sums); });
    }
  });
}

}  // namespace redetail
