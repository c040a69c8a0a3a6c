// Spreads jobs over threads. What a job computes never depends on which thread takes it.
#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "simd.h"

namespace redetail {

// Sums over pixels are made in this many fixed parts, which the caller adds up.
constexpr Size kParts = 8;

struct Range {
  Size first, last;
};

inline Range part_of(Size count, Size part, Size parts = kParts) {
  return {count * part / parts, count * (part + 1) / parts};
}

class Jobs {
 public:
  explicit Jobs(Size count) : count_(count) {}

  bool take(Size& job) { return (job = next_++) < count_; }

 private:
  const Size count_;
  std::atomic<Size> next_{0};
};

// Runs `worker(jobs)` on each thread; a worker sets up its scratch once, then takes jobs until none is left.
template <class Worker>
void in_parallel(Size count, int threads, Worker worker) {
  Jobs jobs(count);
  std::exception_ptr failure;
  std::once_flag failed;
  const auto run = [&] {
    try {
      worker(jobs);
    } catch (...) {
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };
  if (threads <= 1 || count <= 1) return worker(jobs);
#if defined(_OPENMP)
  // OpenMP's threads are the ones torch keeps spinning, so a pool of our own would compete with them.
#pragma omp parallel num_threads(threads)
  run();
#else
  std::vector<std::thread> helpers;
  for (Size t = 1; t < std::min<Size>(threads, count); t++) helpers.emplace_back(run);
  run();
  for (auto& helper : helpers) helper.join();
#endif
  if (failure) std::rethrow_exception(failure);
}

}  // namespace redetail
