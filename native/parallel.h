// Spreads work over threads. No result depends on how many there are.
#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "simd.h"

namespace redetail {

struct Range {
  Size first, last;
};

// Hands out the numbers below `count`, `length` at a time.
class Jobs {
 public:
  Jobs(Size count, Size length) : count_(count), length_(length) {}

  bool take(Range& job) {
    job.first = next_.fetch_add(length_);
    job.last = std::min(job.first + length_, count_);
    return job.first < count_;
  }

  // Calls `add` once all earlier jobs have called theirs, so that a sum is always made in the same order.
  template <class Add>
  void in_order(Range job, Add add) {
    while (added_ != job.first) std::this_thread::yield();
    add();
    added_ = job.last;
  }

 private:
  const Size count_, length_;
  std::atomic<Size> next_{0}, added_{0};
};

// Subnormal numbers are a hundred times as slow, and too small to matter.
class SubnormalsAsZero {
#if defined(__x86_64__)
 public:
  SubnormalsAsZero() { _mm_setcsr(before_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  ~SubnormalsAsZero() { _mm_setcsr(before_); }

 private:
  const unsigned before_ = _mm_getcsr();
#endif
};

// Runs `worker(jobs)` on each thread. A worker makes all its scratch first, then takes jobs until none is left.
template <class Worker>
void run_jobs(Size count, Size length, int threads, Worker worker) {
  Jobs jobs(count, length);
  std::exception_ptr failure;
  std::mutex failing;
  const auto run = [&]() __attribute__((noinline)) {
    [[maybe_unused]] const SubnormalsAsZero flushing;
    try {
      worker(jobs);
    } catch (...) {
      const std::lock_guard<std::mutex> lock(failing);
      failure = std::current_exception();
    }
  };
  if (threads <= 1 || count <= length) {
    run();
  } else {
#if defined(_OPENMP)
    // OpenMP's threads are the ones torch keeps spinning, so a pool of our own would compete with them.
#pragma omp parallel num_threads(threads)
    run();
#else
    std::vector<std::thread> helpers;
    for (Size t = 1; t < std::min<Size>(threads, ceil_div(count, length)); t++) helpers.emplace_back(run);
    run();
    for (auto& helper : helpers) helper.join();
#endif
  }
  if (failure) std::rethrow_exception(failure);
}

// For work whose items do not affect each other. A job is a multiple of `step` items.
template <class Worker>
void in_parallel(Size count, Size step, int threads, Worker worker) {
  constexpr Size kJobsEach = 32;
  run_jobs(count, round_up(ceil_div(count, kJobsEach * std::max(threads, 1)), step), threads, worker);
}

// For work that ends in a sum. Its jobs depend on the amount of work alone, and each adds its part `in_order`.
template <class Worker>
void sum_in_parallel(Size count, Size step, int threads, Worker worker) {
  constexpr Size kMostJobs = 256;
  run_jobs(count, round_up(ceil_div(count, kMostJobs), step), threads, worker);
}

}  // namespace redetail
