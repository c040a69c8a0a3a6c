// Softmax attention of a block of queries on one set of keys: the core of all three branches.
//
// Scores are held as keys x queries, so each lane is a query. The softmax then needs no sums across
// lanes, and a head of any width needs no padding.
#pragma once

#include "product.h"

namespace redetail {

constexpr Size kBlockVectors = 4;
constexpr Size kBlock = kBlockVectors * kLanes;

struct Precision {
  bool bf16_scores, bf16_values;
};

class Attention {
 public:
  Tile keys, values;      // fill, then call `keys_changed`
  Tile queries, outputs;  // one block

  Attention(Size count, Size key_width, Size value_width, Precision precision)
      : keys(count, key_width), values(count, value_width), queries(kBlock, key_width), outputs(kBlock, value_width),
        weights_(count, kBlock), turned_(std::max(key_width, value_width), kBlock),
        score_(precision.bf16_scores), mix_(precision.bf16_values) {}

  void keys_changed() {
    score_.left(keys);
    mix_.left_transposed(values);
  }

  // `adjust(key, vector, scores)` may read the scores of one key, or change them.
  template <class Adjust>
  void forward(Adjust adjust) {
    weigh(adjust);
    mix_.right(weights_).into(turned_);
    const Matrix mixed = turned_.top(values.cols);
    scale_by_inverse_sums(mixed);
    transpose(outputs, mixed);
  }

  // The attention map itself: keys x queries.
  template <class Adjust>
  Matrix map(Adjust adjust) {
    weigh(adjust);
    const Matrix weights = weights_;
    scale_by_inverse_sums(weights);
    return weights;
  }

 protected:
  void scale_by_inverse_sums(Matrix block) const {
    for (Size r = 0; r < block.rows; r++)
      UNROLL for (Size v = 0; v < kBlockVectors; v++)
        store(block[r] + v * kLanes, load(block[r] + v * kLanes) * inverse_sums_[v]);
  }

  // Leaves the softmax's numerators in `weights_`.
  template <class Adjust>
  void weigh(Adjust adjust) {
    transpose(turned_, queries);
    score_.right(turned_.top(keys.cols)).into(weights_);
    const Matrix weights = weights_;
    Vec peaks[kBlockVectors], sums[kBlockVectors] = {};
    for (Vec& peak : peaks) peak = splat(-3e38f);
    for (Size k = 0; k < weights.rows; k++)
      UNROLL for (Size v = 0; v < kBlockVectors; v++) {
        const Vec scores = adjust(k, v, load(weights[k] + v * kLanes));
        store(weights[k] + v * kLanes, scores);
        peaks[v] = max(peaks[v], scores);
      }
    for (Size k = 0; k < weights.rows; k++)
      UNROLL for (Size v = 0; v < kBlockVectors; v++) {
        const Vec weight = exp2((load(weights[k] + v * kLanes) - peaks[v]) * kLog2E);
        store(weights[k] + v * kLanes, weight);
        sums[v] += weight;
      }
    for (Size v = 0; v < kBlockVectors; v++) inverse_sums_[v] = 1.f / sums[v];
  }

  Tile weights_, turned_;
  Vec inverse_sums_[kBlockVectors];

 private:
  Product score_, mix_;
};

// Recomputes the weights, so that training keeps no attention map either.
class AttentionBackward : public Attention {
 public:
  Tile output_grads, query_grads;  // one block
  Tile key_grads, value_grads;     // summed over the blocks since `keys_changed`

  AttentionBackward(Size count, Size key_width, Size value_width, Precision precision)
      : Attention(count, key_width, value_width, precision), output_grads(kBlock, value_width),
        query_grads(kBlock, key_width), key_grads(count, key_width), value_grads(count, value_width),
        score_grads_(count, kBlock), to_weights_(precision.bf16_values), to_queries_(precision.bf16_values),
        to_keys_(precision.bf16_values) {}

  void keys_changed() {
    Attention::keys_changed();
    to_weights_.left(values);
    to_queries_.left_transposed(keys);
    started_ = false;
  }

  // Only the block's first `count` queries are real. `observe(key, vector, grads)` sees the scores' gradients.
  template <class Adjust, class Observe>
  void backward(Size count, Adjust adjust, Observe observe) {
    weigh(adjust);
    transpose(turned_, output_grads);
    to_weights_.right(turned_.top(values.cols)).into(score_grads_);
    const Matrix weights = weights_, grads = score_grads_;
    Vec means[kBlockVectors] = {};
    for (Size k = 0; k < weights.rows; k++)
      UNROLL for (Size v = 0; v < kBlockVectors; v++) {
        const Vec weight = load(weights[k] + v * kLanes) * inverse_sums_[v];
        store(weights[k] + v * kLanes, weight);
        means[v] += weight * load(grads[k] + v * kLanes);
      }
    for (Size k = 0; k < weights.rows; k++)
      UNROLL for (Size v = 0; v < kBlockVectors; v++) {
        const Vec grad = load(weights[k] + v * kLanes) * (load(grads[k] + v * kLanes) - means[v]);
        store(grads[k] + v * kLanes, grad);
        observe(k, v, grad);
      }
    to_queries_.right(grads).into(turned_);
    transpose(query_grads, turned_.top(keys.cols));
    to_keys_.left(grads.left(count)).right(queries.top(count)).into(key_grads, started_);
    to_keys_.left(weights.left(count)).right(output_grads.top(count)).into(value_grads, started_);
    started_ = true;
  }

 private:
  Tile score_grads_;
  Product to_weights_, to_queries_, to_keys_;
  bool started_ = false;
};

inline constexpr auto kUnchanged = [](Size, Size, Vec scores) { return scores; };
inline constexpr auto kUnobserved = [](Size, Size, Vec) {};

}  // namespace redetail
