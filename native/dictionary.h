// Dictionary cross-attention in one pass: norm, queries, scores, arg-max, softmax and the residual sum.
//
// All matrices here belong to one dictionary. Queries and scores stay fp32, since they decide the categories.
#pragma once

#include "attention.h"
#include "norm.h"

namespace redetail {

struct Dictionary {
  Matrix<> keys, values;
};

INLINE float inverse_norm(const float* row, Size width) {
  return 1.f / std::max(std::sqrt(dot(row, row, width)), 1e-12f);
}

// Gives the rows of the tile `to` that it filled.
inline auto unit_rows(Matrix<> to, Matrix<> from) {
  for (Size i = 0; i < from.rows; i++) {
    const float scale = inverse_norm(from[i], from.cols);
    for (Size c = 0; c < from.cols; c += kLanes) store(to[i] + c, load(from[i] + c, from.cols - c) * scale);
  }
  return rows_of(to);
}

// out = x + attention, where `out` may be `x`. `kept_queries` may be absent.
template <class T>
void dictionary_attention(Matrix<> x, Weights<float> to_queries, Dictionary dictionary, Matrix<> out, int32_t* categories,
                          Matrix<> kept_queries, int threads) {
  in_parallel(x.rows, kBlock, threads, [&](Jobs& jobs) {
    Attention<float, T> attention(dictionary.keys.rows, dictionary.keys.cols, x.cols, 1.f);
    attention.set_keys(rows_of(dictionary.keys), rows_of(dictionary.values));
    Tile<> standard(kBlock, x.cols), queries(kBlock, dictionary.keys.cols);
    Lookahead& lookahead = Lookahead::of_this_thread();
    for (Range job; jobs.take(job);)
      for (Size first = job.first; first < job.last; first += kBlock) {
        const Size count = std::min(kBlock, job.last - first);
        lookahead.restart();
        if (out.data != x.data) lookahead.expect(out, first, count);
        lookahead.expect(x, first + kBlock, kBlock);
        standardise<float>(standard, x.slice(first, count));
        to_queries.apply(standard.top(count), queries);
        if (kept_queries) copy(kept_queries.slice(first, count), queries.top(count));
        Vec best[kBlockVectors];
        Ints winners[kBlockVectors] = {};
        for (Vec& scores : best) scores = splat(-3e38f);
        const auto find_best = [&](Size entry, Size vector, Vec scores) {
          winners[vector] = scores > best[vector] ? int32_t(entry) + Ints{} : winners[vector];
          best[vector] = max(best[vector], scores);
          return scores;
        };
        attention.attend_and_add(unit_rows(queries, queries.top(count)), find_best, x.slice(first, count), out.slice(first, count));
        std::memcpy(categories + first, winners, count * sizeof(int32_t));
      }
  });
}

// Writes `query_grad`, and adds to `grads`.
template <class T>
void dictionary_attention_backward(Matrix<> queries, Dictionary dictionary, Matrix<> out_grad, Matrix<Stored<T>> query_grad,
                                   Dictionary grads, int threads) {
  const Size width = queries.cols;
  sum_in_parallel(queries.rows, 256, threads, [&](Jobs& jobs) {
    AttentionBackward<float, T> attention(dictionary.keys.rows, width, out_grad.cols, 1.f);
    Tile<> units(kBlock, width), unit_grads(kBlock, width);
    Lookahead& lookahead = Lookahead::of_this_thread();
    for (Range job; jobs.take(job);) {
      attention.set_keys(rows_of(dictionary.keys), rows_of(dictionary.values));
      for (Size first = job.first; first < job.last; first += kBlock) {
        const Size count = std::min(kBlock, job.last - first);
        lookahead.restart();
        lookahead.expect(query_grad, first, count);
        lookahead.expect(queries, first + kBlock, kBlock), lookahead.expect(out_grad, first + kBlock, kBlock);
        attention.backward(count, unit_rows(units, queries.slice(first, count)), kUnchanged,
                           rows_of(out_grad.slice(first, count)), kUnobserved, rows_of(unit_grads));
        for (Size i = 0; i < count; i++) {
          const float *unit = units[i], *grad = unit_grads[i];
          const float along = dot(unit, grad, width), scale = inverse_norm(queries[first + i], width);
          fill_row(query_grad[first + i], width, [=](Size c, Size) { return (load(grad + c) - load(unit + c) * along) * scale; });
        }
      }
      jobs.in_order(job, [&] { add_to(grads.keys, attention.key_grads), add_to(grads.values, attention.value_grads); });
    }
  });
}

}  // namespace redetail
