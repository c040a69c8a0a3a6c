// Softmax attention of blocks of queries on one set of keys, and its gradients: the core of all three branches.
//
// Rows are given as `row(i)`, a pointer. See softmax.h for `adjust`.
#pragma once

#include "softmax.h"

namespace redetail {

template <class Score, class T>
class Attention {
 public:
  Attention(Size count, Size key_width, Size value_width, float scale)
      : count_(count), softmax_(count, key_width, scale), values_(words_for<T>(count), value_width),
        columns_(value_width, kBlock), rows_(kBlock, value_width) {}

  template <class Key, class Value>
  void set_keys(Key key, Value value) {
    softmax_.set_keys(key);
    pack_across<T>(values_, count_, value);
  }

  // For narrow values. Queries stay in lanes to the end, so no lane is wasted.
  template <class Query, class Adjust, class Out>
  void attend(Size count, Query query, Adjust adjust, Out out) {
    softmax_.weigh(count, query, adjust);
    multiply<T>(Left::transposed(values_), Right::of(softmax_.operand()), columns_);
    columns_to_rows(out, count, columns_, softmax_.inverse_sums);
  }

  // For wide values, which are added to `shortcut`. They come out as rows, with nothing to transpose.
  template <class Query, class Adjust>
  void attend_and_add(Query query, Adjust adjust, Matrix<> shortcut, Matrix<> out) {
    softmax_.weigh(out.rows, query, adjust);
    multiply<T>(Left::transposed(softmax_.operand().left(out.rows)), Right::of(values_), rows_);
    for (Size i = 0; i < out.rows; i++) {
      const float scale = softmax_.inverse_sums[i / kLanes][i % kLanes], *mixed = rows_[i], *before = shortcut[i];
      fill_row(out[i], out.cols, [=](Size c, Size rest) { return load(before + c, rest) + load(mixed + c) * scale; });
    }
  }

 private:
  const Size count_;
  Softmax<Score, T> softmax_;
  Tile<> values_, columns_, rows_;
};

inline constexpr auto kUnobserved = [](Size, Size, Vec) {};

// Makes the attention map again, so that training does not keep it either.
template <class Score, class T>
class AttentionBackward {
  using S = Stored<T>;

 public:
  Tile<> key_grads, value_grads;  // summed over the blocks since `set_keys`

  AttentionBackward(Size count, Size key_width, Size value_width, float scale)
      : key_grads(count, key_width), value_grads(count, value_width), scale_(scale), softmax_(count, key_width, scale),
        map_(count, kBlock), score_grads_(count, kBlock), values_(count, words_for<T>(value_width)),
        keys_(words_for<T>(count), key_width), queries_(kBlock, key_width), out_grads_(kBlock, value_width), map_grads_(count, kBlock),
        columns_(std::max(key_width, value_width), kBlock) {}

  template <class Key, class Value>
  void set_keys(Key key, Value value) {
    softmax_.set_keys(key);
    pack_across<T>(keys_, values_.rows, key);
    pack_along<T>(values_, values_.rows, value_grads.cols, value);
    started_ = false;
  }

  // `observe(key, vector, grads)` sees the gradients of the adjusted scores.
  template <class Query, class Adjust, class OutGrad, class Observe, class QueryGrad>
  void backward(Size count, Query query, Adjust adjust, OutGrad out_grad, Observe observe, QueryGrad query_grad) {
    softmax_.weigh(count, query, adjust);
    rows_to_columns<T>(columns_, count, value_grads.cols, out_grad);
    multiply<T>(Left::of(values_), Right::of(columns_), map_grads_);
    through_softmax(observe);

    if constexpr (kIsInteger<T>) pack_across<T>(softmax_.numerators, values_.rows, rows_of(softmax_.numerators));
    multiply<T>(Left::transposed(keys_), Right::of(softmax_.numerators), columns_);
    Vec ones[kBlockVectors];
    for (Vec& one : ones) one = splat(1.f);
    columns_to_rows(query_grad, count, columns_.top(keys_.cols), ones);

    const Matrix<> queries = pack_across<T>(queries_, count, query), out_grads = pack_across<T>(out_grads_, count, out_grad);
    multiply<T>(Left::of(along_in_place<T>(score_grads_.left(count))), Right::of(queries), key_grads, started_ ? key_grads : Matrix<>{});
    multiply<T>(Left::of(along_in_place<T>(map_.left(count))), Right::of(out_grads), value_grads, started_ ? value_grads : Matrix<>{});
    started_ = true;
  }

 private:
  // Fills `map_` and `score_grads_`, and puts the latter, as words across keys, in place of the numerators.
  template <class Observe>
  FLATTEN void through_softmax(Observe observe) {
    const Matrix<> words = softmax_.numerators, map_grads = map_grads_;
    const Matrix<S> map = map_, score_grads = score_grads_;
    const float scale = scale_;
    Vec means[kBlockVectors] = {}, inverse_sums[kBlockVectors];
    for (Size w = 0; w < words.rows; w++)
      UNROLL for (Size i = 0; i < kPerWord<S>; i++)
        UNROLL for (Size v = 0; v < kBlockVectors; v++)
          means[v] += Words<S>::part(load(words[w] + v * kLanes), i) * load(map_grads[w * kPerWord<S> + i] + v * kLanes);
    UNROLL for (Size v = 0; v < kBlockVectors; v++) means[v] *= inverse_sums[v] = softmax_.inverse_sums[v];
    for (Size w = 0; w < words.rows; w++) {
      Vec grads[kPerWord<S>][kBlockVectors];
      UNROLL for (Size i = 0; i < kPerWord<S>; i++) {
        const Size k = w * kPerWord<S> + i;
        Vec weights[kBlockVectors];
        UNROLL for (Size v = 0; v < kBlockVectors; v++) {
          weights[v] = Words<S>::part(load(words[w] + v * kLanes), i) * inverse_sums[v];
          const Vec grad = weights[v] * (load(map_grads[k] + v * kLanes) - means[v]);
          if (k < map.rows) observe(k, v, grad);
          grads[i][v] = grad * scale;
        }
        UNROLL for (Size v = 0; v < kBlockVectors; v += kPerWord<S>) {
          store_words(map[k] + v * kLanes, Words<S>::along([&](Size j) { return weights[v + j]; }), kBlock);
          store_words(score_grads[k] + v * kLanes, Words<S>::along([&](Size j) { return grads[i][v + j]; }), kBlock);
        }
      }
      UNROLL for (Size v = 0; v < kBlockVectors; v++)
        store(words[w] + v * kLanes, Words<S>::across([&](Size i) { return grads[i][v]; }));
    }
  }

  const float scale_;
  Softmax<Score, T> softmax_;
  Tile<S> map_, score_grads_;
  Tile<> values_;                      // as words along rows
  Tile<> keys_, queries_, out_grads_;  // as words across rows
  Tile<> map_grads_, columns_;
  bool started_ = false;
};

}  // namespace redetail
