// Turns the arrays that Python passes into matrices, refusing any whose shape is not the expected one.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stdexcept>
#include <string>

#include "matrix.h"

namespace redetail {

namespace nb = nanobind;

using Floats = nb::ndarray<float, nb::device::cpu>;
using Categories = nb::ndarray<int32_t, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

inline void require(bool holds, const std::string& what) {
  if (!holds) throw std::invalid_argument(what);
}

// All axes but the last count as rows. Rows may have gaps between them, but must be evenly spaced.
inline Matrix matrix(const Floats& array, const std::string& name) {
  require(array.is_valid() && array.ndim() >= 1 && array.size() > 0, name + " is empty");
  const Size last = array.ndim() - 1, cols = array.shape(last);
  require(cols == 1 || array.stride(last) == 1, name + " must be contiguous along its last axis");
  Size rows = 1, stride = cols;
  for (Size axis = last - 1; axis >= 0; axis--) {
    if (array.shape(axis) == 1) continue;
    if (rows == 1) stride = array.stride(axis);
    require(stride >= cols && array.stride(axis) == rows * stride, name + " must have evenly spaced rows");
    rows *= array.shape(axis);
  }
  return {array.data(), rows, cols, stride};
}

inline Matrix matrix(const Floats& array, const std::string& name, Size rows, Size cols) {
  const Matrix found = matrix(array, name);
  const auto shape = [](Size r, Size c) { return std::to_string(r) + " x " + std::to_string(c); };
  if (found.rows != rows || found.cols != cols)
    throw std::invalid_argument(name + " must be " + shape(rows, cols) + ", not " + shape(found.rows, found.cols));
  return found;
}

inline Matrix optional_matrix(const Floats& array, const std::string& name, Size rows, Size cols) {
  return array.is_valid() ? matrix(array, name, rows, cols) : Matrix{};
}

inline Grid grid_of(const Floats& array, const std::string& name) {
  require(array.ndim() == 4, name + " must be batch x height x width x channels");
  return {Size(array.shape(0)), Size(array.shape(1)), Size(array.shape(2))};
}

inline int32_t* categories_for(const Categories& array, Grid grid) {
  require(Size(array.shape(0)) == grid.batch && Size(array.shape(1)) == grid.height && Size(array.shape(2)) == grid.width,
          "categories must have one number for each pixel");
  return array.data();
}

}  // namespace redetail
