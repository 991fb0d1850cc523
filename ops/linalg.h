// Linear algebra on square matrices, over any leading axes.
#pragma once

#include "lazygrad/graph/node.h"

namespace lazygrad {

// The lower factor of a symmetric matrix. One that is not positive definite fails the run.
Node cholesky(const Operand& a);
// x such that matmul(a, x) is b, a matrix or one vector. A singular a fails the run.
Node solve(const Operand& a, const Operand& b);
Node inverse(const Operand& a);
// Of the determinant's absolute value; -inf for a singular matrix.
Node log_determinant(const Operand& a);

}  // namespace lazygrad
