// Dictionary cross-attention in one pass: unit queries, scores, arg-max, softmax and the residual sum.
//
// All matrices here belong to one dictionary. Scores stay fp32, since they decide the categories.
#pragma once

#include <cmath>

#include "attention.h"
#include "parallel.h"

namespace redetail {

struct Dictionary {
  Matrix keys, values;

  template <class Core>
  void load_into(Core& attention) const {
    copy(attention.keys, keys);
    copy(attention.values, values);
    attention.keys_changed();
  }
};

INLINE float inverse_norm(const float* row, Size width) {
  return 1.f / std::max(std::sqrt(dot(row, row, width)), 1e-12f);
}

inline void copy_unit_rows(Matrix to, Matrix from) {
  for (Size i = 0; i < from.rows; i++) copy_row(to[i], from[i], from.cols, inverse_norm(from[i], from.cols));
}

inline void dictionary_attention(Matrix queries, Dictionary dictionary, Matrix onto, Matrix out, int32_t* categories,
                                 bool bf16, int threads) {
  constexpr Size kJob = 8 * kBlock;
  in_parallel(ceil_div(queries.rows, kJob), threads, [&](Jobs& jobs) {
    Attention attention(dictionary.keys.rows, queries.cols, out.cols, {false, bf16});
    dictionary.load_into(attention);
    for (Size job; jobs.take(job);)
      for (Size first = job * kJob; first < std::min(queries.rows, (job + 1) * kJob); first += kBlock) {
        const Size count = std::min(kBlock, queries.rows - first);
        copy_unit_rows(attention.queries, queries.slice(first, count));
        Vec best[kBlockVectors];
        Ints winners[kBlockVectors] = {};
        for (Vec& scores : best) scores = splat(-3e38f);
        attention.forward([&](Size entry, Size vector, Vec scores) {
          winners[vector] = scores > best[vector] ? int32_t(entry) + Ints{} : winners[vector];
          best[vector] = max(best[vector], scores);
          return scores;
        });
        std::memcpy(categories + first, winners, count * sizeof(int32_t));
        for (Size i = 0; i < count; i++) add_row(out[first + i], onto[first + i], attention.outputs[i], out.cols);
      }
  });
}

// `grads` holds one dictionary's worth of rows for each part of the sum.
inline void dictionary_attention_backward(Matrix queries, Dictionary dictionary, Matrix out_grad, Matrix query_grad,
                                          Dictionary grads, bool bf16, int threads) {
  const Size entries = dictionary.keys.rows, width = queries.cols;
  in_parallel(kParts, threads, [&](Jobs& jobs) {
    AttentionBackward attention(entries, width, out_grad.cols, {false, bf16});
    for (Size part; jobs.take(part);) {
      auto [first, last] = part_of(queries.rows, part);
      if (first == last) continue;
      dictionary.load_into(attention);
      for (; first < last; first += kBlock) {
        const Size count = std::min(kBlock, last - first);
        copy_unit_rows(attention.queries, queries.slice(first, count));
        copy(attention.output_grads, out_grad.slice(first, count));
        attention.backward(count, kUnchanged, kUnobserved);
        for (Size i = 0; i < count; i++) {
          const float *unit = attention.queries[i], *grad = attention.query_grads[i];
          const float along = dot(unit, grad, width), scale = inverse_norm(queries[first + i], width);
          for (Size c = 0; c < width; c += kLanes)
            store(query_grad[first + i] + c, (load(grad + c) - load(unit + c) * along) * scale, width - c);
        }
      }
      copy(grads.keys.slice(part * entries, entries), attention.key_grads);
      copy(grads.values.slice(part * entries, entries), attention.value_grads);
    }
  });
}

}  // namespace redetail
