// The Python face of the kernels. It is compiled once for each instruction set; redetail.backends.native is its only
// caller. Each function checks its arrays, and ends with the precision of its products and the number of threads.
#include "arrays.h"
#include "dictionary.h"
#include "feed_forward.h"
#include "fingerprint.h"
#include "groups.h"
#include "self_attention.h"
#include "summary.h"
#include "windows.h"
#include "winograd.h"

namespace redetail {
namespace {

using In = const Array&;

nb::list cpu_features() {
  nb::list found;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found.append("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    found.append("avx512");
  if (__builtin_cpu_supports("avx512bf16")) found.append("bf16");
  if (__builtin_cpu_supports("avx512vnni")) found.append("vnni");
  if (__builtin_cpu_is("amd")) found.append("amd");
#endif
  return found;
}

uint64_t run_fingerprint(In numbers, Precision, int) {
  const Matrix<> row = matrix(numbers, "numbers", 1);
  return fingerprint(row.data, row.cols);
}

void run_norm(In x_, In gain, In offset, In out, Precision, int threads) {
  const Matrix<> x = matrix(x_, "x");
  layer_norm(x, matrix(gain, "gain", 1, x.cols).data, matrix(offset, "offset", 1, x.cols).data,
             matrix(out, "out", x.rows, x.cols), threads);
}

void run_norm_backward(In x_, In gain, In out_grad, In x_grad, In grads, Precision, int threads) {
  const Matrix<> x = matrix(x_, "x");
  layer_norm_backward(x, matrix(gain, "gain", 1, x.cols).data, matrix(out_grad, "out_grad", x.rows, x.cols),
                      matrix(x_grad, "x_grad", x.rows, x.cols), matrix(grads, "grads", 2, x.cols), threads);
}

Size run_packed_size(Size outputs, Size inputs, Size parts, Precision precision, int) {
  return with_type_for(precision, [=](auto number) { return Weights<decltype(number)>{nullptr, outputs, inputs, parts}.size(); });
}

void run_pack(In weight_, In bias, Size parts, In packed, Precision precision, int) {
  const Matrix<> weight = matrix(weight_, "weight");
  require(parts > 0 && weight.cols % parts == 0, "weight", "must split evenly into its parts");
  with_type_for(precision, [&](auto number) {
    const auto weights = weights_for<decltype(number)>(packed, weight.rows, weight.cols / parts, parts);
    weights.pack(weight, optional_matrix(bias, "bias", 1, weight.rows));
  });
}

Size taps_of(Size kernel) {
  require(kernel > 0 && kernel % 2 == 1 && kernel < 256, "the kernel", "must be odd and under 256");
  return kernel * kernel;
}

Neighbourhoods neighbourhoods_for(In x, Size kernel, bool standardised) {
  require(taps_of(kernel) == 1 || !standardised, "the kernel", "must be 1 after a norm");
  return {any_matrix(x, "x"), grid_of(x, "x"), kernel, standardised};
}

// With `in_terms`, the weights are Winograd's. See `Written` for the shortcut and the factor.
void run_convolution(In x, Size kernel, bool standardised, bool in_terms, In weights, In shortcut, Size factor, In out,
                     Precision precision, int threads) {
  const Neighbourhoods input = neighbourhoods_for(x, kernel, standardised);
  require(kernel == 3 || !in_terms, "the kernel", "must be 3 for Winograd's terms");
  require(factor == 1 || (factor > 1 && factor < 256 && !shortcut.is_valid()), "the factor", "must be small, and 1 with a shortcut");
  const Size rows = input.grid.rows(), channels = channels_of(x, "x"), outputs = channels_of(out, "out") * factor;
  const Written output{any_matrix(out, "out", rows * factor), optional_matrix(shortcut, "shortcut", rows, outputs), factor,
                       input.grid.width};
  with_type_for(precision, [&](auto number) {
    using T = decltype(number);
    if (in_terms) winograd(matrix(x, "x"), input.grid, weights_for<T>(weights, outputs, channels, kTerms), output, threads);
    else convolution(input, weights_for<T>(weights, outputs, taps_of(kernel) * channels), output, threads);
  });
}

// `weights` is the reverse of the linear map that followed the norm.
void run_through_norm(In out_grad, In weights, In x_, In shortcut_grad, In x_grad, Precision precision, int threads) {
  const Neighbourhoods input = neighbourhoods_for(out_grad, 1, false);
  const Matrix<> x = matrix(x_, "x", input.grid.rows());
  const ThroughNorm output{x, matrix(shortcut_grad, "shortcut_grad", x.rows, x.cols), matrix(x_grad, "x_grad", x.rows, x.cols)};
  with_type_for(precision, [&](auto number) {
    convolution(input, weights_for<decltype(number)>(weights, x.cols, channels_of(out_grad, "out_grad")), output, threads);
  });
}

void run_weight_grad(In x, Size kernel, bool standardised, In out_grad, In weight_grad, In bias_grad,
                     Precision precision, int threads) {
  const Neighbourhoods input = neighbourhoods_for(x, kernel, standardised);
  const Size inputs = taps_of(kernel) * channels_of(x, "x"), outputs = channels_of(out_grad, "out_grad");
  with_type_for(precision, [&](auto number) {
    convolution_weight_grad<decltype(number)>(input, any_matrix(out_grad, "out_grad", input.grid.rows()),
                                              matrix(weight_grad, "weight_grad", outputs, inputs),
                                              matrix(bias_grad, "bias_grad", 1, outputs), threads);
  });
}

void run_expand(In x, In weights, In embeddings_, In categories, In u_, In slopes, Precision precision, int threads) {
  const Neighbourhoods input = neighbourhoods_for(x, 1, true);
  const Matrix<> embeddings = optional_matrix(embeddings_, "embeddings");
  with_type_for(precision, [&](auto number) {
    using T = decltype(number);
    const auto u = matrix<Stored<T>>(u_, "u", input.grid.rows());
    require(u.cols > embeddings.cols, "u", "must be wider than the embeddings");
    const Expanded<T> output{u, optional_matrix<Stored<T>>(slopes, "slopes", u.rows, u.cols), embeddings,
                             embeddings ? categories_below(embeddings.rows, categories, u.rows) : nullptr};
    convolution(input, weights_for<T>(weights, u.cols - embeddings.cols, channels_of(x, "x")), output, threads);
  });
}

Depthwise depthwise_for(In taps, Size kernel, Size channels) {
  return {matrix(taps, "taps", ceil_div(channels, kLanes), (taps_of(kernel) + 1) * kLanes), kernel};
}

void run_contract(In u_, In taps, Size kernel, In weights, In x_, In out, In mixed, In slopes, Precision precision, int threads) {
  require(mixed.is_valid() == slopes.is_valid(), "mixed and slopes", "must be kept together");
  with_type_for(precision, [&](auto number) {
    using T = decltype(number);
    const auto u = matrix<Stored<T>>(u_, "u");
    const Matrix<> x = matrix(x_, "x", u.rows);
    contract(u, grid_of(u_, "u"), depthwise_for(taps, kernel, u.cols), weights_for<T>(weights, x.cols, u.cols), x,
             matrix(out, "out", x.rows, x.cols), optional_matrix<Stored<T>>(mixed, "mixed", u.rows, u.cols),
             optional_matrix<Stored<T>>(slopes, "slopes", u.rows, u.cols), threads);
  });
}

void run_depthwise_backward(In u_, In flipped, Size kernel, In first_slopes, In second_slopes, In mixed_grad,
                            In expanded_grad, In grads, Precision precision, int threads) {
  with_type_for(precision, [&](auto number) {
    using T = decltype(number);
    const auto u = matrix<Stored<T>>(u_, "u");
    const auto like_u = [&](In array, const char* name) { return matrix<Stored<T>>(array, name, u.rows, u.cols); };
    depthwise_backward(u, grid_of(u_, "u"), depthwise_for(flipped, kernel, u.cols), like_u(first_slopes, "first_slopes"),
                       like_u(second_slopes, "second_slopes"), like_u(mixed_grad, "mixed_grad"),
                       like_u(expanded_grad, "expanded_grad"), depthwise_for(grads, kernel, u.cols).weights, threads);
  });
}

Dictionary dictionary_for(In keys_, In values, Size width) {
  const Matrix<> keys = matrix(keys_, "keys");
  return {keys, matrix(values, "values", keys.rows, width)};
}

void run_dictionary(In x_, In weights, In keys, In values, In out, In categories, In queries, Precision precision, int threads) {
  const Matrix<> x = matrix(x_, "x");
  const Dictionary dictionary = dictionary_for(keys, values, x.cols);
  const Size reduced = dictionary.keys.cols;
  with_type_for(precision, [&](auto number) {
    dictionary_attention<decltype(number)>(x, weights_for<float>(weights, reduced, x.cols), dictionary,
                                           matrix(out, "out", x.rows, x.cols), matrix<int32_t>(categories, "categories", 1, x.rows).data,
                                           optional_matrix(queries, "queries", x.rows, reduced), threads);
  });
}

void run_dictionary_backward(In queries, In keys, In values, In out_grad_, In query_grad, In key_grad, In value_grad,
                             Precision precision, int threads) {
  const Matrix<> out_grad = matrix(out_grad_, "out_grad");
  const Dictionary dictionary = dictionary_for(keys, values, out_grad.cols);
  const Size entries = dictionary.keys.rows, reduced = dictionary.keys.cols;
  const Dictionary grads{matrix(key_grad, "key_grad", entries, reduced), matrix(value_grad, "value_grad", entries, out_grad.cols)};
  with_type_for(precision, [&](auto number) {
    using T = decltype(number);
    dictionary_attention_backward<T>(matrix(queries, "queries", out_grad.rows, reduced), dictionary, out_grad,
                                     matrix<Stored<T>>(query_grad, "query_grad", out_grad.rows, reduced), grads, threads);
  });
}

void run_moments(In queries, In keys_, In pivots, In moments, Precision, int threads) {
  const Matrix<> keys = matrix(keys_, "keys");
  attention_moments(matrix(queries, "queries", kAny, keys.cols), keys, matrix(pivots, "pivots", 1, keys.rows).data,
                    matrix(moments, "moments", keys.rows, 4), threads);
}

void run_summary(In queries, In keys_, In lines, In x_, In sums, In totals, Precision precision, int threads) {
  const Matrix<> keys = matrix(keys_, "keys"), x = matrix(x_, "x");
  with_type_for(precision, [&](auto number) {
    attention_summary<decltype(number)>(matrix(queries, "queries", x.rows, keys.cols), keys, matrix(lines, "lines", keys.rows, 2), x,
                                        matrix(sums, "sums", keys.rows, x.cols), matrix(totals, "totals", 1, keys.rows).data, threads);
  });
}

Heads heads_for(In qkv, Size count, float scale) {
  const Size width = channels_of(qkv, "qkv");
  require(count > 0 && width % (3 * count) == 0, "qkv", "must split evenly into three times the heads");
  return {count, width / (3 * count), scale};
}

template <class T, class Sets>
void attend_in(const Sets& sets, Heads heads, In qkv_, In out, int threads) {
  const auto qkv = matrix<Stored<T>>(qkv_, "qkv");
  self_attention<T>(qkv, matrix<Stored<T>>(out, "out", qkv.rows, qkv.cols / 3), sets, heads, threads);
}

template <class T, class Sets>
void attend_backward_in(const Sets& sets, Heads heads, In qkv_, In out_grad, In qkv_grad, bool add, Matrix<> bias_grad, int threads) {
  const auto qkv = matrix<Stored<T>>(qkv_, "qkv");
  self_attention_backward<T>(qkv, matrix<Stored<T>>(out_grad, "out_grad", qkv.rows, qkv.cols / 3),
                             matrix<Stored<T>>(qkv_grad, "qkv_grad", qkv.rows, qkv.cols), add, bias_grad, sets, heads, threads);
}

// Calls `body(number, windows, heads)`.
template <class Body>
void with_windows(In qkv, In bias_, Size side, Size shift, float scale, Precision precision, Body body) {
  const Grid grid = grid_of(qkv, "qkv");
  require(side > 0 && grid.height % side == 0 && grid.width % side == 0, "the map", "must be a whole number of windows");
  require(shift >= 0 && shift < side, "the shift", "must be less than a window");
  const Matrix<> bias = matrix(bias_, "bias", kAny, Windows::table_length(side));
  with_type_for(precision, [&](auto number) {
    body(number, Windows(grid, side, shift, bias, Exponential<decltype(number)>::kUnit), heads_for(qkv, bias.rows, scale));
  });
}

void run_windows(In qkv, In bias, Size side, Size shift, float scale, In out, Precision precision, int threads) {
  with_windows(qkv, bias, side, shift, scale, precision, [&](auto number, const Windows& windows, Heads heads) {
    attend_in<decltype(number)>(windows, heads, qkv, out, threads);
  });
}

void run_windows_backward(In qkv, In bias, Size side, Size shift, float scale, In out_grad, In qkv_grad, bool add, In bias_grad,
                          Precision precision, int threads) {
  with_windows(qkv, bias, side, shift, scale, precision, [&](auto number, const Windows& windows, Heads heads) {
    attend_backward_in<decltype(number)>(windows, heads, qkv, out_grad, qkv_grad, add,
                                         matrix(bias_grad, "bias_grad", heads.count, Windows::table_length(side)), threads);
  });
}

Groups groups_for(In qkv, In categories, Size entries, Size size) {
  const Grid grid = grid_of(qkv, "qkv");
  require(entries > 0 && size > 0, "entries and the group size", "must be positive");
  return {grid, categories_below(entries, categories, grid.rows()), entries, size};
}

void run_groups(In qkv, In categories, Size entries, Size size, Size heads, float scale, In out, Precision precision, int threads) {
  const Groups groups = groups_for(qkv, categories, entries, size);
  with_type_for(precision, [&](auto number) { attend_in<decltype(number)>(groups, heads_for(qkv, heads, scale), qkv, out, threads); });
}

void run_groups_backward(In qkv, In categories, Size entries, Size size, Size heads, float scale, In out_grad, In qkv_grad,
                         Precision precision, int threads) {
  const Groups groups = groups_for(qkv, categories, entries, size);
  with_type_for(precision, [&](auto number) {
    attend_backward_in<decltype(number)>(groups, heads_for(qkv, heads, scale), qkv, out_grad, qkv_grad, false, {}, threads);
  });
}

// Arrays are never converted, since a kernel would then write to a copy. An absent one is None.
template <class Type>
auto argument(const char* name) {
  if constexpr (std::is_same_v<Type, In>) return nb::arg(name).noconvert().none();
  else return nb::arg(name);
}

template <class Result, class... Args, size_t... I>
void bind(nb::module_& module, const char* name, Result (*kernel)(Args...), const char* const* names, std::index_sequence<I...>) {
  module.def(name, kernel, nb::kw_only(), argument<Args>(names[I])..., nb::call_guard<nb::gil_scoped_release>());
}

template <class Result, class... Args, class... Names>
void define(nb::module_& module, const char* name, Result (*kernel)(Args...), Names... own) {
  static_assert(sizeof...(Names) + 2 == sizeof...(Args), "name each argument but the precision and the threads");
  const char* const names[] = {own..., "precision", "threads"};
  bind(module, name, kernel, names, std::index_sequence_for<Args...>{});
}

}  // namespace
}  // namespace redetail

#define NAMED_MODULE(name, module) NB_MODULE(name, module)

NAMED_MODULE(MODULE_NAME, module) {
  using namespace redetail;
  module.attr("LANES") = kLanes;
  module.def("cpu_features", cpu_features);
  define(module, "fingerprint", run_fingerprint, "numbers");
  define(module, "norm", run_norm, "x", "gain", "offset", "out");
  define(module, "norm_backward", run_norm_backward, "x", "gain", "out_grad", "x_grad", "grads");
  define(module, "packed_size", run_packed_size, "outputs", "inputs", "parts");
  define(module, "pack", run_pack, "weight", "bias", "parts", "packed");
  define(module, "convolution", run_convolution, "x", "kernel", "standardised", "in_terms", "weights", "shortcut", "factor",
         "out");
  define(module, "through_norm", run_through_norm, "out_grad", "weights", "x", "shortcut_grad", "x_grad");
  define(module, "weight_grad", run_weight_grad, "x", "kernel", "standardised", "out_grad", "weight_grad", "bias_grad");
  define(module, "expand", run_expand, "x", "weights", "embeddings", "categories", "u", "slopes");
  define(module, "contract", run_contract, "u", "taps", "kernel", "weights", "x", "out", "mixed", "slopes");
  define(module, "depthwise_backward", run_depthwise_backward, "u", "flipped", "kernel", "first_slopes", "second_slopes",
         "mixed_grad", "expanded_grad", "grads");
  define(module, "dictionary", run_dictionary, "x", "weights", "keys", "values", "out", "categories", "queries");
  define(module, "dictionary_backward", run_dictionary_backward, "queries", "keys", "values", "out_grad", "query_grad",
         "key_grad", "value_grad");
  define(module, "moments", run_moments, "queries", "keys", "pivots", "moments");
  define(module, "summary", run_summary, "queries", "keys", "lines", "x", "sums", "totals");
  define(module, "windows", run_windows, "qkv", "bias", "side", "shift", "scale", "out");
  define(module, "windows_backward", run_windows_backward, "qkv", "bias", "side", "shift", "scale", "out_grad", "qkv_grad", "add",
         "bias_grad");
  define(module, "groups", run_groups, "qkv", "categories", "entries", "size", "heads", "scale", "out");
  define(module, "groups_backward", run_groups_backward, "qkv", "categories", "entries", "size", "heads", "scale", "out_grad",
         "qkv_grad");
}
