// What follows a linear map or a convolution while its sums are still in cache.
#pragma once

#include "matrix.h"

namespace redetail {

// out = onto + GELU(sums + bias), where every part is optional and `onto` may be `out` itself.
struct Epilogue {
  Matrix out, bias, onto;
  bool activate;
  Matrix slope;  // receives GELU's derivative, for training

  INLINE void operator()(Size row, Size column, Vec sums) const {
    const Size count = out.cols - column;
    if (bias) sums += load(bias[0] + column, count);
    if (activate) {
      const Gelu activated = gelu(sums);
      sums = activated.value;
      if (slope) store(slope[row] + column, activated.slope, count);
    }
    if (onto) sums += load(onto[row] + column, count);
    store(out[row] + column, sums, count);
  }
};

}  // namespace redetail
