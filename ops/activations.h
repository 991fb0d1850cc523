// Activation functions, as PyTorch defines them.
#pragma once

#include "lazygrad/graph/node.h"

namespace lazygrad {

Node relu(const Operand& x);
Node step(const Operand& x);
Node leaky_relu(const Operand& x, double slope = 0.01);
Node elu(const Operand& x, double alpha = 1);
Node selu(const Operand& x);
Node sigmoid(const Operand& x);
Node log_sigmoid(const Operand& x);
Node hard_sigmoid(const Operand& x);
Node hard_swish(const Operand& x);
Node softplus(const Operand& x);
Node softsign(const Operand& x);
Node silu(const Operand& x);
Node mish(const Operand& x);
struct GeluOptions {
  bool tanh_approximation = false;
};
Node gelu(const Operand& x, GeluOptions options = {});

}  // namespace lazygrad
