#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

// What a user's kernel or a branch reads: those may count on the checks having passed.
NodeSet before_control(const Values& roots) {
  Values operands;
  for (const NodePtr& node : topological_order(roots)) {
    if ((node->is("call") && node->get<std::string>("kernel") != kRanksKernel) ||
        !node->regions.empty())
      operands = joined(std::move(operands), node->operands);
  }
  NodeSet nodes;
  for (const NodePtr& node : topological_order(operands)) nodes.insert(node.get());
  return nodes;
}

}  // namespace

Nodes detach_checks(const Graph& graph, const Values& roots, int16_t host) {
  const NodeSet stay = before_control(roots);
  Nodes checks;
  const auto on_host = [&](const Node& check) {
    if (check.ok()) check.value().node->pin = host;
    return check;
  };
  const Rule rule = [&](const NodePtr& node, Nodes x) -> Nodes {
    if (!node->is("check") && !node->is("gather") && !node->is("index_add")) return {};
    const Call call{*node, graph};
    if (node->is("check")) {
      if (stay.contains(node.get())) return {on_host(call.again(x))};
      checks.push_back(on_host(call.again(x)));
      return {x[0]};
    }
    if (stay.contains(node.get())) {
      x[1] = on_host(resolved_indices(*node, x[1]));
      return {call.again(x)};
    }
    const int64_t size = x[0].shape()[node->axis()].size(), first_id = next_node_id(graph);
    const Node row = broadcast_to(Operand(0).as(graph, DType::u8), {size});
    checks.push_back(gather(row, x[1]));
    x[1] = minimum(maximum(where(x[1] < 0, x[1] + size, x[1]), 0), std::max<int64_t>(size - 1, 0));
    attribute_to(*node, {checks.back(), x[1]}, first_id, node->is_backward);
    on_host(checks.back());
    return {call.again(x)};
  };
  const Nodes results = rewrite(graph, roots, rule);
  return joined(results, checks);
}

}  // namespace lazygrad
