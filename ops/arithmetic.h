// Elementwise arithmetic. Operands broadcast, and integers wrap.
#pragma once

#include "lazygrad/graph/node.h"

namespace lazygrad {

Node add(const Operand& a, const Operand& b);
Node subtract(const Operand& a, const Operand& b);
Node multiply(const Operand& a, const Operand& b);
Node divide(const Operand& a, const Operand& b);
Node negative(const Operand& x);
Node operator+(const Operand& a, const Operand& b);
Node operator-(const Operand& a, const Operand& b);
Node operator*(const Operand& a, const Operand& b);
Node operator/(const Operand& a, const Operand& b);
Node operator%(const Operand& a, const Operand& b);
Node operator-(const Operand& x);
Node& operator+=(Node& a, const Operand& b);
Node& operator-=(Node& a, const Operand& b);
Node& operator*=(Node& a, const Operand& b);
Node& operator/=(Node& a, const Operand& b);

Node floor_divide(const Operand& a, const Operand& b);
Node remainder(const Operand& a, const Operand& b);
Node pow(const Operand& x, const Operand& y);
Node square(const Operand& x);
Node reciprocal(const Operand& x);
Node abs(const Operand& x);
Node sign(const Operand& x);
Node maximum(const Operand& a, const Operand& b);
Node minimum(const Operand& a, const Operand& b);
Node clip(const Operand& x, const Operand& low, const Operand& high);
Node floor(const Operand& x);
Node ceil(const Operand& x);
Node round(const Operand& x);
Node trunc(const Operand& x);

}  // namespace lazygrad
