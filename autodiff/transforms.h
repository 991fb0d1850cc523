// Derivatives and vmap. Each adds ordinary nodes, so they nest and can be saved.
#pragma once

#include <functional>

#include "lazygrad/graph/node.h"

namespace lazygrad {

// y is a scalar. Asking about a node that y does not depend on is an error, unless y is itself
// made from a derivative.
Node gradient(const Operand& y, const Node& x);
Nodes gradients(const Operand& y, const Nodes& xs);

// In these, what does not depend on xs has a derivative of zero.
Nodes vjp(const Nodes& ys, const Nodes& xs, const Nodes& cotangents,
          Source source = LAZYGRAD_CALLER);
Nodes jvp(const Nodes& ys, const Nodes& xs, const Nodes& tangents, Source source = LAZYGRAD_CALLER);
Node jacobian(const Operand& y, const Node& x);  // The axes of y, then those of x.
Node hessian(const Operand& y, const Node& x);

// body on each slice along axis 0 of xs, all at once.
Nodes vmap(const std::function<Nodes(Nodes)>& body, const Nodes& xs,
           Source source = LAZYGRAD_CALLER);

// y, with backward(cotangent) as the gradients of xs.
Node custom_gradient(const Operand& y, const Nodes& xs,
                     const std::function<Nodes(Node cotangent)>& backward);

}  // namespace lazygrad
