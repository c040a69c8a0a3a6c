// Plain and shifted windows, found by index, so that the map is never rolled or partitioned.
#pragma once

#include "attention.h"

namespace redetail {

class Windows {
 public:
  // A row of `bias` is one head's table, laid out as [key's x][y offset][query's x]. A key's biases
  // for all of a window's queries then lie side by side, and the whole table stays in the first cache.
  Windows(Grid grid, Size side, Size shift, Matrix bias)
      : grid_(grid), side_(side), shift_(shift), bias_(bias.rows, bias.cols + kBlock), starts_(size()) {
    copy(bias_, bias);
    for (Size key = 0; key < size(); key++)
      starts_[key] = (key % side * (2 * side - 1) + side - 1 - key / side) * side;
  }

  static Size table_length(Size side) { return side * (2 * side - 1) * side; }
  Size size() const { return side_ * side_; }
  Size count() const { return grid_.batch * grid_.pixels() / size(); }
  bool some_short() const { return false; }

  class Set {
   public:
    explicit Set(const Windows& all) : all_(all), tokens_(all.size()), regions_(1, all.size() + kBlock) {}

    void select(Size window) {
      const auto [batch, height, width] = all_.grid_;
      const Size side = all_.side_, across = width / side, down = height / side;
      const Size top = window / across % down * side + all_.shift_, left = window % across * side + all_.shift_;
      const Size image = window / (across * down) * height * width;
      wraps_ = top + side > height || left + side > width;
      for (Size y = top, i = 0; y < top + side; y++)
        for (Size x = left; x < left + side; x++, i++) {
          tokens_[i] = image + (y < height ? y : y - height) * width + (x < width ? x : x - width);
          regions_[0][i] = 2 * (y >= height) + (x >= width);
        }
    }

    const Size* tokens() const { return tokens_.data(); }
    Size own() const { return all_.size(); }

    auto bias(Size head, Size first) const {
      return [table = all_.bias_[head] + first, starts = all_.starts_.data(), regions = regions_[0], first,
              wraps = wraps_](Size key, Size vector, Vec scores) {
        scores += load(table + starts[key] + vector * kLanes);
        if (wraps) scores = load(regions + first + vector * kLanes) == regions[key] ? scores : scores - 100.f;
        return scores;
      };
    }

    auto bias_grad(float* tables, Size head, Size first) const {
      return [table = tables + head * table_length(all_.side_) + first, starts = all_.starts_.data(),
              rest = own() - first](Size key, Size vector, Vec grads) {
        float* sums = table + starts[key] + vector * kLanes;
        const Size count = rest - vector * kLanes;
        store(sums, load(sums, count) + grads, count);
      };
    }

   private:
    const Windows& all_;
    std::vector<Size> tokens_;
    Tile regions_;  // which side of the wrap-around each token came from
    bool wraps_ = false;
  };

 private:
  Grid grid_;
  Size side_, shift_;
  Tile bias_;
  std::vector<Size> starts_;
};

}  // namespace redetail
