// Plain and shifted windows, found by index, so that the map is never rolled or partitioned.
#pragma once

#include "attention.h"

namespace redetail {

class Windows {
 public:
  // A row of `bias` is one head's table, laid out as [key's x][y offset][query's x]. A key's biases
  // for all of a window's queries then lie side by side, and the whole table stays in the first cache.
  // `unit` is what the scores are counted in.
  Windows(Grid grid, Size side, Size shift, Matrix<> bias, float unit)
      : grid_(grid), side_(side), shift_(shift), penalty_(-100 * unit), bias_(bias.rows, bias.cols + kBlock), starts_(size()) {
    for (Size head = 0; head < bias.rows; head++)
      fill_row(bias_[head], bias.cols, [&](Size c, Size rest) { return load(bias[head] + c, rest) * unit; });
    for (Size key = 0; key < size(); key++)
      starts_[key] = (key % side * (2 * side - 1) + side - 1 - key / side) * side;
  }

  static Size table_length(Size side) { return side * (2 * side - 1) * side; }
  Size size() const { return side_ * side_; }
  Size count() const { return grid_.rows() / size(); }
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
              wraps = wraps_, penalty = all_.penalty_](Size key, Size vector, Vec scores) {
        scores += load(table + starts[key] + vector * kLanes);
        if (wraps) scores = load(regions + first + vector * kLanes) == regions[key] ? scores : scores + penalty;
        return scores;
      };
    }

    // Lanes past the last query have no gradient, so they need no mask.
    auto bias_grad(Matrix<> tables, Size head, Size first) const {
      return [table = tables[head] + first, starts = all_.starts_.data()](Size key, Size vector, Vec grads) {
        float* sums = table + starts[key] + vector * kLanes;
        store(sums, load(sums) + grads);
      };
    }

   private:
    const Windows& all_;
    std::vector<Size> tokens_;
    Tile<> regions_;  // which side of the wrap-around each token came from
    bool wraps_ = false;
  };

 private:
  Grid grid_;
  Size side_, shift_;
  float penalty_;
  Tile<> bias_;
  std::vector<Size> starts_;
};

}  // namespace redetail
