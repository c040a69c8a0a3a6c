// The CVPR generation's dictionary refinement, in two passes that each make the attention map again.
//
// All matrices here belong to one image.
#pragma once

#include "dictionary.h"

namespace redetail {

class AttentionMaps {
 public:
  AttentionMaps(Matrix<> queries, Matrix<> keys)
      : queries_(queries), keys_(keys), softmax_(keys.rows, keys.cols, 1.f), units_(kBlock, keys.cols) {}

  // Calls `visit(first, count, map)` for each block of a job, where `map` is entries x queries.
  template <class Visit>
  void for_each_block(Range job, Visit visit) {
    softmax_.set_keys(rows_of(keys_));
    for (Size first = job.first; first < job.last; first += kBlock) {
      const Size count = std::min(kBlock, job.last - first);
      softmax_.weigh(count, unit_rows(units_, queries_.slice(first, count)), kUnchanged);
      const Matrix<> map = softmax_.numerators;
      for (Size k = 0; k < map.rows; k++)
        UNROLL for (Size v = 0; v < kBlockVectors; v++)
          store(map[k] + v * kLanes, load(map[k] + v * kLanes) * softmax_.inverse_sums[v]);
      visit(first, count, map);
    }
  }

 private:
  Matrix<> queries_, keys_;
  Softmax<float, float> softmax_;
  Tile<> units_;
};

// For each entry, updates a row of `moments`: the sum of (attention - pivot), of its square, its least and its most.
inline void attention_moments(Matrix<> queries, Matrix<> keys, const float* pivots, Matrix<> moments, int threads) {
  sum_in_parallel(queries.rows, 1024, threads, [&](Jobs& jobs) {
    AttentionMaps maps(queries, keys);
    Tile<> lanes(keys.rows, 4 * kLanes);
    for (Range job; jobs.take(job);) {
      for (Size k = 0; k < keys.rows; k++)
        for (Size i = 0; i < 4; i++) store(lanes[k] + i * kLanes, splat(i < 2 ? 0 : i == 2 ? 1 : -1));
      maps.for_each_block(job, [&](Size, Size count, Matrix<> map) {
        for (Size k = 0; k < map.rows; k++) {
          Vec found[4];
          UNROLL for (Size i = 0; i < 4; i++) found[i] = load(lanes[k] + i * kLanes);
          UNROLL for (Size c = 0; c < kBlock; c += kLanes) {
            const Ints real = lane_numbers(Lanes{}) < int32_t(count - c);
            const Vec offset = real ? load(map[k] + c) - pivots[k] : Vec{};
            found[0] += offset, found[1] += offset * offset;
            found[2] = real ? min(found[2], offset) : found[2], found[3] = real ? max(found[3], offset) : found[3];
          }
          UNROLL for (Size i = 0; i < 4; i++) store(lanes[k] + i * kLanes, found[i]);
        }
      });
      jobs.in_order(job, [&] {
        for (Size k = 0; k < keys.rows; k++) {
          float *row = moments[k], *found = lanes[k];
          row[0] += total(load(found))[0], row[1] += total(load(found + kLanes))[0];
          row[2] = std::min(row[2], *std::min_element(found + 2 * kLanes, found + 3 * kLanes));
          row[3] = std::max(row[3], *std::max_element(found + 3 * kLanes, found + 4 * kLanes));
        }
      });
    }
  });
}

// With weights exp((attention - line[1]) * line[0]), adds the weighted sum of `x` to a row of `sums`, and that of the
// weights to `totals`.
template <class T>
void attention_summary(Matrix<> queries, Matrix<> keys, Matrix<> lines, Matrix<> x, Matrix<> sums, float* totals, int threads) {
  sum_in_parallel(queries.rows, 1024, threads, [&](Jobs& jobs) {
    AttentionMaps maps(queries, keys);
    Tile<Stored<T>> weights(keys.rows, kBlock);
    Tile<> tokens(kBlock, x.cols), weighted(keys.rows, x.cols), lanes(keys.rows, kLanes);
    for (Range job; jobs.take(job);) {
      weighted.clear(), lanes.clear();
      maps.for_each_block(job, [&](Size first, Size count, Matrix<> map) {
        for (Size k = 0; k < map.rows; k++) {
          const float slope = lines[k][0] * kLog2E, peak = lines[k][1];
          fill_row(weights[k], kBlock, [&](Size c, Size) {
            const Vec weight = first_lanes(exp2((load(map[k] + c) - peak) * slope), count - c);
            return store(lanes[k], load(lanes[k]) + weight), weight;
          });
        }
        const Matrix<> words = pack_across<T>(tokens, count, rows_of(x.slice(first, count)));
        multiply<T>(Left::of(along_in_place<T>(weights.left(count))), Right::of(words), weighted, weighted);
        Lookahead& lookahead = Lookahead::of_this_thread();
        lookahead.restart(), lookahead.expect(x, first + kBlock, kBlock);
      });
      jobs.in_order(job, [&] {
        add_to(sums, weighted);
        for (Size k = 0; k < keys.rows; k++) totals[k] += total(load(lanes[k]))[0];
      });
    }
  });
}

}  // namespace redetail
