// Convolution as PyTorch defines it. x is [batch, channels, length] or [batch, channels, height,
// width].
#pragma once

#include <optional>

#include "lazygrad/graph/node.h"
#include "lazygrad/ops/axes.h"

namespace lazygrad {

struct ConvolutionOptions {
  PerAxis stride = 1, padding = 0, dilation = 1;
  int groups = 1;
  PerAxis output_padding = 0;  // Transposed only.
  std::optional<Node> bias = {};
};

// The weight is [out, in / groups, kernel...].
Node conv1d(const Operand& x, const Operand& weight, const ConvolutionOptions& options = {});
Node conv2d(const Operand& x, const Operand& weight, const ConvolutionOptions& options = {});
// The weight is [in, out / groups, kernel...].
Node conv_transpose1d(const Operand& x, const Operand& weight,
                      const ConvolutionOptions& options = {});
Node conv_transpose2d(const Operand& x, const Operand& weight,
                      const ConvolutionOptions& options = {});

}  // namespace lazygrad
