// Values made from nothing but a shape. Floats take the graph's default dtype.
#pragma once

#include "lazygrad/graph/graph.h"

namespace lazygrad {

Node full(const Graph& graph, Shape shape, double value, Source source = LAZYGRAD_CALLER);
Node zeros(const Graph& graph, Shape shape, Source source = LAZYGRAD_CALLER);
Node ones(const Graph& graph, Shape shape, Source source = LAZYGRAD_CALLER);
Node full_like(const Operand& x, double value);  // These three take the dtype of x.
Node zeros_like(const Operand& x);
Node ones_like(const Operand& x);
Node arange(const Graph& graph, Dim count, Source source = LAZYGRAD_CALLER);  // i64
Node linspace(const Graph& graph, double first, double last, int64_t count,
              Source source = LAZYGRAD_CALLER);
Node eye(const Graph& graph, Dim size, Source source = LAZYGRAD_CALLER);
Node one_hot(const Operand& indices, Dim classes);

}  // namespace lazygrad
