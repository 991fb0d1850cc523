// Comparisons, logic and selection.
#pragma once

#include "lazygrad/graph/node.h"

namespace lazygrad {

Node equal(const Operand& a, const Operand& b);
Node not_equal(const Operand& a, const Operand& b);
Node less(const Operand& a, const Operand& b);
Node less_equal(const Operand& a, const Operand& b);
Node greater(const Operand& a, const Operand& b);
Node greater_equal(const Operand& a, const Operand& b);
Node operator<(const Operand& a, const Operand& b);
Node operator<=(const Operand& a, const Operand& b);
Node operator>(const Operand& a, const Operand& b);
Node operator>=(const Operand& a, const Operand& b);
Node is_close(const Operand& a, const Operand& b, double tolerance = 1e-5);
Node is_nan(const Operand& x);
Node is_inf(const Operand& x);
Node is_finite(const Operand& x);

Node logical_and(const Operand& a, const Operand& b);
Node logical_or(const Operand& a, const Operand& b);
Node logical_xor(const Operand& a, const Operand& b);
Node logical_not(const Operand& x);

// Of two numbers, whole ones give i64 and others the default dtype.
Node where(const Operand& condition, const Operand& if_true, const Operand& if_false);

}  // namespace lazygrad
