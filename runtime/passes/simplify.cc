#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

const NodeData& maker(const Node& x) { return *x.value().node; }
Node operand_of(const Node& x, int i = 0) { return {x.graph(), maker(x).operands[i]}; }

Ints picked(const Ints& values, const Ints& order) {
  Ints result;
  for (const int64_t i : order) result.push_back(values[i]);
  return result;
}

Node reshape_once(const Node& x, const Shape& shape) {
  return reshape(maker(x).is("reshape") ? operand_of(x) : x, shape);
}

// Each of these gives an unset node where it has nothing better.

Node simplify_transpose(const Call& c, bool is_only_user) {
  Node x = c.x[0];
  Ints order = c.get<Ints>("order");
  if (maker(x).is("contract") && is_only_user) {
    const auto [a, b, result] = labels_of(maker(x));
    return contract(operand_of(x, 0), operand_of(x, 1), {a, b, picked(result, order)});
  }
  if (maker(x).is("transpose")) {
    order = picked(maker(x).get<Ints>("order"), order);
    x = operand_of(x);
  }
  const bool keeps_order = Layout::dense(x.shape().sizes()).permute(order).is_dense();
  if (keeps_order) return reshape_once(x, c.node.shape());
  return x.value() != c.x[0].value() ? permute(x, order) : Node();
}

Node simplify_contract(const Call& c) {
  Labels labels = labels_of(c.node);
  Nodes x = c.x;
  for (int i = 0; i < 2; ++i) {
    if (!maker(x[i]).is("transpose")) continue;
    Ints& own = i == 0 ? labels.a : labels.b;
    own = picked(own, inverse_order(maker(x[i]).get<Ints>("order")));
    x[i] = operand_of(x[i]);
  }
  return to_values(x) != to_values(c.x) ? contract(x[0], x[1], labels) : Node();
}

Node simplify_arithmetic(const Call& c, const Nodes& x) {
  const auto is = [&](int i, double value) { return scalar_constant(x[i].value()) == value; };
  if (c.node.is("cast") && c.node.dtype() == x[0].dtype()) return x[0];
  if (c.node.is("multiply") && (is(0, 1) || is(1, 1))) return x[is(1, 1) ? 0 : 1];
  if ((c.node.is("divide") || c.node.is("pow")) && is(1, 1)) return x[0];
  // -0 + 0 is 0, which only a sum of gradients can do without.
  if (c.node.is("add") && c.node.is_backward && (is(0, 0) || is(1, 0))) return x[is(1, 0) ? 0 : 1];
  for (int i = 0; i < 2 && (c.node.is("add") || c.node.is("multiply")); ++i) {
    if (!maker(x[i]).is("negative") || !is_float(x[i].dtype())) continue;
    if (c.node.is("add")) return x[1 - i] - operand_of(x[i]);
    const std::optional<double> factor = scalar_constant(x[1 - i].value());
    if (factor) return operand_of(x[i]) * -*factor;
  }
  if (c.node.is("negative") && maker(x[0]).is("multiply") && is_float(x[0].dtype())) {
    const std::optional<double> factor = scalar_constant(maker(x[0]).operands[1]);
    if (factor) return operand_of(x[0]) * -*factor;
  }
  if (c.node.is("pow") && is(1, 2)) return x[0] * x[0];
  if (c.node.is("pow") && is(1, 3)) return x[0] * x[0] * x[0];
  if (c.node.is("pow") && is(1, -1) && is_float(x[0].dtype())) return 1 / x[0];
  if (c.node.is("where") && (is(0, 0) || is(0, 1))) return x[is(0, 1) ? 1 : 2];
  return {};
}

// Elementwise ops broadcast by themselves, so explicit broadcasts move past them.
Node simplify_elementwise(const Call& c) {
  Nodes x = c.x;
  for (Node& operand : x) {
    if (maker(operand).is("broadcast_to")) operand = operand_of(operand);
  }
  Node result = simplify_arithmetic(c, x);
  if (!result.is_set() && to_values(x) != to_values(c.x)) result = c.again(x);
  return result.is_set() ? broadcast_to(result, c.node.shape()) : result;
}

Node simplify_node(const Call& c, bool is_only_user) {
  const NodeData& node = c.node;
  const Node& x = c.x[0];
  if (node.op->elementwise) return simplify_elementwise(c);
  if (node.op->view != nullptr && maker(x).is("broadcast_to")) {
    const Node source = operand_of(x);
    if (node.is("broadcast_to")) return broadcast_to(source, node.shape());
    if (source.shape().count() == 1) return broadcast_to(reshape_once(source, {}), node.shape());
  }
  if (node.is("transpose")) return simplify_transpose(c, is_only_user);
  if (node.is("contract")) return simplify_contract(c);
  if (node.is("check")) {
    const Node holds = maker(c.x[1]).is("broadcast_to") ? operand_of(c.x[1]) : c.x[1];
    return scalar_constant(holds.value()) == 1.0 ? x : Node();
  }
  const bool changes_nothing =
      x.shape() == node.shape() &&
      (is_reduction(node) || node.is("broadcast_to") || node.is("reshape") ||
       (node.is("slice") && c.get<Ints>("strides") == Ints(x.rank(), 1)));
  if (changes_nothing) return x;
  return node.is("reshape") && maker(x).is("reshape") ? reshape_once(x, node.shape()) : Node();
}

}  // namespace

Nodes simplify(const Graph& graph, const Values& roots) {
  ValueMap<int> users = count_users(topological_order_with_regions(roots), roots);
  const Rule rule = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    if (node->is("cond")) {
      const std::optional<double> predicate = scalar_constant(operands[0].value());
      if (predicate)
        return inline_region(graph, node->regions[*predicate != 0 ? 0 : 1], part_of(operands, 1));
    }
    if (operands.empty() || node->results.size() != 1 || !node->regions.empty()) return {};
    const int64_t first_id = next_node_id(graph);
    const Node better = simplify_node({*node, graph, operands}, users[node->operands[0]] == 1);
    if (!better.is_set()) return {};
    attribute_to(*node, {better}, first_id, node->is_backward);
    return {better};
  };
  return rewrite(graph, roots, rule, {.into_regions = true});
}

}  // namespace lazygrad
