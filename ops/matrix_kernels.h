// The kernels of linear algebra, on stacks of matrices.
#pragma once

#include "lazygrad/graph/op.h"

namespace lazygrad {

absl::Status cholesky_kernel(const NodeData& node, std::span<const Tensor> x, std::span<Tensor> y);
absl::Status solve_kernel(const NodeData& node, std::span<const Tensor> x, std::span<Tensor> y);
absl::Status log_determinant_kernel(const NodeData& node, std::span<const Tensor> x,
                                    std::span<Tensor> y);

}  // namespace lazygrad
