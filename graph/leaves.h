// The ops that building any graph needs: its leaves, and the cast that gives numbers a dtype.
#pragma once

#include "lazygrad/graph/op.h"

namespace lazygrad {

extern const Op kInput, kVariable, kConstant, kParameter, kSize, kMode, kRunCount;
OpList leaf_ops();

// Shares `value`, which must be dense and must never change.
Node constant_node(const Graph& graph, Tensor value, Source source = {});
Node parameter_node(const Graph& graph, const Type& type);
Node mode_node(const Graph& graph);       // True when training.
Node run_count_node(const Graph& graph);  // How often the entry has run: what random ops draw from.

// The tensor of a constant node, or null.
const Tensor* constant_of(const Value& value);

}  // namespace lazygrad
