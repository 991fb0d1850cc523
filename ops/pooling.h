// Pooling and resizing as PyTorch defines them, along the last one or two axes.
#pragma once

#include <optional>

#include "lazygrad/graph/node.h"
#include "lazygrad/ops/axes.h"

namespace lazygrad {

struct PoolOptions {
  std::optional<PerAxis> stride = {};  // The window's size unless given.
  PerAxis padding = 0, dilation = 1;
  bool count_padding = true;  // Averages only.
};
Node max_pool1d(const Operand& x, const PerAxis& size, const PoolOptions& options = {});
Node max_pool2d(const Operand& x, const PerAxis& size, const PoolOptions& options = {});
Node avg_pool1d(const Operand& x, const PerAxis& size, const PoolOptions& options = {});
Node avg_pool2d(const Operand& x, const PerAxis& size, const PoolOptions& options = {});

// These take the size of the result.
Node adaptive_max_pool1d(const Operand& x, const PerAxis& size);
Node adaptive_max_pool2d(const Operand& x, const PerAxis& size);
Node adaptive_avg_pool1d(const Operand& x, const PerAxis& size);
Node adaptive_avg_pool2d(const Operand& x, const PerAxis& size);

}  // namespace lazygrad
