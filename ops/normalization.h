// Normalization as PyTorch defines it. Variances have the n divisor.
#pragma once

#include "lazygrad/graph/node.h"
#include "lazygrad/ops/axes.h"

namespace lazygrad {

struct NormOptions {
  Operand weight = 1, bias = 0;
  double epsilon = 1e-5;
};
// Over the axes that the weight has, or the last one.
Node layer_norm(const Operand& x, const NormOptions& options = {});
Node rms_norm(const Operand& x, const NormOptions& options = {});
// x is [batch, channels, ...], and the weight and bias are [channels].
Node group_norm(const Operand& x, int groups, const NormOptions& options = {});

struct BatchNormOptions {
  Operand weight = 1, bias = 0;
  double epsilon = 1e-5;
  double momentum = 0.1;  // The weight of the new value.
};
// Uses the batch's statistics in training, and the running ones in inference. If those are
// variables, each training entry that reaches this node updates them.
Node batch_norm(const Operand& x, const Operand& running_mean, const Operand& running_variance,
                const BatchNormOptions& options = {});

// For data sets: (x - mean) / max(stddev, floor) along those axes.
Node standardize(const Operand& x, const Axes& axes = 0, double floor = 1e-5);

}  // namespace lazygrad
