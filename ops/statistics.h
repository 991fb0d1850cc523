// Variances, norms and log-sum-exp.
#pragma once

#include <optional>

#include "lazygrad/graph/node.h"
#include "lazygrad/ops/axes.h"

namespace lazygrad {

struct Moments {
  Node mean, variance;
};
struct MomentsOptions {
  bool keep_dims = false;
  std::optional<Node> shift = {};  // Taken off before squaring; the mean unless given.
};
Moments moments(const Operand& x, const Axes& axes, const MomentsOptions& options = {});

struct VarianceOptions {
  bool keep_dims = false;
  int correction = 0;  // The divisor is n - correction.
};
Node variance(const Operand& x, const Axes& axes = all_axes, VarianceOptions options = {});
Node stddev(const Operand& x, const Axes& axes = all_axes, VarianceOptions options = {});

Node norm1(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Node norm2(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Node norm_max(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Node logsumexp(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});

}  // namespace lazygrad
