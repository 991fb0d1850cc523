// Checks derivatives against finite differences.
#pragma once

#include <functional>

#include "lazygrad/runtime/session.h"

namespace lazygrad {

struct GradientCheckOptions {
  int order = 2;  // Checks each order up to this one.
  double step = 1e-6;
  double tolerance = 1e-5;  // Relative to the largest slope, or absolute if that is under 1.
  SessionOptions session = {};
};

// Checks the derivatives of f's float results at `points`, by the f64 ones among them. The error
// names the first element that is off.
absl::Status check_gradients(const std::function<Nodes(Nodes)>& f,
                             const std::vector<Tensor>& points,
                             const GradientCheckOptions& options = {});

}  // namespace lazygrad
