#include "lazygrad/graph/walk.h"

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/value_map.h"

namespace lazygrad {
namespace {

// The i-th thing that a node needs: its operands, then its regions' parameters and results.
const Value* dependency(const NodeData& node, size_t i, bool with_regions) {
  if (i < node.operands.size()) return &node.operands[i];
  if (!with_regions) return nullptr;
  i -= node.operands.size();
  for (const Region& region : node.regions) {
    for (const Values* values : {&region.parameters, &region.results}) {
      if (i < values->size()) return &(*values)[i];
      i -= values->size();
    }
  }
  return nullptr;
}

// `follow` gives the value to visit for one that is needed, or null to stop there.
template <class Follow>
std::vector<NodePtr> order_by(const Values& roots, bool with_regions, Follow follow) {
  std::vector<NodePtr> order;
  // A bit for each id keeps the table small enough for the cache.
  absl::flat_hash_map<int64_t, uint64_t> seen;
  std::vector<std::pair<const NodePtr*, size_t>> stack;
  const auto visit = [&](const Value& needed) {
    const Value* value = follow(needed);
    if (value == nullptr) return;
    const uint64_t bit = uint64_t{1} << value->node->id % 64;
    uint64_t& bits = seen[value->node->id / 64];
    if ((std::exchange(bits, bits | bit) & bit) == 0) stack.emplace_back(&value->node, 0);
  };
  for (const Value& root : roots) {
    visit(root);
    while (!stack.empty()) {
      auto& [node, next] = stack.back();
      if (const Value* needed = dependency(**node, next++, with_regions)) {
        visit(*needed);
      } else {
        order.push_back(*node);
        stack.pop_back();
      }
    }
  }
  return order;
}

// `node` with its regions rewritten.
absl::StatusOr<NodePtr> rewrite_regions(const Graph& graph, const NodePtr& node,
                                        const Nodes& operands, const Rule& rule) {
  Regions regions;
  bool changed = false;
  for (const Region& region : node->regions) {
    const Values before = joined(region.parameters, region.results);
    const Nodes nodes = rewrite(graph, before, rule, {.into_regions = true});
    LG_RETURN_IF_ERROR(first_error(nodes));
    const Values after = to_values(nodes);
    changed = changed || after != before;
    const size_t count = region.parameters.size();
    regions.push_back({part_of(after, 0, count), part_of(after, count)});
  }
  if (!changed) return node;
  const Node remade = remake(graph, *node, operands, node->attributes, std::move(regions))[0];
  LG_RETURN_IF_ERROR(remade.status());
  return remade.value().node;
}

}  // namespace

std::vector<NodePtr> topological_order(const Values& roots, int64_t first_id) {
  return order_by(roots, false,
                  [=](const Value& value) { return value.node->id < first_id ? nullptr : &value; });
}

std::vector<NodePtr> topological_order(const Values& roots, const Redirect& redirect) {
  return order_by(roots, false, [&](const Value& value) { return &redirect(value); });
}

std::vector<NodePtr> topological_order_with_regions(const Values& roots) {
  return order_by(roots, true, [](const Value& value) { return &value; });
}

ValueMap<int> count_users(const std::vector<NodePtr>& nodes, const Values& roots) {
  ValueMap<int> users;
  for (const Value& root : roots) ++users[root];
  for (const NodePtr& node : nodes) {
    for (const Value& operand : node->operands) ++users[operand];
    for (const Region& region : node->regions) {
      for (const Value& result : region.results) ++users[result];
    }
  }
  return users;
}

bool has_regions(const Values& roots) {
  return std::any_of(roots.begin(), roots.end(),
                     [](const Value& root) { return root.node->nesting > 0; });
}

Nodes with_operands(const Graph& graph, const NodePtr& node, const Nodes& operands) {
  if (std::equal(operands.begin(), operands.end(), node->operands.begin(), node->operands.end(),
                 [](const Node& a, const Value& b) { return a.value() == b; })) {
    return to_nodes(graph, results_of(node));
  }
  return remake(graph, *node, operands, node->attributes, node->regions);
}

Nodes rewrite(const Graph& graph, const Values& roots, const Rule& rule,
              const RewriteOptions& options) {
  const auto failed = [&](const absl::Status& error) { return Nodes(roots.size(), Node(error)); };
  if (const absl::Status error = first_error(options.to); !error.ok()) return failed(error);
  ValueMap<Value> given, changed;
  for (size_t i = 0; i < options.from.size(); ++i) given[options.from[i]] = options.to[i].value();
  const auto replacements = [&](const Values& values) {
    Nodes nodes;
    nodes.reserve(values.size());
    for (const Value& value : values) {
      const auto found = changed.find(value);
      nodes.emplace_back(graph, found != changed.end() ? found->second : value);
    }
    return nodes;
  };
  changed = given;
  const auto follow = [&](const Value& value) {
    return value.node->id < options.first_id || (!given.empty() && given.contains(value)) ? nullptr
                                                                                          : &value;
  };
  for (const NodePtr& original : order_by(roots, false, follow)) {
    const Nodes operands = replacements(original->operands);
    absl::StatusOr<NodePtr> node = original;
    if (options.into_regions && !original->regions.empty()) {
      node = rewrite_regions(graph, original, operands, rule);
      if (!node.ok()) return failed(node.status());
    }
    Nodes results = rule ? rule(*node, operands) : Nodes();
    if (results.empty()) results = with_operands(graph, *node, operands);
    for (int i = 0; i < std::ssize(results); ++i) {
      if (!results[i].is_set()) continue;  // A result that the rule knows to be unused.
      if (!results[i].ok()) return failed(results[i].status());
      const Value before{original, i};
      if (results[i].value() != before) changed.try_emplace(before, results[i].value());
    }
  }
  return replacements(roots);
}

Nodes inline_region(const Graph& graph, const Region& region, const Nodes& arguments) {
  return rewrite(graph, region.results, nullptr, {.from = region.parameters, .to = arguments});
}

absl::StatusOr<Region> cut_out(const Graph& graph, const Values& inputs, const Values& roots) {
  Nodes parameters;
  for (const Value& input : inputs) parameters.push_back(parameter_node(graph, type_of(input)));
  const Nodes results = rewrite(graph, roots, nullptr, {.from = inputs, .to = parameters});
  LG_RETURN_IF_ERROR(first_error(results));
  return Region{to_values(parameters), to_values(results)};
}

absl::StatusOr<Closure> close_region(const Graph& graph, const Nodes& parameters,
                                     const Nodes& results, int64_t first_id, bool hoist) {
  LG_RETURN_IF_ERROR(first_error(joined(parameters, results)));
  for (const Node& result : results) {
    if (result.graph() != graph) return invalid("a body returns a node of another graph");
  }
  Values captured;
  Nodes stand_ins;
  ValueSet seen;
  NodeSet inside;
  for (const Node& parameter : parameters) inside.insert(parameter.value().node.get());
  const auto consider = [&](const Value& value) {
    const Op* op = value.node->op;
    if (inside.contains(value.node.get()) || op == &kConstant || op == &kMode ||
        !seen.insert(value).second)
      return;
    captured.push_back(value);
    stand_ins.push_back(parameter_node(graph, type_of(value)));
  };
  for (const NodePtr& node : topological_order(to_values(results), first_id)) {
    const auto is_inside = [&](const Value& operand) {
      return inside.contains(operand.node.get());
    };
    const bool is_given = node->op == &kInput || node->op == &kVariable || node->op == &kRunCount;
    // What can fail, or is a user's code, runs just as often as it was written to.
    if (is_given || (hoist && !node->op->fallible &&
                     std::none_of(node->operands.begin(), node->operands.end(), is_inside)))
      continue;
    inside.insert(node.get());
    for (const Value& operand : node->operands) consider(operand);
  }
  for (const Node& result : results) consider(result.value());
  const Nodes closed = rewrite(graph, to_values(results), nullptr,
                               {.first_id = first_id, .from = captured, .to = stand_ins});
  LG_RETURN_IF_ERROR(first_error(closed));
  return Closure{{to_values(joined(parameters, stand_ins)), to_values(closed)},
                 to_nodes(graph, captured)};
}

}  // namespace lazygrad
