// Tells whether parameters have changed since they were packed, as fast as memory can be read.
#pragma once

#include "simd.h"

namespace redetail {

// Each step can be undone, so a change to any one number always shows.
inline uint64_t fingerprint(const float* numbers, Size count) {
  Bits lanes[4] = {};
  for (Size first = 0; first < count; first += 4 * kLanes)
    UNROLL for (Size i = 0; i < 4; i++) {
      const Size at = std::min(first + i * kLanes, count);
      const Bits mixed = (lanes[i] ^ (Bits)load(numbers + at, count - at)) * 0x9e3779b1u;
      lanes[i] = mixed ^ (mixed >> 15);
    }
  uint64_t result = count;
  for (const Bits& vector : lanes)
    for (Size i = 0; i < kLanes; i++) result = (result ^ vector[i]) * 0x9e3779b97f4a7c15u, result ^= result >> 29;
  return result;
}

}  // namespace redetail
