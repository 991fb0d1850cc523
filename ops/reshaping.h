// The same elements under another shape. On the CPU these move no data.
#pragma once

#include <vector>

#include "lazygrad/graph/node.h"
#include "lazygrad/ops/axes.h"

namespace lazygrad {

Node reshape(const Operand& x, const Shape& shape);  // One size may be -1.
Node flatten(const Operand& x, int first_axis = 0);  // Joins the axes from that one on.
Node squeeze(const Operand& x, const Axes& axes);    // all_axes: every axis of size 1.
Node unsqueeze(const Operand& x, const Axes& axes);
Node transpose(const Operand& x, const std::vector<int>& order);
Node transpose(const Operand& x);  // Reverses the axes.
Node swap_axes(const Operand& x, int a, int b);
Node move_axis(const Operand& x, int from, int to);
Node broadcast_to(const Operand& x, const Shape& shape);

}  // namespace lazygrad
