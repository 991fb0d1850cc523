// Recognizes a network that maps one number to each row of its result, as in solving an ODE. One
// forward pass then gives every row's slope, and the n-th derivative takes n + 1 passes, where
// reverse mode takes 2^n.
#pragma once

#include "lazygrad/graph/op.h"

namespace lazygrad {

// Whether each row of u is a smooth function of that row of x, which is one number.
bool is_curve(const Node& u, const Node& x);

}  // namespace lazygrad
