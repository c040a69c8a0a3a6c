// Groups of tokens that share a category: a stable counting sort, cut into equal lengths.
#pragma once

#include <numeric>

#include "attention.h"

namespace redetail {

class Groups {
 public:
  Groups(Grid grid, const int32_t* categories, Size entries, Size size)
      : pixels_(grid.pixels()), size_(std::min(size, pixels_)), in_image_(ceil_div(pixels_, size_)),
        order_(grid.rows()) {
    for (Size first = 0; first < Size(order_.size()); first += pixels_) {
      std::vector<Size> next(entries + 1);
      next[0] = first;
      for (Size i = first; i < first + pixels_; i++) next[categories[i] + 1]++;
      std::partial_sum(next.begin(), next.end(), next.begin());
      for (Size i = first; i < first + pixels_; i++) order_[next[categories[i]]++] = i;
    }
  }

  Size size() const { return size_; }
  Size count() const { return order_.size() / pixels_ * in_image_; }
  bool some_short() const { return pixels_ % size_; }

  class Set {
   public:
    explicit Set(const Groups& all) : all_(all), tokens_(all.size_) {}

    // A short last group is filled with the sorted list's last tokens, which serve only as keys.
    void select(Size group) {
      const Size* order = all_.order_.data() + group / all_.in_image_ * all_.pixels_;
      const Size first = group % all_.in_image_ * all_.size_;
      own_ = std::min(all_.size_, all_.pixels_ - first);
      std::copy_n(order + first, own_, tokens_.begin());
      std::copy(order + all_.pixels_ - (all_.size_ - own_), order + all_.pixels_, tokens_.begin() + own_);
    }

    const Size* tokens() const { return tokens_.data(); }
    Size own() const { return own_; }
    auto bias(Size, Size) const { return kUnchanged; }
    auto bias_grad(Matrix<>, Size, Size) const { return kUnobserved; }

   private:
    const Groups& all_;
    std::vector<Size> tokens_;
    Size own_ = 0;
  };

 private:
  Size pixels_, size_, in_image_;
  std::vector<Size> order_;
};

}  // namespace redetail
