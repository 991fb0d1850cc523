#include "lazygrad/autodiff/reverse.h"

#include "lazygrad/autodiff/cotangent_sum.h"
#include "lazygrad/graph/duplicates.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

Nodes apply_reverse_rule(Call c, const std::vector<bool>& wanted) {
  const Op& op = *c.node.op;
  if (c.node.is("scan")) return reverse_scan(c, wanted);
  if (c.node.is("cond")) return reverse_cond(c, wanted);
  if (op.reverse == nullptr && op.expand == nullptr) return {};
  if (op.reverse == nullptr)
    return pull_back_through(c, wanted, [&] { return expand(c.graph, c.node, c.x); });
  for (size_t i = 0; i < c.g.size(); ++i) c.g[i] = or_zeros(c.g[i], c.y[i]);
  return op.expand != nullptr ? apply_widened(op.reverse, std::move(c)) : op.reverse(c);
}

// A derivative repeats much of what earlier ones computed. Each repeat hands its cotangent to the
// first of its kind, so that the way back from there is taken once. Nodes that a user may hold stay
// apart, since a later derivative may be by one of them.
ValueMap<Value> find_repeats(const std::vector<NodePtr>& order, const Values& xs) {
  ValueMap<Value> firsts;
  NodeSet is_asked_for;
  for (const Value& x : xs) is_asked_for.insert(x.node.get());
  Duplicates duplicates;
  for (const NodePtr& node : order) {
    if (!node->is_backward || node->is("derivative") || is_asked_for.contains(node.get())) continue;
    Values operands = node->operands;
    for (Value& operand : operands) {
      if (const auto found = firsts.find(operand); found != firsts.end()) operand = found->second;
    }
    NodePtr* const first = duplicates.first_like(*node, std::move(operands));
    if (first == nullptr) continue;
    if (*first == nullptr) *first = node;
    for (int i = 0; *first != node && i < std::ssize(node->results); ++i)
      firsts[{node, i}] = {*first, i};
  }
  return firsts;
}

}  // namespace

ValueSet active_values(const std::vector<NodePtr>& order, const Values& xs) {
  ValueSet active(xs.begin(), xs.end());
  for (const NodePtr& node : order) {
    const auto is_active = [&](const Value& operand) { return active.contains(operand); };
    if (std::none_of(node->operands.begin(), node->operands.end(), is_active)) continue;
    for (const Value& result : results_of(node)) {
      if (is_float(result.dtype())) active.insert(result);
    }
  }
  return active;
}

Node or_zeros(const Node& cotangent, const Node& like) {
  return cotangent.is_set() ? cotangent : zeros_like(like);
}

Nodes pull_back(const Graph& graph, const Values& ys, const Nodes& cotangents, const Values& xs,
                int64_t first_id) {
  const std::vector<NodePtr> order = topological_order(ys, first_id);
  const ValueSet active = active_values(order, xs);
  const ValueMap<Value> repeats = find_repeats(order, xs);
  ValueMap<CotangentSum> totals;
  const auto accumulate = [&](const Value& value, const Node& part) {
    const auto repeat = repeats.find(value);
    const Value& first = repeat != repeats.end() ? repeat->second : value;
    return totals[first].add(sum_to(part, first.shape()));
  };
  const auto total_of = [&](const Value& value) {
    const auto found = totals.find(value);
    if (found == totals.end()) return Node();
    const int64_t first_new = next_node_id(graph);
    const Node total = found->second.total();
    if (total.ok()) attribute_to(*value.node, {total}, first_new, true);
    return total;
  };
  for (size_t i = 0; i < ys.size(); ++i) {
    if (cotangents[i].is_set() && active.contains(ys[i])) accumulate(ys[i], cotangents[i]);
  }
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    const Values &operands = (*node)->operands, results = results_of(*node);
    std::vector<bool> wanted;
    for (const Value& operand : operands) wanted.push_back(active.contains(operand));
    Nodes incoming;
    for (const Value& result : results) incoming.push_back(total_of(result));
    if (std::count(wanted.begin(), wanted.end(), true) == 0 ||
        std::none_of(incoming.begin(), incoming.end(), std::mem_fn(&Node::is_set))) {
      continue;
    }
    const int64_t first_new = next_node_id(graph);
    Nodes parts = apply_reverse_rule(
        {**node, graph, to_nodes(graph, operands), to_nodes(graph, results), std::move(incoming)},
        wanted);
    Nodes built;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!wanted[i] || !parts[i].is_set()) continue;
      built.push_back(accumulate(operands[i], parts[i]));
      if (!built.back().ok()) return Nodes(xs.size(), built.back());
    }
    attribute_to(**node, built, first_new, true);
  }
  Nodes found;
  for (const Value& x : xs) found.push_back(total_of(x));
  return found;
}

Nodes pull_back_through(const Call& c, const std::vector<bool>& wanted,
                        const std::function<Nodes()>& build) {
  const int64_t first_id = next_node_id(c.graph);
  const Nodes results = build();
  if (!first_error(results).ok()) return spread_error(results, c.x.size());
  // An operand that is given twice gets its whole cotangent once.
  ValueSet seen;
  Values xs;
  Ints places;
  for (int64_t i = 0; i < std::ssize(c.x); ++i) {
    if (!wanted[i] || !seen.insert(c.x[i].value()).second) continue;
    xs.push_back(c.x[i].value());
    places.push_back(i);
  }
  const Nodes found = pull_back(c.graph, to_values(results), c.g, xs, first_id);
  Nodes parts(c.x.size());
  for (size_t i = 0; i < xs.size(); ++i) parts[places[i]] = found[i];
  return parts;
}

}  // namespace lazygrad
