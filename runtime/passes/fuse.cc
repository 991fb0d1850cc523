#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/grouping.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

constexpr Op kFused = {
    .name = "fused",
    .operands = kAnyCount,
    .regions = 1,
    .shape = [](Inference& in) { return types_of(in.node.regions[0].results); },
};

// A comparison that broadcasts, such as of labels with classes, is cheaper to repeat than to store.
bool selects_by_broadcast(const NodeData& node) {
  if (!node.is("where")) return false;
  const NodeData& condition = *node.operands[0].node;
  return (condition.is("equal") || condition.is("less") || condition.is("less_equal")) &&
         std::ranges::none_of(condition.operands,
                              [&](const Value& x) { return x.shape() == condition.shape(); });
}

Values with_own_comparisons(const Graph& graph, const Values& roots) {
  return to_values(rewrite(graph, roots, [&](const NodePtr& node, Nodes x) -> Nodes {
    if (!selects_by_broadcast(*node)) return {};
    const NodeData& condition = *x[0].value().node;
    x[0] = Call{condition, graph}.again(to_nodes(graph, condition.operands));
    return with_operands(graph, node, x);
  }));
}

// Makes one fused node of a group, and notes which of its results stands for each member.
void fuse_group(const Graph& graph, const std::vector<NodePtr>& members, ValueMap<int>& users,
                ValueMap<Value>& fused) {
  ValueSet seen;
  Values inputs, results;
  Nodes parameters;
  for (const NodePtr& member : members) {
    for (const Value& operand : member->operands) {
      if (!seen.insert(operand).second) continue;
      inputs.push_back(operand);
      parameters.push_back(parameter_node(graph, type_of(operand)));
    }
    seen.insert({member});
  }
  ValueMap<int> users_inside = count_users(members, {});
  for (const NodePtr& member : members) {
    if (users[{member}] > users_inside[{member}]) results.push_back({member});
  }
  const Nodes inside = rewrite(graph, results, nullptr, {.from = inputs, .to = parameters});
  const Nodes made = make_nodes(graph, kFused, to_nodes(graph, inputs), {},
                                {{to_values(parameters), to_values(inside)}});
  for (size_t i = 0; i < results.size(); ++i) fused[results[i]] = made[i].value();
}

// Rebuilds the graph so that every user of a fused value reads it from its group. A group's
// operands may be newer than some of its members' users, so this is no plain rewrite.
Nodes reconnect(const Graph& graph, const Values& roots, const ValueMap<Value>& fused) {
  const auto source_of = [&](const Value& value) -> const Value& {
    const auto found = fused.find(value);
    return found != fused.end() ? found->second : value;
  };
  NodeMap<NodePtr> rebuilt;
  const auto current = [&](const Values& values) {
    Nodes nodes;
    for (const Value& value : values) {
      const auto& [node, index] = source_of(value);
      nodes.emplace_back(graph, Value{rebuilt[node.get()], index});
    }
    return nodes;
  };
  for (const NodePtr& node : topological_order(roots, source_of)) {
    NodePtr made = with_operands(graph, node, current(node->operands))[0].value().node;
    rebuilt[node.get()] = std::move(made);
  }
  return current(roots);
}

}  // namespace

Nodes fuse(const Graph& graph, const Values& roots, bool join) {
  Values wanted = roots;
  std::vector<NodePtr> order = topological_order(roots);
  if (join &&
      std::ranges::any_of(order, [](const NodePtr& x) { return selects_by_broadcast(*x); })) {
    wanted = with_own_comparisons(graph, roots);
    order = topological_order(wanted);
  }
  ValueMap<int> users = count_users(order, wanted);
  ValueMap<Value> fused;
  for (const std::vector<NodePtr>& members : group_into_loops(order, wanted, join))
    fuse_group(graph, members, users, fused);
  return reconnect(graph, wanted, fused);
}

}  // namespace lazygrad
