// Multi-head attention within sets of tokens: gather, attend and scatter in one pass.
//
// A `Sets` type (Windows or Groups) says which tokens form each set, and how its scores are biased.
#pragma once

#include "attention.h"
#include "parallel.h"

namespace redetail {

struct Heads {
  Size count, width;
  float scale;
  Precision precision;

  // Columns of one head in a row of qkv.
  Size query(Size head) const { return head * width; }
  Size key(Size head) const { return (count + head) * width; }
  Size value(Size head) const { return (2 * count + head) * width; }
};

// A set's rows are scattered, so asking for all of them at once overlaps the waits.
inline void prefetch(Matrix from, const Size* tokens, Size count) {
  for (Size i = 0; i < count; i++) prefetch_rows(from, tokens[i], 1);
}

inline void gather(Matrix tile, Matrix from, Size column, const Size* tokens, Size count, float scale = 1.f) {
  for (Size i = 0; i < count; i++)
    for (Size c = 0; c < tile.cols; c += kLanes)
      store(tile[i] + c, load(from[tokens[i]] + column + c, tile.cols - c) * scale);
}

inline void scatter(Matrix to, Size column, Matrix tile, const Size* tokens, Size count, float scale = 1.f) {
  for (Size i = 0; i < count; i++) copy_row(to[tokens[i]] + column, tile[i], tile.cols, scale);
}

template <class Sets>
void self_attention(Matrix qkv, Matrix out, const Sets& sets, Heads heads, int threads) {
  in_parallel(sets.count(), threads, [&](Jobs& jobs) {
    Attention attention(sets.size(), heads.width, heads.width, heads.precision);
    typename Sets::Set set(sets);
    for (Size job; jobs.take(job);) {
      set.select(job);
      prefetch(qkv, set.tokens(), sets.size());
      for (Size head = 0; head < heads.count; head++) {
        gather(attention.keys, qkv, heads.key(head), set.tokens(), sets.size());
        gather(attention.values, qkv, heads.value(head), set.tokens(), sets.size());
        attention.keys_changed();
        for (Size first = 0; first < set.own(); first += kBlock) {
          const Size count = std::min(kBlock, set.own() - first), *tokens = set.tokens() + first;
          gather(attention.queries, qkv, heads.query(head), tokens, count, heads.scale);
          attention.forward(set.bias(head, first));
          scatter(out, heads.query(head), attention.outputs, tokens, count);
        }
      }
    }
  });
}

// `bias_grads` has a row for each part of the sum, or is empty.
template <class Sets>
void self_attention_backward(Matrix qkv, Matrix out_grad, Matrix qkv_grad, Matrix bias_grads, const Sets& sets,
                             Heads heads, int threads) {
  const Size size = sets.size();
  // A short group borrows tokens from its neighbour and adds to their gradients, so short groups go second.
  for (const bool short_sets : {false, true}) {
    if (short_sets && !sets.some_short()) break;
    in_parallel(kParts, threads, [&](Jobs& jobs) {
      AttentionBackward attention(size, heads.width, heads.width, heads.precision);
      typename Sets::Set set(sets);
      const auto hand_back = [&](Size column, Matrix grads) {
        scatter(qkv_grad, column, grads, set.tokens(), set.own());
        for (Size i = set.own(); i < size; i++) {
          float* borrowed = qkv_grad[set.tokens()[i]] + column;
          add_row(borrowed, borrowed, grads[i], grads.cols);
        }
      };
      for (Size part; jobs.take(part);)
        for (auto [job, last] = part_of(sets.count(), part); job < last; job++) {
          set.select(job);
          if ((set.own() < size) != short_sets) continue;
          prefetch(qkv, set.tokens(), size);
          prefetch(out_grad, set.tokens(), size);
          for (Size head = 0; head < heads.count; head++) {
            gather(attention.keys, qkv, heads.key(head), set.tokens(), size);
            gather(attention.values, qkv, heads.value(head), set.tokens(), size);
            attention.keys_changed();
            for (Size first = 0; first < set.own(); first += kBlock) {
              const Size count = std::min(kBlock, set.own() - first), *tokens = set.tokens() + first;
              gather(attention.queries, qkv, heads.query(head), tokens, count, heads.scale);
              gather(attention.output_grads, out_grad, heads.query(head), tokens, count);
              attention.backward(count, set.bias(head, first), set.bias_grad(bias_grads[part], head, first));
              scatter(qkv_grad, heads.query(head), attention.query_grads, tokens, count, heads.scale);
            }
            hand_back(heads.key(head), attention.key_grads);
            hand_back(heads.value(head), attention.value_grads);
          }
        }
    });
  }
}

}  // namespace redetail
