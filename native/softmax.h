// The attention map of a block of queries on one set of keys.
//
// It is held as keys x queries, so each lane is a query. The softmax then needs no sums across lanes, and a head of
// any width needs no padding. Scores are products of `Score`s, and the map is kept as words of Stored<T>, across keys.
#pragma once

#include "activations.h"
#include "product.h"

namespace redetail {

constexpr Size kBlockVectors = kWidest;
constexpr Size kBlock = kBlockVectors * kLanes;

inline constexpr auto kUnchanged = [](Size, Size, Vec scores) { return scores; };

template <class Score, class T>
class Softmax {
  using S = Stored<T>;

 public:
  Tile<> numerators;
  Vec inverse_sums[kBlockVectors];

  Softmax(Size count, Size width, float scale)
      : numerators(words_for<S>(count), kBlock), scale_(scale * Exponential<T>::kUnit), width_(width),
        keys_(count, words_for<Score>(width)), queries_(width, kBlock), scores_(count, kBlock) {}

  template <class Row>
  void set_keys(Row key) {
    pack_along<Score>(keys_, keys_.rows, width_, key);
    needs_peaks_ = keys_.rows % kKeys;  // the direct way takes whole blocks of keys only
  }

  // `adjust(key, vector, scores)` may read the scores of one key or change them, in units of Exponential<T>::kUnit.
  // It may see them twice.
  template <class Row, class Adjust>
  void weigh(Size count, Row query, Adjust adjust) {
    rows_to_columns<Score>(queries_, count, width_, query);
    if constexpr (kIsInteger<Score>) {  // their steps take the scale in
      float* steps = queries_[keys_.cols - 1];
      fill_row(steps, kBlock, [&](Size c, Size) { return load(steps + c) * scale_; });
    }
    needs_peaks_ = needs_peaks_ || !weigh_directly(adjust);
    if (needs_peaks_) weigh_from_peaks(adjust);
  }

  // The numerators as an operand of T, in their own place. None is more than its column's sum.
  FLATTEN Matrix<> operand() {
    const Matrix<> map = numerators;
    if constexpr (kIsInteger<T>) {
      Vec steps[kBlockVectors];
      UNROLL for (Size v = 0; v < kBlockVectors; v++) steps[v] = (1 / kLongest) / inverse_sums[v];
      narrow_across(map, map.rows, steps, [=](Size k, Size v) { return load(map[k] + v * kLanes); });
    }
    return map.top(words_for<T>(keys_.rows));
  }

 private:
  static constexpr int kKeys = 4;         // at a time, which leaves registers for the exponential
  static constexpr float kNoKey = -1e9f;  // the score of the padding after the last key

  // Scores are seldom so far from 0 that their peak must be taken off. Trying without lets each go from product to
  // exponential in a register. The sums tell whether that was safe.
  template <class Adjust>
  FLATTEN bool weigh_directly(Adjust adjust) {
    const Left keys = Left::of(keys_);
    const Right queries{queries_.data, kBlockVectors, kBlock, kLanes};
    float* const out = numerators.data;
    const float scale = kIsInteger<Score> ? 1 : scale_;
    Lookahead::Fetcher fetch(Lookahead::of_this_thread());
    Vec sums[kBlockVectors] = {};
    for (Size first = 0; first < keys.rows; first += kKeys) {
      Vec products[kKeys][kBlockVectors];
      // -0 adds nothing even to -0, so the compiler may leave it out.
      multiply_block<Score>(products, keys.from_row(first), queries, [](int, int) { return -Vec{}; }, fetch);
      float* rows = out + first / kPerWord<S> * kBlock;
      for_each<kKeys / kPerWord<S>, kBlockVectors>([&](int word, int v) {
        const int k = word * kPerWord<S>;
        const Vec words = Exponential<T>::across([&](int i) { return adjust(first + k + i, v, products[k + i][v] * scale); });
        store(rows + word * kBlock + v * kLanes, words);
        sums[v] = Words<S>::add(sums[v], words);
      });
    }
    Vec unsafe{};
    UNROLL for (Size v = 0; v < kBlockVectors; v++) {
      inverse_sums[v] = 1.f / sums[v];
      unsafe += sums[v] > 0x1p-30f && sums[v] < 0x1p50f ? Vec{} : splat(1.f);
    }
    return total(unsafe)[0] == 0;
  }

  template <class Adjust>
  FLATTEN void weigh_from_peaks(Adjust adjust) {
    const Matrix<> scores = scores_, out = numerators;
    multiply<Score>(Left::of(keys_), Right::of(queries_), scores);
    Vec peaks[kBlockVectors], sums[kBlockVectors] = {};
    for (Vec& peak : peaks) peak = splat(-3e38f);
    for (Size k = 0; k < scores.rows; k++)
      UNROLL for (Size v = 0; v < kBlockVectors; v++) {
        const Vec adjusted = adjust(k, v, load(scores[k] + v * kLanes) * (kIsInteger<Score> ? 1 : scale_));
        store(scores[k] + v * kLanes, adjusted);
        peaks[v] = max(peaks[v], adjusted);
      }
    for (Size k = 0; k < scores.rows; k += kPerWord<S>)
      UNROLL for (Size v = 0; v < kBlockVectors; v++) {
        const Vec words = Exponential<T>::across(
            [&](Size i) { return k + i < scores.rows ? load(scores[k + i] + v * kLanes) - peaks[v] : splat(kNoKey); });
        store(out[k / kPerWord<S>] + v * kLanes, words);
        sums[v] = Words<S>::add(sums[v], words);
      }
    for (Size v = 0; v < kBlockVectors; v++) inverse_sums[v] = 1.f / sums[v];
  }

  const float scale_;
  const Size width_;
  Tile<> keys_, queries_, scores_;
  bool needs_peaks_ = false;  // once for a set of keys, then for the rest of its queries too
};

}  // namespace redetail
