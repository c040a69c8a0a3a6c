// Multi-head attention within sets of tokens: gather, attend and scatter in one pass.
//
// A `Sets` type (Windows or Groups) says which tokens form each set, and how its scores are biased.
#pragma once

#include <initializer_list>

#include "attention.h"
#include "parallel.h"

namespace redetail {

struct Heads {
  Size count, width;
  float scale;

  // Columns of one head in a row of qkv.
  Size query(Size head) const { return head * width; }
  Size key(Size head) const { return (count + head) * width; }
  Size value(Size head) const { return (2 * count + head) * width; }
};

template <class T>
auto gathered(Matrix<T> from, const Size* tokens, Size column) {
  return [first = from.data + column, stride = from.stride, tokens](Size i) { return first + tokens[i] * stride; };
}

// Lists what to fetch while `head` of `set` runs. The rows of a small set are fetched whole, a share with each head of
// the set before. Those of a large one would crowd the second cache, so only the next head's columns are.
template <class Set, class T>
void expect_after(Size head, Heads heads, const Set& set, const Set& next, Size size, std::initializer_list<Matrix<T>> maps) {
  Lookahead& lookahead = Lookahead::of_this_thread();
  lookahead.restart();
  if (size * heads.count * heads.width * sizeof(T) <= (1 << 15)) {
    for (Size i = size * head / heads.count, last = size * (head + 1) / heads.count; i < last; i++)
      for (const Matrix<T>& map : maps) lookahead.expect(map[next.tokens()[i]], map.cols);
    return;
  }
  const Size* tokens = (head + 1 < heads.count ? set : next).tokens();
  for (const Matrix<T>& map : maps)
    for (Size c = heads.query((head + 1) % heads.count); c < map.cols; c += heads.count * heads.width)
      for (Size i = 0; i < size; i++) lookahead.expect(map[tokens[i]] + c, heads.width);
}

// `out` may be the queries' own columns of `qkv`.
template <class T, class Sets>
void self_attention(Matrix<Stored<T>> qkv, Matrix<Stored<T>> out, const Sets& sets, Heads heads, int threads) {
  in_parallel(sets.count(), 1, threads, [&](Jobs& jobs) {
    Attention<T, T> attention(sets.size(), heads.width, heads.width, heads.scale);
    typename Sets::Set set(sets), next(sets);
    for (Range job; jobs.take(job);)
      for (Size index = job.first; index < job.last; index++) {
        set.select(index), next.select(std::min(index + 1, sets.count() - 1));
        for (Size head = 0; head < heads.count; head++) {
          expect_after(head, heads, set, next, sets.size(), {qkv, out.left(out.data == qkv.data ? 0 : out.cols)});
          attention.set_keys(gathered(qkv, set.tokens(), heads.key(head)), gathered(qkv, set.tokens(), heads.value(head)));
          for (Size first = 0; first < set.own(); first += kBlock) {
            const auto own = [&](auto map) { return gathered(map, set.tokens() + first, heads.query(head)); };
            attention.attend(std::min(kBlock, set.own() - first), own(qkv), set.bias(head, first), own(out));
          }
        }
      }
  });
}

// Writes `qkv_grad`, or with `add` adds to it. `bias_grad` is added to, if the sets have a bias.
template <class T, class Sets>
void self_attention_backward(Matrix<Stored<T>> qkv, Matrix<Stored<T>> out_grad, Matrix<Stored<T>> qkv_grad, bool add,
                             Matrix<> bias_grad, const Sets& sets, Heads heads, int threads) {
  const Size size = sets.size();
  // A short group borrows tokens from its neighbour and adds to their gradients, so short groups go second.
  for (const bool short_sets : {false, true}) {
    if (short_sets && !sets.some_short()) break;
    sum_in_parallel(sets.count(), ceil_div(256, size), threads, [&](Jobs& jobs) {
      AttentionBackward<T, T> attention(size, heads.width, heads.width, heads.scale);
      Tile<Stored<T>> query_grads(size, heads.width);
      Tile<> bias_sums(bias_grad.rows, bias_grad.cols + kBlock);
      typename Sets::Set set(sets), next(sets);
      const auto hand_back = [&](Size column, auto grads) {
        const auto row = gathered(qkv_grad, set.tokens(), column);
        for (Size i = 0, fresh = add ? 0 : set.own(); i < grads.rows; i++)
          if (i < fresh) copy_row(row(i), grads[i], grads.cols);
          else add_rows(row(i), row(i), grads[i], grads.cols);
      };
      for (Range job; jobs.take(job);) {
        bias_sums.clear();
        for (Size index = job.first; index < job.last; index++) {
          set.select(index), next.select(std::min(index + 1, sets.count() - 1));
          if ((set.own() < size) != short_sets) continue;
          for (Size head = 0; head < heads.count; head++) {
            expect_after(head, heads, set, next, size, {qkv, out_grad, qkv_grad});
            attention.set_keys(gathered(qkv, set.tokens(), heads.key(head)), gathered(qkv, set.tokens(), heads.value(head)));
            for (Size first = 0; first < set.own(); first += kBlock) {
              const Size count = std::min(kBlock, set.own() - first);
              const auto own = [&](auto map) { return gathered(map, set.tokens() + first, heads.query(head)); };
              attention.backward(count, own(qkv), set.bias(head, first), own(out_grad), set.bias_grad(bias_sums, head, first),
                                 rows_of(query_grads.slice(first, count)));
            }
            hand_back(heads.query(head), query_grads.top(set.own()));
            hand_back(heads.key(head), attention.key_grads.top(size));
            hand_back(heads.value(head), attention.value_grads.top(size));
          }
        }
        if (bias_grad) jobs.in_order(job, [&] { add_to(bias_grad, bias_sums); });
      }
    });
  }
}

}  // namespace redetail
