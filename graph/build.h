// Applies ops: the one place where nodes are made and checked.
#pragma once

#include "lazygrad/graph/op.h"

namespace lazygrad {

using Operands = std::vector<Operand>;

// On failure there is one node, which holds the error.
Nodes make_nodes(const Graph& graph, const Op& op, const Nodes& operands,
                 Attributes attributes = {}, Regions regions = {}, Source source = {});

// Takes the graph and the source line from the operands. Numbers adopt the first node's dtype.
Nodes make_nodes(const Op& op, const Operands& operands, Attributes attributes = {});
Node make_node(const Op& op, const Operands& operands, Attributes attributes = {});

// A node like `node`, with its source line, made of other parts.
Nodes remake(const Graph& graph, const NodeData& node, const Nodes& operands, Attributes attributes,
             Regions regions);

// A composite on these operands, in terms of other ops.
Nodes expand(const Graph& graph, const NodeData& node, Nodes operands);
// Applies a rule to half types in f32, and rounds its results once.
Nodes apply_widened(Nodes (*rule)(const Call& c), Call call);

// Whether an op that would change nothing may give x itself. A user's own call gets a node of its
// own, or a gradient by the result would count the other uses of x too.
bool may_stand_for_result(const Operand& x);

// An op's refusal of these operands, or the error that one of them already holds.
Node refuse(std::string_view op, const Operands& operands, const std::string& reason);

// Gives the nodes under `roots` that are no older than first_id the source line of `origin`.
void attribute_to(const NodeData& origin, const Nodes& roots, int64_t first_id, bool is_backward);

int64_t next_node_id(const Graph& graph);
absl::Status first_error(const Nodes& nodes);
// `nodes`, or `count` copies of the first error among them.
Nodes spread_error(Nodes nodes, size_t count);
Nodes to_nodes(const Graph& graph, const Values& values);
Values to_values(const Nodes& nodes);
Values results_of(const NodePtr& node);
Operands to_operands(const Nodes& nodes, Source source = {});

template <class T>
std::vector<T> joined(std::vector<T> front, const std::vector<T>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}
template <class T>
std::vector<T> part_of(const std::vector<T>& all, size_t begin, size_t end = SIZE_MAX) {
  end = std::min(end, all.size());
  return {all.begin() + std::min(begin, end), all.begin() + end};
}

}  // namespace lazygrad
