// Ops that pass a value on as it is, and change what happens around it.
#pragma once

#include <string>

#include "lazygrad/graph/graph.h"

namespace lazygrad {

Node stop_gradient(const Operand& x);

// x. A run that needs it fails, with that message, unless `condition` holds for every element.
Node check(const Operand& x, const Operand& condition, std::string message);

Node is_training(const Graph& graph);  // A bool scalar.
// x as that mode computes it: a frozen or target network.
Node with_mode(const Operand& x, Mode mode);

}  // namespace lazygrad
