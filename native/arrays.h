// Turns the arrays that Python passes into matrices, refusing any whose type or shape is not the expected one.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "product.h"

namespace redetail {

namespace nb = nanobind;

using Array = nb::ndarray<nb::device::cpu>;  // NumPy has no bf16, so its bits come as int16

inline void require(bool holds, const char* name, const char* complaint) {
  if (!holds) throw std::invalid_argument(std::string(name) + " " + complaint);
}

template <class T>
bool holds(const Array& array) {
  return array.is_valid() && array.dtype() == nb::dtype<std::conditional_t<sizeof(T) == 2, int16_t, T>>();
}

using Precision = const char*;

// Calls `body` with a number of the type that products take at this precision.
template <class Body>
auto with_type_for(Precision precision, Body body) {
  const std::string_view name = precision;
#if defined(__AVX512BF16__)
  if (name == "bf16") return body(Bf16{});
#endif
#if defined(__AVX2__)
  if (name == "int16") return body(Int16{});
#endif
  require(name == "fp32", precision, "is not a precision of this instruction set");
  return body(float{});
}

constexpr Size kAny = -1;

// All axes but the last count as rows. Rows may have gaps between them, but must be evenly spaced.
template <class T = float>
__attribute__((noinline)) Matrix<T> matrix(const Array& array, const char* name, Size rows = kAny, Size cols = kAny) {
  require(array.is_valid() && array.ndim() >= 1 && array.size() > 0, name, "is empty");
  require(holds<T>(array), name, "has the wrong type");
  const Size last = array.ndim() - 1;
  Matrix<T> found{static_cast<T*>(array.data()), 1, Size(array.shape(last)), Size(array.shape(last))};
  require(found.cols == 1 || array.stride(last) == 1, name, "must be contiguous along its last axis");
  for (Size axis = last - 1; axis >= 0; axis--) {
    if (array.shape(axis) == 1) continue;
    if (found.rows == 1) found.stride = array.stride(axis);
    require(found.stride >= found.cols && array.stride(axis) == found.rows * found.stride, name, "must have evenly spaced rows");
    found.rows *= array.shape(axis);
  }
  rows = rows == kAny ? found.rows : rows, cols = cols == kAny ? found.cols : cols;
  if (found.rows == rows && found.cols == cols) return found;
  char complaint[120];
  std::snprintf(complaint, sizeof complaint, "%s must be %td x %td, not %td x %td", name, rows, cols, found.rows, found.cols);
  throw std::invalid_argument(complaint);
}

template <class T = float>
Matrix<T> optional_matrix(const Array& array, const char* name, Size rows = kAny, Size cols = kAny) {
  return array.is_valid() ? matrix<T>(array, name, rows, cols) : Matrix<T>{};
}

inline AnyMatrix any_matrix(const Array& array, const char* name, Size rows = kAny, Size cols = kAny) {
#if defined(__AVX512BF16__)
  if (holds<Bf16>(array)) return matrix<Bf16>(array, name, rows, cols);
#endif
  return matrix(array, name, rows, cols);
}

inline Grid grid_of(const Array& array, const char* name) {
  require(array.is_valid() && array.ndim() == 4, name, "must be batch x height x width x channels");
  return {Size(array.shape(0)), Size(array.shape(1)), Size(array.shape(2))};
}

inline Size channels_of(const Array& array, const char* name) {
  require(array.is_valid() && array.ndim() >= 1, name, "is empty");
  return array.shape(array.ndim() - 1);
}

template <class T>
Weights<T> weights_for(const Array& packed, Size outputs, Size inputs, Size parts = 1) {
  Weights<T> weights{nullptr, outputs, inputs, parts};
  weights.words = matrix(packed, "weights", 1, weights.size()).data;
  return weights;
}

inline const int32_t* categories_below(Size entries, const Array& array, Size pixels) {
  const int32_t* categories = matrix<int32_t>(array, "categories", 1, pixels).data;
  const auto known = [=](int32_t category) { return category >= 0 && category < entries; };
  require(std::all_of(categories, categories + pixels, known), "a category", "is out of range");
  return categories;
}

}  // namespace redetail
