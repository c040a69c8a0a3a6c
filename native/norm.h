// LayerNorm over each row.
#pragma once

#include <cmath>

#include "matrix.h"
#include "parallel.h"

namespace redetail {

struct Moments {
  Vec mean, inverse_deviation;

  INLINE Moments(const float* row, Size width) {
    const float share = 1.f / width;
    Vec sum{}, squares{};
    for (Size c = 0; c < width; c += kLanes) sum += load(row + c, width - c);
    mean = total(sum) * share;
    for (Size c = 0; c < width; c += kLanes) {
      const Vec centred = first_lanes(load(row + c, width - c) - mean, width - c);
      squares += centred * centred;
    }
    inverse_deviation = splat(1.f / std::sqrt(total(squares)[0] * share + 1e-5f));
  }

  INLINE Vec standardise(Vec x) const { return (x - mean) * inverse_deviation; }
};

inline void layer_norm(Matrix input, const float* gain, const float* offset, Matrix output, int threads) {
  constexpr Size kJob = 512;
  in_parallel(ceil_div(input.rows, kJob), threads, [&](Jobs& jobs) {
    const Matrix x = input, out = output;
    for (Size job; jobs.take(job);)
      for (Size r = job * kJob; r < std::min(x.rows, (job + 1) * kJob); r++) {
        const Moments moments(x[r], x.cols);
        for (Size c = 0, rest = x.cols; rest > 0; c += kLanes, rest -= kLanes)
          store(out[r] + c, moments.standardise(load(x[r] + c, rest)) * load(gain + c, rest) + load(offset + c, rest), rest);
      }
  });
}

// Each part of the sum adds to two rows of `grads`: the gain's, then the offset's.
inline void layer_norm_backward(Matrix input, const float* gain, Matrix output_grad, Matrix input_grad, Matrix grads,
                                int threads) {
  in_parallel(kParts, threads, [&](Jobs& jobs) {
    const Matrix x = input, out_grad = output_grad, x_grad = input_grad;
    const float share = 1.f / x.cols;
    for (Size part; jobs.take(part);) {
      float *gain_grad = grads[2 * part], *offset_grad = grads[2 * part + 1];
      for (auto [r, last] = part_of(x.rows, part); r < last; r++) {
        const Moments moments(x[r], x.cols);
        Vec level{}, tilt{};
        for (Size c = 0, rest = x.cols; rest > 0; c += kLanes, rest -= kLanes) {
          const Vec standard = moments.standardise(load(x[r] + c, rest)), grad = load(out_grad[r] + c, rest);
          const Vec scaled = grad * load(gain + c, rest);
          level += scaled, tilt += scaled * standard;
          store(gain_grad + c, load(gain_grad + c, rest) + grad * standard, rest);
          store(offset_grad + c, load(offset_grad + c, rest) + grad, rest);
        }
        level = total(level) * share, tilt = total(tilt) * share;
        for (Size c = 0, rest = x.cols; rest > 0; c += kLanes, rest -= kLanes) {
          const Vec scaled = load(out_grad[r] + c, rest) * load(gain + c, rest);
          const Vec centred = scaled - level - tilt * moments.standardise(load(x[r] + c, rest));
          store(x_grad[r] + c, centred * moments.inverse_deviation, rest);
        }
      }
    }
  });
}

}  // namespace redetail
