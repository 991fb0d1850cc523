// Comparing computed values with expected ones.
#pragma once

#include "lazygrad/lazygrad.h"

namespace lazygrad {

// Relative to each value, or if `floor` is larger, to that. NaN matches NaN.
struct Tolerance {
  double relative = 1e-6, floor = 0;
};
inline constexpr Tolerance kExactly = {0};

// Each of these fails with the first difference.
absl::Status compare(const Tensor& found, const std::vector<double>& expected, Tolerance tolerance);
// To the rounding of `computed_in`, relative to each tensor's largest value, since sums cancel.
absl::Status compare(const Tensors& found, const Tensors& expected, DType computed_in);

}  // namespace lazygrad
