// The Python face of the kernels. It is compiled once for each instruction set; redetail.ops.native is its only caller.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "buffers.h"
#include "convolution.h"
#include "depthwise.h"
#include "dictionary.h"
#include "groups.h"
#include "norm.h"
#include "self_attention.h"
#include "summary.h"
#include "windows.h"

namespace redetail {
namespace {

std::vector<std::string> cpu_features() {
  std::vector<std::string> found;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found.push_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    found.push_back("avx512");
  if (__builtin_cpu_supports("avx512bf16")) found.push_back("bf16");
  if (__builtin_cpu_is("amd")) found.push_back("amd");
#endif
  return found;
}

Size taps_of(Size kernel) {
  require(kernel > 0 && kernel % 2 == 1 && kernel < 256, "the kernel must be odd and under 256");
  return kernel * kernel;
}

Epilogue epilogue_for(Size rows, Size cols, Floats out, Floats bias, Floats onto, bool activate, Floats slope) {
  return {matrix(out, "out", rows, cols), optional_matrix(bias, "bias", 1, cols), optional_matrix(onto, "onto", rows, cols),
          activate, optional_matrix(slope, "slope", rows, cols)};
}

Heads heads_for(Matrix qkv, Size count, float scale, bool bf16_scores, bool bf16_values) {
  require(count > 0 && qkv.cols % (3 * count) == 0, "qkv must split evenly into three times the heads");
  return {count, qkv.cols / (3 * count), scale, {bf16_scores, bf16_values}};
}

Windows windows_for(Grid grid, Size side, Size shift, Floats bias, Size heads) {
  require(side > 0 && grid.height % side == 0 && grid.width % side == 0, "the map must be a whole number of windows");
  require(shift >= 0 && shift < side, "the shift must be less than a window");
  return {grid, side, shift, matrix(bias, "bias", heads, Windows::table_length(side))};
}

Groups groups_for(Grid grid, Categories categories, Size entries, Size size) {
  require(entries > 0 && size > 0, "entries and the group size must be positive");
  return {grid, categories_for(categories, grid), entries, size};
}

void run_norm(Floats x_, Floats gain, Floats offset, Floats out, int threads) {
  const Matrix x = matrix(x_, "x");
  layer_norm(x, matrix(gain, "gain", 1, x.cols).data, matrix(offset, "offset", 1, x.cols).data,
             matrix(out, "out", x.rows, x.cols), threads);
}

void run_norm_backward(Floats x_, Floats gain, Floats out_grad, Floats x_grad, Floats grads, int threads) {
  const Matrix x = matrix(x_, "x");
  layer_norm_backward(x, matrix(gain, "gain", 1, x.cols).data, matrix(out_grad, "out_grad", x.rows, x.cols),
                      matrix(x_grad, "x_grad", x.rows, x.cols), matrix(grads, "grads", 2 * kParts, x.cols), threads);
}

void run_convolution(Floats x_, Floats weight, Size kernel, Floats out, Floats bias, Floats onto, bool activate,
                     Floats slope, bool bf16, int threads) {
  const Matrix x = matrix(x_, "x");
  const Size outputs = matrix(out, "out").cols;
  convolution(x, grid_of(x_, "x"), kernel, matrix(weight, "weight", outputs, taps_of(kernel) * x.cols),
              epilogue_for(x.rows, outputs, out, bias, onto, activate, slope), bf16, threads);
}

void run_convolution_weight_grad(Floats x_, Size kernel, Floats out_grad, Floats weight_grads, Floats bias_grads,
                                 bool bf16, int threads) {
  const Matrix x = matrix(x_, "x");
  const Size outputs = matrix(out_grad, "out_grad").cols;
  convolution_weight_grad(x, grid_of(x_, "x"), kernel, matrix(out_grad, "out_grad", x.rows, outputs),
                          matrix(weight_grads, "weight_grads", kParts * outputs, taps_of(kernel) * x.cols),
                          matrix(bias_grads, "bias_grads", kParts, outputs), bf16, threads);
}

void run_depthwise(Floats x_, Floats weight, Size kernel, Floats out, Floats bias, Floats onto, bool activate,
                   Floats slope, int threads) {
  const Matrix x = matrix(x_, "x");
  with_side(kernel, [&](auto side) {
    depthwise(x, grid_of(x_, "x"), side, matrix(weight, "weight", taps_of(kernel), x.cols),
              epilogue_for(x.rows, x.cols, out, bias, onto, activate, slope), threads);
  });
}

void run_depthwise_weight_grad(Floats x_, Size kernel, Floats out_grad, Floats grads, int threads) {
  const Matrix x = matrix(x_, "x");
  depthwise_weight_grad(x, grid_of(x_, "x"), kernel, matrix(out_grad, "out_grad", x.rows, x.cols),
                        matrix(grads, "grads", kParts * (taps_of(kernel) + 1), x.cols), threads);
}

Dictionary dictionary_for(Floats keys, Floats values, Size key_width, Size value_width) {
  const Size entries = matrix(keys, "keys").rows;
  return {matrix(keys, "keys", entries, key_width), matrix(values, "values", entries, value_width)};
}

void run_dictionary(Floats queries_, Floats keys, Floats values, Floats onto, Floats out, Categories categories,
                    bool bf16, int threads) {
  const Matrix queries = matrix(queries_, "queries");
  const Size width = matrix(out, "out").cols;
  dictionary_attention(queries, dictionary_for(keys, values, queries.cols, width), matrix(onto, "onto", queries.rows, width),
                       matrix(out, "out", queries.rows, width), categories_for(categories, grid_of(queries_, "queries")),
                       bf16, threads);
}

void run_dictionary_backward(Floats queries_, Floats keys, Floats values, Floats out_grad, Floats query_grad,
                             Floats key_grads, Floats value_grads, bool bf16, int threads) {
  const Matrix queries = matrix(queries_, "queries");
  const Size width = matrix(out_grad, "out_grad").cols, rows = kParts * matrix(keys, "keys").rows;
  dictionary_attention_backward(
      queries, dictionary_for(keys, values, queries.cols, width), matrix(out_grad, "out_grad", queries.rows, width),
      matrix(query_grad, "query_grad", queries.rows, queries.cols),
      {matrix(key_grads, "key_grads", rows, queries.cols), matrix(value_grads, "value_grads", rows, width)}, bf16, threads);
}

void run_moments(Floats queries_, Floats keys, Floats pivots, Floats moments, int threads) {
  const Matrix queries = matrix(queries_, "queries");
  const Size entries = matrix(keys, "keys").rows;
  attention_moments(queries, matrix(keys, "keys", entries, queries.cols), matrix(pivots, "pivots", 1, entries).data,
                    matrix(moments, "moments", kParts * entries, 4), threads);
}

void run_summary(Floats queries_, Floats keys, Floats lines, Floats x, Floats sums, int threads) {
  const Matrix queries = matrix(queries_, "queries");
  const Size entries = matrix(keys, "keys").rows, width = matrix(x, "x").cols;
  attention_summary(queries, matrix(keys, "keys", entries, queries.cols), matrix(lines, "lines", entries, 2),
                    matrix(x, "x", queries.rows, width), matrix(sums, "sums", kParts * entries, width + 1), threads);
}

void run_windows(Floats qkv_, Floats bias, Size heads, float scale, Size side, Size shift, Floats out, bool bf16,
                 int threads) {
  const Matrix qkv = matrix(qkv_, "qkv");
  self_attention(qkv, matrix(out, "out", qkv.rows, qkv.cols / 3), windows_for(grid_of(qkv_, "qkv"), side, shift, bias, heads),
                 heads_for(qkv, heads, scale, bf16, bf16), threads);
}

void run_windows_backward(Floats qkv_, Floats bias, Size heads, float scale, Size side, Size shift, Floats out_grad,
                          Floats qkv_grad, Floats bias_grads, bool bf16, int threads) {
  const Matrix qkv = matrix(qkv_, "qkv");
  self_attention_backward(qkv, matrix(out_grad, "out_grad", qkv.rows, qkv.cols / 3),
                          matrix(qkv_grad, "qkv_grad", qkv.rows, qkv.cols),
                          matrix(bias_grads, "bias_grads", kParts, bias.size()),
                          windows_for(grid_of(qkv_, "qkv"), side, shift, bias, heads),
                          heads_for(qkv, heads, scale, bf16, bf16), threads);
}

void run_groups(Floats qkv_, Categories categories, Size heads, float scale, Size entries, Size size, Floats out,
                bool bf16_scores, bool bf16, int threads) {
  const Matrix qkv = matrix(qkv_, "qkv");
  self_attention(qkv, matrix(out, "out", qkv.rows, qkv.cols / 3), groups_for(grid_of(qkv_, "qkv"), categories, entries, size),
                 heads_for(qkv, heads, scale, bf16_scores, bf16), threads);
}

void run_groups_backward(Floats qkv_, Categories categories, Size heads, float scale, Size entries, Size size,
                         Floats out_grad, Floats qkv_grad, bool bf16_scores, bool bf16, int threads) {
  const Matrix qkv = matrix(qkv_, "qkv");
  self_attention_backward(qkv, matrix(out_grad, "out_grad", qkv.rows, qkv.cols / 3),
                          matrix(qkv_grad, "qkv_grad", qkv.rows, qkv.cols), {},
                          groups_for(grid_of(qkv_, "qkv"), categories, entries, size),
                          heads_for(qkv, heads, scale, bf16_scores, bf16), threads);
}

// Arrays are never converted, since a kernel would then write to a copy. An absent one is None.
template <class Type>
auto argument() {
  if constexpr (std::is_arithmetic_v<Type>) return nb::arg();
  else return nb::arg().noconvert().none();
}

template <class... Args>
void define(nb::module_& module, const char* name, void (*kernel)(Args...)) {
  module.def(name, kernel, argument<Args>()..., nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace
}  // namespace redetail

#define NAMED_MODULE(name, module) NB_MODULE(name, module)

NAMED_MODULE(MODULE_NAME, module) {
  using namespace redetail;
  module.attr("PARTS") = kParts;
  module.def("cpu_features", cpu_features);
  define(module, "norm", run_norm);
  define(module, "norm_backward", run_norm_backward);
  define(module, "convolution", run_convolution);
  define(module, "convolution_weight_grad", run_convolution_weight_grad);
  define(module, "depthwise", run_depthwise);
  define(module, "depthwise_weight_grad", run_depthwise_weight_grad);
  define(module, "dictionary", run_dictionary);
  define(module, "dictionary_backward", run_dictionary_backward);
  define(module, "moments", run_moments);
  define(module, "summary", run_summary);
  define(module, "windows", run_windows);
  define(module, "windows_backward", run_windows_backward);
  define(module, "groups", run_groups);
  define(module, "groups_backward", run_groups_backward);
}
