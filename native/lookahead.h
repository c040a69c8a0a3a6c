// Hides the wait for memory behind arithmetic.
//
// A kernel lists the rows that it will need next, and inner loops fetch one cache line at each turn. Asking for
// them all at once would stall, since a core can wait for only a few lines at a time.
#pragma once

#include "matrix.h"

namespace redetail {

class Lookahead {
 public:
  // Inlined, its call into the dynamic loader would end up inside the loops.
  __attribute__((noinline)) static Lookahead& of_this_thread() {
    static thread_local Lookahead own;
    return own;
  }

  // Forgets what was not fetched in time.
  void restart() { next_ = end_ = 0; }

  template <class T>
  INLINE void expect(const T* row, Size count) {
    const auto first = reinterpret_cast<uintptr_t>(row), last = first + count * sizeof(T);
    Size end = end_;
    for (uintptr_t line = first & -kLine; line < last && end < kCapacity; line += kLine)
      lines_[end++] = reinterpret_cast<const void*>(line);
    end_ = end;
  }

  // Rows that the matrix does not have are left out.
  template <class T>
  void expect(Matrix<T> matrix, Size first, Size count) {
    const Size last = std::min(matrix.rows, first + count);
    first = std::max<Size>(first, 0);
    if (matrix.stride != matrix.cols)
      for (Size r = first; r < last; r++) expect(matrix[r], matrix.cols);
    else if (first < last) expect(matrix[first], (last - first) * matrix.cols);
  }

  void expect(const AnyMatrix& matrix, Size first, Size count) {
    std::visit([&](auto typed) { expect(typed, first, count); }, matrix);
  }

  // Holds the place in the list in registers while a loop runs.
  class Fetcher {
   public:
    INLINE explicit Fetcher(Lookahead& list) : list_(list), next_(list.next_), end_(list.end_) {}
    INLINE ~Fetcher() { list_.next_ = next_; }

    INLINE void operator()() {
      if (next_ < end_) __builtin_prefetch(list_.lines_[next_++], 0, 2);
    }

   private:
    Lookahead& list_;
    Size next_;
    const Size end_;
  };

 private:
  static constexpr uintptr_t kLine = 64;
  static constexpr Size kCapacity = 6144;  // more would crowd the second cache
  const void* lines_[kCapacity];
  Size next_, end_;
};

}  // namespace redetail
