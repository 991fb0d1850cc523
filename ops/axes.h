// The axes that an op works along.
#pragma once

#include <initializer_list>
#include <vector>

#include "lazygrad/graph/shape.h"

namespace lazygrad {

// Negative axes count from the end.
class Axes {
 public:
  Axes() = delete;      // Else {} could mean all axes or none.
  Axes(bool) = delete;  // Else g++ reads {.keep_dims = true} as axis 1.
  Axes(int axis) : axes_{axis} {}
  Axes(const std::vector<int>& axes) : axes_(axes.begin(), axes.end()) {}
  Axes(std::initializer_list<int> axes) : axes_(axes.begin(), axes.end()) {}
  Axes(Ints axes) : axes_(std::move(axes)) {}
  struct All {};
  constexpr explicit Axes(All) : is_all_(true) {}

  bool is_all() const { return is_all_; }
  Ints resolve(int rank) const;  // Sorted. Axes out of range are left for the op to refuse.

 private:
  Ints axes_;
  bool is_all_ = false;
};
extern const Axes all_axes;

struct ReduceOptions {
  bool keep_dims = false;
};

// A number for every spatial axis, or one for each.
struct PerAxis {
  PerAxis(int value) : values{value} {}
  PerAxis(std::initializer_list<int> list) : values(list.begin(), list.end()) {}
  PerAxis(Ints list) : values(std::move(list)) {}
  Ints resolve(int axes) const { return values.size() == 1 ? Ints(axes, values[0]) : values; }
  Ints values;
};

}  // namespace lazygrad
