// Reductions over any axes.
#pragma once

#include "lazygrad/graph/node.h"
#include "lazygrad/ops/axes.h"

namespace lazygrad {

// Sums and products of integers and booleans are i64.
Node reduce_sum(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Node reduce_prod(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Node reduce_mean(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Node reduce_max(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Node reduce_min(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Node reduce_any(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Node reduce_all(const Operand& x, const Axes& axes = all_axes, ReduceOptions options = {});
Node argmax(const Operand& x, int axis = -1, ReduceOptions options = {});
Node argmin(const Operand& x, int axis = -1, ReduceOptions options = {});

}  // namespace lazygrad
