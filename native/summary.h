// The CVPR generation's dictionary refinement, in two passes that each recompute the attention map.
//
// All matrices here belong to one image.
#pragma once

#include "dictionary.h"

namespace redetail {

// Calls `visit(first, count, map)` for each block of one part, where `map` is entries x queries.
template <class Visit>
void for_each_block(Matrix queries, Matrix keys, Size part, Visit visit) {
  Attention attention(keys.rows, queries.cols, 1, {false, false});
  copy(attention.keys, keys);
  attention.keys_changed();
  for (auto [first, last] = part_of(queries.rows, part); first < last; first += kBlock) {
    const Size count = std::min(kBlock, last - first);
    // Lanes past the end repeat the last query, which leaves the extremes as they are.
    for (Size i = 0; i < kBlock; i++) copy_unit_rows(attention.queries.slice(i, 1), queries.slice(first + std::min(i, count - 1), 1));
    visit(first, count, attention.map(kUnchanged));
  }
}

// For each part and entry, a row of `moments`: the sum of (attention - pivot), of its square, its least and its most.
inline void attention_moments(Matrix queries, Matrix keys, const float* pivots, Matrix moments, int threads) {
  in_parallel(kParts, threads, [&](Jobs& jobs) {
    for (Size part; jobs.take(part);) {
      Tile lanes(keys.rows, 4 * kLanes);
      for (Size k = 0; k < keys.rows; k++) std::fill_n(lanes[k] + 2 * kLanes, 2 * kLanes, -1.f);
      for_each_block(queries, keys, part, [&](Size, Size count, Matrix map) {
        for (Size k = 0; k < map.rows; k++) {
          Vec found[4];
          UNROLL for (Size i = 0; i < 4; i++) found[i] = load(lanes[k] + i * kLanes);
          UNROLL for (Size c = 0; c < kBlock; c += kLanes) {
            const Vec offset = load(map[k] + c) - pivots[k], counted = first_lanes(offset, count - c);
            found[0] += counted, found[1] += counted * counted;
            found[2] = max(found[2], -offset), found[3] = max(found[3], offset);
          }
          UNROLL for (Size i = 0; i < 4; i++) store(lanes[k] + i * kLanes, found[i]);
        }
      });
      for (Size k = 0; k < keys.rows; k++) {
        float *row = moments[part * keys.rows + k], *found = lanes[k];
        row[0] = total(load(found))[0], row[1] = total(load(found + kLanes))[0];
        row[2] = -*std::max_element(found + 2 * kLanes, found + 3 * kLanes);
        row[3] = *std::max_element(found + 3 * kLanes, found + 4 * kLanes);
      }
    }
  });
}

// With weights exp((attention - line[1]) * line[0]), a row of `sums` gets the weighted sum of `x`, then that of 1.
inline void attention_summary(Matrix queries, Matrix keys, Matrix lines, Matrix x, Matrix sums, int threads) {
  in_parallel(kParts, threads, [&](Jobs& jobs) {
    Tile tokens(kBlock, x.cols + 1), weighted(keys.rows, x.cols + 1);
    for (Size i = 0; i < kBlock; i++) tokens[i][x.cols] = 1.f;
    Product product(false);
    for (Size part; jobs.take(part);) {
      weighted.clear();
      for_each_block(queries, keys, part, [&](Size first, Size count, Matrix map) {
        for (Size k = 0; k < map.rows; k++)
          UNROLL for (Size c = 0; c < kBlock; c += kLanes)
            store(map[k] + c, exp2((load(map[k] + c) - lines[k][1]) * (lines[k][0] * kLog2E)));
        copy(tokens, x.slice(first, count));
        product.left(map.left(count)).right(tokens.top(count)).into(weighted, true);
      });
      copy(sums.slice(part * keys.rows, keys.rows), weighted);
    }
  });
}

}  // namespace redetail
