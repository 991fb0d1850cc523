// Elementwise functions of floats.
#pragma once

#include "lazygrad/graph/node.h"

namespace lazygrad {

Node sqrt(const Operand& x);
Node rsqrt(const Operand& x);
Node exp(const Operand& x);
Node expm1(const Operand& x);
Node log(const Operand& x);
Node log1p(const Operand& x);
Node log2(const Operand& x);
Node log10(const Operand& x);
Node sin(const Operand& x);
Node cos(const Operand& x);
Node tan(const Operand& x);
Node asin(const Operand& x);
Node acos(const Operand& x);
Node atan(const Operand& x);
Node sinh(const Operand& x);
Node cosh(const Operand& x);
Node tanh(const Operand& x);
Node asinh(const Operand& x);
Node acosh(const Operand& x);
Node atanh(const Operand& x);
Node erf(const Operand& x);
Node atan2(const Operand& y, const Operand& x);

}  // namespace lazygrad
